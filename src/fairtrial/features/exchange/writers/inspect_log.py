"""Write a run as Inspect logs."""

import statistics
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fairtrial.features.exchange.writers import runs
from fairtrial.features.exchange.writers.runs import ExportedRun, ExportedTrial, json_bytes
from fairtrial.files.json_access import Json
from fairtrial.output.warnings import CodedWarning
from fairtrial.records.attempt import INFRASTRUCTURE, Usage
from fairtrial.store.atif import read_atif

_SCORER = "resolved"
_NO_MODEL = "none/none"
_UNKNOWN_LIMIT = -1
_SUMMARY_KEYS = "id epoch input target metadata model_usage uuid total_time started_at completed_at"


def write_inspect_logs(run: ExportedRun, folder: Path) -> list[CodedWarning]:
    """Write a log for each arm, since a log holds only one model. Return warnings."""
    for arm, name in runs.file_names(run.arms).items():
        with zipfile.ZipFile(folder / f"{name}.eval", "x", zipfile.ZIP_DEFLATED) as log:
            for member, document in _members(run, arm):
                log.writestr(member, json_bytes(document))
    return [*runs.viewer_warnings(run.source, "Inspect"), *runs.patch_warnings(run)]


def _members(run: ExportedRun, arm: str) -> Iterator[tuple[str, object]]:
    model = run.manifest.arms[arm].settings.model or _NO_MODEL
    summaries = []
    rewards = defaultdict(list)
    for trial in run.arms[arm]:
        sample = _sample(run, trial, model)
        yield f"samples/{sample['id']}_epoch_{sample['epoch']}.json", sample
        rewards[trial.attempt.task].append(trial.reward)
        summary = {key: sample[key] for key in _SUMMARY_KEYS.split()} | {
            "scores": {_SCORER: {"value": sample["scores"][_SCORER]["value"]}},
            "error": sample["error"]["message"] if sample["error"] else None,
            "limit": sample["limit"]["type"] if sample["limit"] else None,
            "retries": trial.attempt.number - 1,
            "completed": True,
        }
        summaries.append(summary)
    rates = {task: statistics.fmean(task_rewards) for task, task_rewards in rewards.items()}
    reduced = [{"sample_id": task, "value": rate} for task, rate in rates.items()]
    yield "summaries.json", summaries
    yield "reductions.json", [{"scorer": _SCORER, "samples": reduced}]
    yield "header.json", _header(run, arm, model, rates)


def _header(run: ExportedRun, arm: str, model: str, rates: dict[str, float]) -> Json:
    trials = run.arms[arm]
    harness = run.manifest.arms[arm].settings.harness
    suite = runs.suite_name(run.manifest)
    usages = [trial.usage for trial in trials if trial.usage]
    usage = sum(usages, Usage()) if len(usages) == len(trials) else None
    score = {
        "name": _SCORER,
        "scorer": _SCORER,
        "reducer": "mean",
        "scored_samples": len(rates),
        "metrics": {"accuracy": {"name": "accuracy", "value": statistics.fmean(rates.values())}},
    }
    return {
        "version": 2,
        "status": "success" if run.ended else "cancelled",
        "eval": {
            "eval_id": run.stable_id(arm).hex,
            "run_id": run.stable_id().hex,
            "task_id": run.stable_id(arm, "task").hex,
            "created": run.manifest.totals.started,
            "task": suite,
            "task_display_name": f"{suite} ({arm})",
            "solver": harness,
            "dataset": {"name": suite, "samples": len(rates), "sample_ids": list(rates)},
            "model": model,
            "config": {
                "epochs": max(trial.attempt.trial for trial in trials),
                "epochs_reducer": ["mean"],
                "fail_on_error": False,
            },
            "scorers": [{"name": _SCORER, "metrics": [{"name": "inspect_ai/accuracy"}]}],
        },
        "plan": {"name": "plan", "steps": [{"solver": harness}]},
        "results": {
            "total_samples": run.planned(arm),
            "completed_samples": sum(not _is_error(trial) for trial in trials),
            "scores": [score],
        },
        "stats": {
            "started_at": run.manifest.totals.started,
            "completed_at": run.ended or max(trial.finished for trial in trials),
            "model_usage": _usage(model, usage, runs.rounded_total(t.cost_usd for t in trials)),
        },
    }


def _sample(run: ExportedRun, trial: ExportedTrial, model: str) -> Json:
    attempt = trial.attempt
    messages = list(_messages(trial))
    replies = [{"message": message} for message in messages if message["role"] == "assistant"]
    # An errored sample has a score too, or Inspect would leave it out of its mean.
    value = "C" if trial.reward else "I"
    score = {"value": value, "answer": trial.patch_text, "explanation": trial.grade_message}
    error = {"message": trial.error_message, "traceback": trial.error_message, "traceback_ansi": ""}
    return {
        "id": attempt.task,
        "epoch": attempt.trial,
        "uuid": run.stable_id(*attempt.key).hex,
        "input": trial.task.prompt,
        "target": "",
        "messages": messages,
        "output": {"model": model, "choices": replies[-1:]},
        "scores": {_SCORER: score},
        "metadata": trial.metadata,
        "model_usage": _usage(model, trial.usage, trial.cost_usd),
        "started_at": attempt.started,
        "completed_at": trial.finished,
        "total_time": attempt.seconds,
        "error": error if _is_error(trial) else None,
        "limit": _limit_reached(trial),
    }


def _is_error(trial: ExportedTrial) -> bool:
    attempt = trial.attempt
    return attempt.stop in (*INFRASTRUCTURE, "crashed") or attempt.grade == "grader_error"


def _limit_reached(trial: ExportedTrial) -> Json | None:
    arm = trial.run.manifest.arms[trial.attempt.arm].settings
    is_spent = arm.budget.tokens and trial.attempt.metering.usage.tokens >= arm.budget.tokens
    limits: dict[str | None, tuple[str, float | None]] = {
        "timeout": ("time", arm.envelope.timeout),
        "turn_limit": ("turn", arm.budget.turns),
        "token_limit": ("token", arm.budget.tokens) if is_spent else ("context", None),
        "cost_limit": ("cost", arm.budget.cost_usd),
        "process_limit": ("custom", arm.envelope.processes),
        "output_limit": ("custom", arm.envelope.output),
    }
    if trial.attempt.stop not in limits:
        return None
    kind, limit = limits[trial.attempt.stop]
    return {"type": kind, "limit": _UNKNOWN_LIMIT if limit is None else limit}


def _usage(model: str, usage: Usage | None, cost_usd: float | None) -> Json:
    if usage is None:
        return {}
    amounts = {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "total_tokens": usage.tokens,
        "input_tokens_cache_read": usage.cache_read,
        "input_tokens_cache_write": usage.cache_write,
        "total_cost": cost_usd,
    }
    return {model: amounts}


def _messages(trial: ExportedTrial) -> Iterator[Json]:
    for step in read_atif(trial.trajectory).steps:
        if step.source != "agent":
            yield {"role": step.source, "content": step.message}
            continue
        reasoning = [{"type": "reasoning", "reasoning": step.reasoning}] if step.reasoning else []
        calls = [{"id": c.id, "function": c.name, "arguments": c.arguments} for c in step.calls]
        yield {
            "role": "assistant",
            "content": [*reasoning, {"type": "text", "text": step.message}],
            "tool_calls": calls or None,
            "model": step.model,
        }
        for call in step.calls:
            if call.result is not None:
                answer = {"tool_call_id": call.id, "function": call.name, "content": call.result}
                yield {"role": "tool", **answer}
