"""A run as Inspect logs. A log holds one model, so there is one for each arm."""

import statistics
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.features.exchange.writers.runs import (
    Arms,
    Ended,
    as_json,
    file_names,
    identifier,
    planned,
    suite_name,
    total,
)
from fairtrial.files.json_access import Json
from fairtrial.records.attempt import INFRASTRUCTURE, Usage
from fairtrial.records.manifest import Manifest
from fairtrial.store.atif import read_atif

SCORER, NO_MODEL = "resolved", "none/none"
_IN_SUMMARY = ("id", "epoch", "input", "target", "metadata", "model_usage", "uuid", "total_time")


def write_inspect_logs(manifest: Manifest, arms: Arms, folder: Path) -> None:
    for arm, name in file_names(arms).items():
        with zipfile.ZipFile(folder / f"{name}.eval", "x", zipfile.ZIP_DEFLATED) as log:
            for member, document in _members(manifest, arm, arms[arm]):
                log.writestr(member, as_json(document))


def _members(manifest: Manifest, arm: str, trials: Sequence[Ended]) -> Iterator[tuple[str, object]]:
    model, summaries = manifest.arms[arm].settings.model or NO_MODEL, []
    rewards = defaultdict(list)
    for trial in trials:
        sample = _sample(trial, model)
        yield f"samples/{sample['id']}_epoch_{sample['epoch']}.json", sample
        rewards[trial.attempt.task].append(trial.reward)
        summaries.append(
            {key: sample[key] for key in (*_IN_SUMMARY, "started_at", "completed_at")}
            | {
                "scores": {SCORER: {"value": sample["scores"][SCORER]["value"]}},
                "error": sample["error"] and sample["error"]["message"],
                "limit": sample["limit"] and sample["limit"]["type"],
                "retries": trial.attempt.number - 1,
                "completed": True,
            }
        )
    shares = {task: statistics.fmean(found) for task, found in rewards.items()}
    reduced = [{"sample_id": task, "value": share} for task, share in shares.items()]
    yield "summaries.json", summaries
    yield "reductions.json", [{"scorer": SCORER, "samples": reduced}]
    yield "header.json", _header(manifest, arm, model, trials, shares)


def _header(
    manifest: Manifest, arm: str, model: str, trials: Sequence[Ended], shares: dict[str, float]
) -> Json:
    settings, suite = manifest.arms[arm].settings, suite_name(manifest)
    accuracy = {"name": "accuracy", "value": statistics.fmean(shares.values())}
    used = [trial.usage for trial in trials if trial.usage]
    whole = sum(used, Usage()) if len(used) == len(trials) else None
    return {
        "version": 2,
        "status": "success" if manifest.totals.ended else "cancelled",
        "eval": {
            "eval_id": identifier(manifest, arm).hex,
            "run_id": identifier(manifest).hex,
            "task_id": identifier(manifest, arm, "task").hex,
            "created": manifest.totals.started,
            "task": suite,
            "task_display_name": f"{suite} ({arm})",
            "solver": settings.harness,
            "dataset": {"name": suite, "samples": len(shares), "sample_ids": list(shares)},
            "model": model,
            "config": {
                "epochs": max(trial.attempt.trial for trial in trials),
                "epochs_reducer": ["mean"],
                "fail_on_error": False,
            },
            "scorers": [{"name": SCORER, "metrics": [{"name": "inspect_ai/accuracy"}]}],
        },
        "plan": {"name": "plan", "steps": [{"solver": settings.harness}]},
        "results": {
            "total_samples": planned(manifest, trials),
            "completed_samples": sum(not _is_error(trial) for trial in trials),
            "scores": [
                {
                    "name": SCORER,
                    "scorer": SCORER,
                    "reducer": "mean",
                    "scored_samples": len(shares),
                    "metrics": {"accuracy": accuracy},
                }
            ],
        },
        "stats": {
            "started_at": manifest.totals.started,
            "completed_at": manifest.totals.ended or max(trial.finished for trial in trials),
            "model_usage": _usage(model, whole, total(trial.cost_usd for trial in trials)),
        },
    }


def _sample(trial: Ended, model: str) -> Json:
    attempt, messages = trial.attempt, list(_messages(trial))
    last = [{"message": message} for message in messages if message["role"] == "assistant"][-1:]
    # An errored sample has a score too, or Inspect would leave it out of its mean.
    score = {
        "value": "C" if trial.reward else "I",
        "answer": trial.patch.decode(errors="replace"),
        "explanation": attempt.grading and f"{attempt.grade}: {attempt.grading.detail}",
    }
    error = {"message": trial.fault, "traceback": trial.fault, "traceback_ansi": ""}
    return {
        "id": attempt.task,
        "epoch": attempt.trial,
        "uuid": identifier(trial.run.manifest, *attempt.key).hex,
        "input": trial.task.prompt,
        "target": "",
        "messages": messages,
        "output": {"model": model, "choices": last},
        "scores": {SCORER: score},
        "metadata": trial.ours,
        "model_usage": _usage(model, trial.usage, trial.cost_usd),
        "started_at": attempt.started,
        "completed_at": trial.finished,
        "total_time": attempt.seconds,
        "error": error if _is_error(trial) else None,
        "limit": _limit(trial),
    }


def _is_error(trial: Ended) -> bool:
    return trial.attempt.stop in (*INFRASTRUCTURE, "crashed") or (
        trial.attempt.grade == "grader_error"
    )


def _limit(trial: Ended) -> Json | None:
    arm, usage = trial.run.manifest.arms[trial.attempt.arm].settings, trial.attempt.metering.usage
    is_spent = arm.budget.tokens and usage.tokens >= arm.budget.tokens
    limits: dict[str | None, tuple[str, float | None]] = {
        "timeout": ("time", arm.envelope.timeout),
        "turn_limit": ("turn", arm.budget.turns),
        "token_limit": ("token", arm.budget.tokens) if is_spent else ("context", None),
        "cost_limit": ("cost", arm.budget.cost_usd),
        "process_limit": ("custom", arm.envelope.processes),
        "output_limit": ("custom", arm.envelope.output),
    }
    if not (found := limits.get(trial.attempt.stop)):
        return None
    return {"type": found[0], "limit": -1 if found[1] is None else found[1]}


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


def _messages(trial: Ended) -> Iterator[Json]:
    for step in read_atif(trial.trajectory).steps:
        if step.source != "agent":
            yield {"role": step.source, "content": step.message}
            continue
        thought = [{"type": "reasoning", "reasoning": step.reasoning}] if step.reasoning else []
        calls = [{"id": c.id, "function": c.name, "arguments": c.arguments} for c in step.calls]
        yield {
            "role": "assistant",
            "content": [*thought, {"type": "text", "text": step.message}],
            "tool_calls": calls or None,
            "model": step.model,
        }
        for call in step.calls:
            if call.result is not None:
                answer = {"tool_call_id": call.id, "function": call.name, "content": call.result}
                yield {"role": "tool", **answer}
