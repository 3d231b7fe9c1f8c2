"""Write a run as a Harbor job, and a task as a Harbor task."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairtrial.features.exchange.portable import (
    GRADER_PYTHON,
    PortableTask,
    grader_files,
    write_files,
)
from fairtrial.features.exchange.writers import runs
from fairtrial.features.exchange.writers.runs import ExportedRun, ExportedTrial, json_bytes
from fairtrial.files.json_access import Json, get_dict
from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.files.trees import EXECUTABLE, File
from fairtrial.grading.core.container.workspace import GIT, RECORD
from fairtrial.grading.core.verdict import MOST_REGRESSION_RUNS
from fairtrial.output.warnings import CodedWarning
from fairtrial.records.envelope import Envelope
from fairtrial.records.manifest import Manifest
from fairtrial.sandbox.base import SYSTEM_PATH
from fairtrial.units import MIB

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
_PATCH = f"{RECORD}/changes.patch"
_TEST_SCRIPT = f"""\
#!/bin/bash
# Any failure here is the grader's own, and leaves no reward.
set -e
export PATH={SYSTEM_PATH}
trap 'rm -rf /logs/verifier/reward.*' EXIT
# The code under test runs as another user, who owns the project's PATH but not the reference.
chmod 700 /tests
cd {WORKSPACE}
[ -f {_PATCH} ] || {{ echo "No grade: the agent's work was not collected."; exit 1; }}
[ ! -s {_PATCH} ] || {GIT} apply --whitespace=nowarn {_PATCH}
# Staging the patch too keeps those of its files that .gitignore hides.
[ ! -s {_PATCH} ] || {GIT} apply --whitespace=nowarn --cached {_PATCH}
{{stage}}
{GRADER_PYTHON} /tests/grader
trap - EXIT
rm -rf /logs/verifier/reward.* /logs/verifier/grade.json
cp /tests/grader/grade.json /logs/verifier/grade.json
cp /tests/grader/reward /logs/verifier/reward.txt
"""
_SOLVE_SCRIPT = f"""\
#!/bin/bash
set -e
cd {WORKSPACE}
{GIT} apply --whitespace=nowarn /solution/fix.patch
"""


def write_job(run: ExportedRun, folder: Path) -> list[CodedWarning]:
    """Write a job's config and totals, and a folder for each trial. Return warnings."""
    agents = _agent_configs(run.manifest)
    suite = runs.suite_name(run.manifest)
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
        stats[key] = runs.rounded_total(result["agent_result"][key] for result in results)
    job = {
        "id": run.stable_id(),
        "started_at": run.manifest.totals.started,
        "finished_at": run.ended,
        "n_total_trials": planned,
        "stats": stats,
    }
    (folder / "config.json").write_bytes(json_bytes(config))
    (folder / "result.json").write_bytes(json_bytes(job))
    return list(runs.viewer_warnings(run.source, "Harbor"))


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
        "agent/agent.log": trial.log,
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


def write_task(portable: PortableTask, folder: Path, agent: Envelope, grading: Envelope) -> None:
    """Write a task's folder. The agent's work reaches a separate verifier as a patch."""
    task = portable.task
    test = _TEST_SCRIPT.replace("{stage}", portable.stage)
    # Harbor drops a first line such as "# Fix canary deploy", unless a blank one comes before it.
    blank_line = "\n" if re.match(r"(?i)(#|<!--).*canary", task.prompt) else ""
    files = {
        "task.toml": File(_toml(_task_config(portable, agent, grading)).encode(errors="replace")),
        "instruction.md": File(f"{blank_line}{task.prompt}\n".encode()),
        "tests/test.sh": File(test.encode(errors="surrogateescape"), EXECUTABLE),
    }
    if task.fix:
        files["solution/solve.sh"] = File(_SOLVE_SCRIPT.encode(), EXECUTABLE)
        files["solution/fix.patch"] = File(task.fix)
    write_files(folder, files)
    write_files(folder / "environment", portable.image)
    write_files(folder / "tests/grader", grader_files(portable.plan))


def _task_config(portable: PortableTask, agent: Envelope, grading: Envelope) -> dict[str, Json]:
    """Return task.toml's tables. With no [task], Harbor names it by its folder, our task id."""
    task = portable.task
    metadata_keys = {"title", "repository", "commit", "base", "date", "category"}
    metadata = task.facts.model_dump(mode="json", include=metadata_keys, exclude_none=True)
    metadata["fairtrial_hash"] = task.hash
    metadata["cpus_floor"] = agent.cpus.floor
    metadata["memory_floor_mb"] = math.ceil(agent.memory.floor / MIB)
    collect = (
        f"set -e\nexport PATH={SYSTEM_PATH}\n{portable.stage}\n"
        f"{GIT} diff --cached --binary --no-renames built >{_PATCH}.part\n"
        f"mv {_PATCH}.part {_PATCH}"
    )
    seconds = 120 + 2 * portable.plan.targets_run.timeout
    if portable.plan.regression_run:
        seconds += MOST_REGRESSION_RUNS * portable.plan.regression_run.timeout
    left_out = {name: f"${{{name}:-{value}}}" for name, value in portable.left_out.items()}
    return {
        "": {"schema_version": "1.4", "artifacts": [_PATCH]},
        "[metadata]": metadata,
        "[agent]": {"user": "dev", "timeout_sec": agent.timeout},
        "[environment]": _resources(agent),
        "[verifier]": {"environment_mode": "separate", "user": "root", "timeout_sec": seconds},
        **({"[verifier.env]": left_out, "[environment.env]": left_out} if left_out else {}),
        "[verifier.environment]": _resources(grading) | {"network_mode": "no-network"},
        "[[verifier.collect]]": {"command": collect, "user": "root", "timeout_sec": 300},
    }


def _resources(envelope: Envelope) -> dict[str, object]:
    """Return one number for each resource, which Harbor's Docker enforces as a ceiling."""
    return {
        "build_timeout_sec": 3600,
        "cpus": envelope.cpus.ceiling or envelope.cpus.floor,
        "memory_mb": math.ceil((envelope.memory.ceiling or envelope.memory.floor) / MIB),
        "storage_mb": math.ceil(envelope.disk / MIB),
    }


def _toml(tables: Mapping[str, Json]) -> str:
    """Return TOML, whose strings, numbers and lists are JSON's, except that DEL is escaped."""
    lines = []
    for heading, table in tables.items():
        values = (f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in table.items())
        lines += [heading, *values, ""]
    return "\n".join(lines).lstrip().replace("\x7f", "\\u007f")
