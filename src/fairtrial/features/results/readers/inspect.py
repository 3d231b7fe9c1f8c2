"""An Inspect log, as .eval or .json. Its samples are our tasks, and its epochs our trials."""

import functools
import re
from collections.abc import Callable
from pathlib import Path

from fairtrial.features.results.readers import names, values
from fairtrial.features.results.readers.archive import Archive
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.features.results.readers.transcripts import steps_of
from fairtrial.features.results.source import ArmInfo, TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, nested, text_in
from fairtrial.files.text import is_zip
from fairtrial.output.format import format_list, plural
from fairtrial.records.attempt import Stop
from fairtrial.records.base import digest
from fairtrial.records.transcript import Transcript

_HEADERS = ("header.json", "_journal/start.json")
_SCORES = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "true": 1, "no": 0, "false": 0}
_LIMITS: dict[str, Stop] = {
    "context": "token_limit",
    "token": "token_limit",
    "time": "timeout",
    "working": "timeout",
    "message": "turn_limit",
    "turn": "turn_limit",
    "cost": "cost_limit",
}
_INPUT = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
_SCHEDULING = ("max_connections", "max_retries", "timeout", "cache", "batch", "attempt_timeout")
_archive = functools.lru_cache(1)(lambda path, stamp: Archive(path))


def claims(file: InputFile) -> bool:
    if is_zip(file.head):
        return any(name in Archive(file.path).members for name in _HEADERS)
    return {"task", "model"} <= get_dict(file.json, "eval").keys()


def read(file: InputFile) -> list[ImportedFile]:
    header, rows = _unpacked(file.path) if file.json is None else (file.object, None)
    rows = get_dicts(header.get("samples")) if rows is None else rows
    spec, name, status = get_dict(header, "eval"), file.path.name, get_str(header, "status")
    reading, system = ImportedFile(file.path), _system(header)
    ended = {"cancelled": "was cancelled", "error": "ended with an error"}.get(status)
    if status != "success":
        reading.warnings.append(f"{name} {ended or 'was still running, or crashed'}.")
    rows = [row for row in rows if "CancelledError" not in _error(row)]
    if not rows:
        return [
            ImportedFile(
                file.path, warnings=[f"{name} holds no samples{f', and {ended}' if ended else ''}."]
            )
        ]
    totals = get_dicts(get_dict(header, "results").get("scores"))
    used = dict.fromkeys(key for row in rows for key in get_dict(row, "scores"))
    scorer = next((key for total in totals if (key := get_str(total, "scorer")) in used), None)
    scorer = scorer or next(iter(used), "")
    rewards = [_reward(file, row, scorer) for row in rows]
    for row, reward in zip(rows, rewards, strict=True):
        result = _result(file, row, spec, system, reward)
        if not scorer and not all(map(_error, rows)):
            result.resolved, result.grade = None, None
        reading.results.append(values.restore(result, get_dict(row, "metadata", "fairtrial")))
    if len(used) > 1:
        reading.warnings.append(f"{name} has the scorers {format_list(used)}; we use {scorer}.")
    if header.get("invalidated"):
        reading.warnings.append(f"{name} has samples that were marked invalid; they still count.")
    reading.warnings += values.partial_credit(name, rewards)
    reading.published = _published([t for t in totals if get_str(t, "scorer") == scorer])
    if planned := _planned(header):
        reading.planned = planned, f"The log planned {plural(planned, 'trial')}"
    reading.unfinished = len(rows) < planned and status != "success"
    return [reading]


def _unpacked(path: Path) -> tuple[Json, list[Json]]:
    archive = Archive(path)
    header = get_dict(archive.json(next(name for name in _HEADERS if name in archive.members)))
    rows = get_dicts(archive.json("summaries.json"))
    samples = [
        name for name in archive.members if re.fullmatch(r"samples/.*_epoch_\d+\.json", name)
    ]
    # A log that crashed has no summaries, and an old one's lack usage and errors.
    if samples and not (rows and "completed" in rows[0]):
        kept = (
            "id",
            "epoch",
            "input",
            "target",
            "scores",
            "error",
            "limit",
            "model_usage",
            "total_time",
            "metadata",
        )
        whole = (get_dict(archive.json(name)) for name in samples)
        rows = [{key: sample.get(key) for key in kept} for sample in whole]
    return header, list({(str(row.get("id")), str(row.get("epoch"))): row for row in rows}.values())


def _planned(header: Json) -> int:
    ids = get_dict(header, "eval", "dataset").get("sample_ids")
    epochs = get_int(get_dict(header, "eval", "config"), "epochs") or 1
    stated = get_int(get_dict(header, "results"), "total_samples")
    return stated or (len(ids) * epochs if isinstance(ids, list) else 0)


def _published(totals: list[Json]) -> float | None:
    for total in sorted(totals, key=lambda total: total.get("reducer") not in (None, "mean")):
        for metric in ("accuracy", "mean"):
            if (
                value := values.amount(get_dict(total, "metrics", metric).get("value"))
            ) is not None:
                return value
    return None


def _error(row: Json) -> str:
    return get_str(row, "error") or get_str(get_dict(row, "error"), "message")


def _reward(file: InputFile, row: Json, scorer: str) -> float | None:
    value = get_dict(row, "scores", scorer).get("value")
    value = _SCORES.get(value.lower(), value) if isinstance(value, str) else value
    return values.reward_of(file, value, str(row.get("id")))


def _result(
    file: InputFile, row: Json, spec: Json, system: ImportedArm, reward: float | None
) -> ImportedTrial:
    task, epoch, error = values.task_in(file, row, "id"), get_int(row, "epoch"), _error(row)
    limit = get_str(row, "limit") or get_str(get_dict(row, "limit"), "type")
    usage = get_dicts(list(get_dict(row, "model_usage").values()))
    stop = _LIMITS.get(limit) if limit else "finished"
    # A retry keeps the task's id, and copies the samples that had finished.
    run = get_str(spec, "task_id")
    return ImportedTrial(
        system,
        task,
        values.is_full(reward),
        id=f"{run} {task} {epoch}" if run else None,
        dataset=_dataset(spec),
        about=TaskInfo(_content(row)),
        stop=values.stop_for(error[:200]) if error else stop,
        grade="grader_error" if reward is None and not error else None,
        seconds=values.amount(row.get("total_time")),
        cost_usd=values.total(model.get("total_cost") for model in usage),
        tokens_in=sum(get_int(model, key) for model in usage for key in _INPUT) if usage else None,
        tokens_out=sum(get_int(model, "output_tokens") for model in usage) if usage else None,
        work=functools.partial(_work, _sample_of(file, row, task, epoch), system.info),
    )


def _dataset(spec: Json) -> str:
    """A task's arguments may choose its samples."""
    chosen = names.options("", get_dict(spec, "task_args")).values()
    return "-".join([get_str(spec, "task").rpartition("/")[2], *chosen])


def _content(row: Json) -> str | None:
    """Of the start of its input, as a summary keeps no more."""
    asked = get_str(row, "input") or "".join(
        text_in(m.get("content")) for m in get_dicts(row.get("input"))
    )
    return digest(" ".join(asked.split())[:500], str(row.get("target"))[:200]) if asked else None


def _system(header: Json) -> ImportedArm:
    spec, plan = get_dict(header, "eval"), get_dict(header, "plan")
    steps = get_dicts(plan.get("steps"))
    generation = get_dict(spec, "model_generate_config") | get_dict(plan, "config")
    limits = {
        key: value for key, value in get_dict(spec, "config").items() if key.endswith("_limit")
    }
    facts = names.options("options", {k: v for k, v in generation.items() if k not in _SCHEDULING})
    facts |= names.options("budget", limits) | names.options(
        "task_args", get_dict(spec, "task_args")
    )
    facts["solver"] = f"#{digest([[s.get('solver'), s.get('params')] for s in steps])[:8]}"
    solver = get_str(spec, "solver") or (get_str(steps[-1], "solver") if steps else "")
    solver = solver.rpartition("/")[2]
    return names.known(
        "inspect" if solver in ("", "generate") else solver, get_str(spec, "model"), facts
    )


def _sample_of(file: InputFile, row: Json, task: str, epoch: int) -> Callable[[], Json]:
    if file.json is not None:
        kept = {key: row.get(key) for key in ("messages", "attachments", "error", "metadata")}
        return lambda: kept
    path, member = file.path, f"samples/{task}_epoch_{epoch}.json"
    return lambda: get_dict(_archive(path, path.stat().st_mtime_ns).json(member))


def _work(load: Callable[[], Json], arm: ArmInfo) -> TrialArtifacts:
    sample = load()
    attached = get_dict(sample, "attachments")
    for part in nested(sample.get("messages")):
        for key, value in part.items():
            if isinstance(value, str) and value.startswith("attachment://"):
                part[key] = get_str(attached, value.removeprefix("attachment://"))
    steps = steps_of(get_dicts(sample.get("messages")))
    transcript = Transcript(arm.harness or "inspect", model=arm.model, steps=steps)
    return TrialArtifacts(
        transcript, get_str(get_dict(sample, "metadata"), "patch"), detail=_error(sample)
    )
