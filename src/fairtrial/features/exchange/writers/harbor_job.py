"""A run as a Harbor job: one folder for each trial."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from fairtrial.features.exchange.writers.runs import (
    Arms,
    Ended,
    as_json,
    identifier,
    planned,
    suite_name,
    total,
)
from fairtrial.files.json_access import Json, get_dict
from fairtrial.records.manifest import Manifest
from fairtrial.store.runs import LOG

# Harbor's own names where it has one.
EXCEPTIONS: dict[str | None, str] = {
    "timeout": "AgentTimeoutError",
    "turn_limit": "TurnLimitError",
    "token_limit": "TokenLimitError",
    "cost_limit": "CostLimitError",
    "process_limit": "ProcessLimitError",
    "output_limit": "OutputLimitError",
    "crashed": "NonZeroAgentExitCodeError",
    "out_of_memory": "MemoryLimitExceededError",
    "out_of_disk": "DiskLimitError",
    "provider_error": "ApiError",
    "sandbox_error": "SandboxError",
    "grader_error": "GraderError",
}
_AMOUNTS = ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")


def write_harbor_job(manifest: Manifest, arms: Arms, folder: Path) -> None:
    agents, suite = _agents(manifest), suite_name(manifest)
    results = {
        arm: [_write_trial(trial, agents[arm], suite, folder) for trial in trials]
        for arm, trials in arms.items()
    }
    every = [result for found in results.values() for result in found]
    config = {
        "job_name": f"{suite}-{manifest.id}",
        "n_attempts": manifest.contract.trials,
        "agents": [agents[arm] for arm in arms],
        "tasks": list({r["task_name"]: r["config"]["task"] for r in every}.values()),
    }
    due = sum(planned(manifest, trials) for trials in arms.values())
    stats = {
        "n_pending_trials": due - len(every),
        "n_completed_trials": len(every),
        "n_errored_trials": sum(bool(result["exception_info"]) for result in every),
        "n_retries": sum(t.attempt.number - 1 for trials in arms.values() for t in trials),
        "evals": {
            "__".join(filter(None, [agents[arm]["name"], agents[arm]["model_name"], suite])): (
                _totals(found)
            )
            for arm, found in results.items()
        },
        **{name: total(result["agent_result"][name] for result in every) for name in _AMOUNTS},
    }
    result = {
        "id": identifier(manifest),
        "started_at": manifest.totals.started,
        "finished_at": manifest.totals.ended,
        "n_total_trials": due,
        "stats": stats,
    }
    (folder / "config.json").write_bytes(as_json(config))
    (folder / "result.json").write_bytes(as_json(result))


def _agents(manifest: Manifest) -> dict[str, Json]:
    """Harbor pools the trials of one agent and model, so arms that share both get their names."""
    arms = {name: entry.settings for name, entry in manifest.arms.items()}
    alike = Counter((arm.harness, arm.model) for arm in arms.values())
    return {
        name: {
            "name": f"{arm.harness}@{name}" if alike[arm.harness, arm.model] > 1 else arm.harness,
            "model_name": arm.model,
            "kwargs": {"reasoning_effort": arm.effort} if arm.effort else {},
        }
        for name, arm in arms.items()
    }


def _totals(results: Sequence[Json]) -> Json:
    rewards, exceptions = defaultdict(list), defaultdict(list)
    for result in results:
        rewards[result["verifier_result"]["rewards"]["reward"]].append(result["trial_name"])
        if raised := result["exception_info"]:
            exceptions[raised["exception_type"]].append(result["trial_name"])
    return {
        "n_trials": len(results),
        "n_errors": sum(map(len, exceptions.values())),
        "metrics": [{"mean": len(rewards.get(1, ())) / len(results)}],
        "reward_stats": {"reward": rewards},
        "exception_stats": exceptions,
    }


def _write_trial(trial: Ended, agent: Json, suite: str, job: Path) -> Json:
    attempt, manifest, usage = trial.attempt, trial.run.manifest, trial.usage
    unique, entry = identifier(manifest, *attempt.key), manifest.arms[attempt.arm]
    name = f"{attempt.task[:32]}__{unique.hex[:12]}"
    config = {"task": {"path": attempt.task, "source": suite}, "trial_name": name, "agent": agent}
    times = {"started_at": attempt.started, "finished_at": trial.finished}
    result = {
        "id": unique,
        "task_name": attempt.task,
        "trial_name": name,
        "trial_uri": name,
        "task_id": {"path": attempt.task},
        "source": suite,
        "task_checksum": trial.task.hash,
        "config": config,
        "agent_info": {
            "name": agent["name"],
            "version": entry.harness_version or "unknown",
            "model_info": {"name": agent["model_name"]} if agent["model_name"] else None,
        },
        "agent_result": {
            "n_input_tokens": usage and usage.tokens_in,
            "n_cache_tokens": usage and usage.cache_read,
            "n_output_tokens": usage and usage.output,
            "cost_usd": trial.cost_usd,
            "metadata": trial.ours,
        },
        "verifier_result": {"rewards": {"reward": trial.reward}},
        "verifier_environment_mode": "separate",
        "exception_info": _exception(trial),
        **times,
        "agent_execution": None if attempt.seconds is None else times,
    }
    trajectory, grading = trial.trajectory, attempt.grading
    if trial.cost_usd is None:
        get_dict(trajectory, "final_metrics").pop("total_cost_usd", None)
    files = {
        "config.json": as_json(config),
        "result.json": as_json(result),
        "agent/trajectory.json": as_json(trajectory) if trajectory else None,
        "agent/agent.log": trial.run.read(attempt, LOG),
        "artifacts/patch.diff": trial.patch,
        "verifier/reward.txt": b"%d\n" % trial.reward,
        "verifier/test-stdout.txt": grading
        and f"{grading.grade}: {grading.detail}\n{grading.log}".encode(errors="replace"),
    }
    for path, data in files.items():
        if isinstance(data, bytes) and data:
            (job / name / path).parent.mkdir(parents=True, exist_ok=True)
            (job / name / path).write_bytes(data)
    return result


def _exception(trial: Ended) -> Json | None:
    if not (kind := EXCEPTIONS.get(trial.attempt.stop) or EXCEPTIONS.get(trial.attempt.grade)):
        return None
    return {
        "exception_type": kind,
        "exception_message": trial.fault,
        "exception_traceback": "",
        "occurred_at": trial.finished,
        # Harbor 0.26 would otherwise leave the trial out of its mean.
        "policy_override": {"has_valid_reward": True},
    }
