"""Write a run as a Harbor job, with one folder for each trial."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from fairtrial.features.exchange.writers.runs import (
    ExportedRun,
    ExportedTrial,
    json_bytes,
    rounded_total,
    suite_name,
)
from fairtrial.files.json_access import Json, get_dict
from fairtrial.records.manifest import Manifest
from fairtrial.store.runs import LOG

# The exception for each stop or grade, under Harbor's own name where it has one.
_EXCEPTIONS: dict[str | None, str] = {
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


def write_harbor_job(run: ExportedRun, folder: Path) -> None:
    """Write a job's config and totals, and a folder for each trial."""
    agents = _agent_configs(run.manifest)
    suite = suite_name(run.manifest)
    results: list[Json] = []
    evals = {}
    for arm, trials in run.arms.items():
        agent = agents[arm]
        arm_results = [_trial_result(run, trial, agent, suite) for trial in trials]
        for trial, result in zip(trials, arm_results, strict=True):
            _write_trial(trial, result, folder / result["trial_name"])
        eval_key = "__".join(filter(None, [agent["name"], agent["model_name"], suite]))
        evals[eval_key] = _eval_totals(arm_results)
        results += arm_results
    config = {
        "job_name": f"{suite}-{run.manifest.id}",
        "n_attempts": run.manifest.contract.trials,
        "agents": [agents[arm] for arm in run.arms],
        "tasks": list({r["task_name"]: r["config"]["task"] for r in results}.values()),
    }
    planned = sum(map(run.planned, run.arms))
    stats: Json = {
        "n_pending_trials": planned - len(results),
        "n_completed_trials": len(results),
        "n_errored_trials": sum(totals["n_errors"] for totals in evals.values()),
        "n_retries": sum(trial.attempt.number - 1 for trial in run.trials),
        "evals": evals,
    }
    for key in ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd"):
        stats[key] = rounded_total(result["agent_result"][key] for result in results)
    job = {
        "id": run.stable_id(),
        "started_at": run.manifest.totals.started,
        "finished_at": run.ended,
        "n_total_trials": planned,
        "stats": stats,
    }
    (folder / "config.json").write_bytes(json_bytes(config))
    (folder / "result.json").write_bytes(json_bytes(job))


def _agent_configs(manifest: Manifest) -> dict[str, Json]:
    """Return each arm's agent. Harbor pools equal agents and models, so those get arms' names."""
    arms = {name: entry.settings for name, entry in manifest.arms.items()}
    counts = Counter((arm.harness, arm.model) for arm in arms.values())
    return {
        name: {
            "name": f"{arm.harness}@{name}" if counts[arm.harness, arm.model] > 1 else arm.harness,
            "model_name": arm.model,
            "kwargs": {"reasoning_effort": arm.effort} if arm.effort else {},
        }
        for name, arm in arms.items()
    }


def _eval_totals(results: Sequence[Json]) -> Json:
    by_reward = defaultdict(list)
    by_exception = defaultdict(list)
    for result in results:
        by_reward[result["verifier_result"]["rewards"]["reward"]].append(result["trial_name"])
        if exception := result["exception_info"]:
            by_exception[exception["exception_type"]].append(result["trial_name"])
    return {
        "n_trials": len(results),
        "n_errors": sum(map(len, by_exception.values())),
        "metrics": [{"mean": len(by_reward.get(1, ())) / len(results)}],
        "reward_stats": {"reward": by_reward},
        "exception_stats": by_exception,
    }


def _trial_result(run: ExportedRun, trial: ExportedTrial, agent: Json, suite: str) -> Json:
    attempt = trial.attempt
    trial_id = run.stable_id(*attempt.key)
    name = f"{attempt.task[:32]}__{trial_id.hex[:12]}"
    config = {"task": {"path": attempt.task, "source": suite}, "trial_name": name, "agent": agent}
    times = {"started_at": attempt.started, "finished_at": trial.finished}
    return {
        "id": trial_id,
        "task_name": attempt.task,
        "trial_name": name,
        "trial_uri": name,
        "task_id": {"path": attempt.task},
        "source": suite,
        "task_checksum": trial.task.hash,
        "config": config,
        "agent_info": {
            "name": agent["name"],
            "version": run.manifest.arms[attempt.arm].harness_version or "unknown",
            "model_info": {"name": agent["model_name"]} if agent["model_name"] else None,
        },
        "agent_result": {
            "n_input_tokens": trial.usage.tokens_in if trial.usage else None,
            "n_cache_tokens": trial.usage.cache_read if trial.usage else None,
            "n_output_tokens": trial.usage.output if trial.usage else None,
            "cost_usd": trial.cost_usd,
            "metadata": trial.metadata,
        },
        "verifier_result": {"rewards": {"reward": trial.reward}},
        "verifier_environment_mode": "separate",
        "exception_info": _exception(trial),
        **times,
        "agent_execution": None if attempt.seconds is None else times,
    }


def _write_trial(trial: ExportedTrial, result: Json, folder: Path) -> None:
    files = {
        "config.json": json_bytes(result["config"]),
        "result.json": json_bytes(result),
        "agent/agent.log": trial.run.read(trial.attempt, LOG),
        "artifacts/patch.diff": trial.patch,
        "verifier/reward.txt": b"%d\n" % trial.reward,
    }
    if trajectory := trial.trajectory:
        if trial.cost_usd is None:
            get_dict(trajectory, "final_metrics").pop("total_cost_usd", None)
        files["agent/trajectory.json"] = json_bytes(trajectory)
    if grading := trial.attempt.grading:
        output = f"{trial.grade_message}\n{grading.log}"
        files["verifier/test-stdout.txt"] = output.encode(errors="replace")
    for path, data in files.items():
        if data:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)


def _exception(trial: ExportedTrial) -> Json | None:
    name = _EXCEPTIONS.get(trial.attempt.stop) or _EXCEPTIONS.get(trial.attempt.grade)
    if not name:
        return None
    return {
        "exception_type": name,
        "exception_message": trial.error_message,
        "exception_traceback": "",
        "occurred_at": trial.finished,
        # Harbor 0.26 would otherwise leave the trial out of its mean.
        "policy_override": {"has_valid_reward": True},
    }
