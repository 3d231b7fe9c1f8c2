"""Read an Inspect log, as .eval or .json. Its samples are our tasks, and its epochs our trials."""

import contextlib
import functools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers import arms, inspect_usage, values
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, InputFile, TaskSets
from fairtrial.features.results.readers.inspect_archive import Archive
from fairtrial.features.results.readers.trajectories import steps_from_messages
from fairtrial.features.results.source import TaskInfo, TrialArtifacts
from fairtrial.files import json_access
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.files.text import is_zip
from fairtrial.output.format import format_list
from fairtrial.output.warnings import WarningCode
from fairtrial.records.attempt import Stop
from fairtrial.records.base import digest
from fairtrial.records.transcript import Transcript

_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE_MEMBER = re.compile(r"samples/.*_epoch_\d+\.json")
_ENDINGS = {"cancelled": "was cancelled", "error": "ended with an error"}
_SCORES = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "true": 1, "no": 0, "false": 0}
_STOPS_BY_LIMIT: dict[str, Stop] = {
    "": "finished",
    "context": "token_limit",
    "token": "token_limit",
    "time": "timeout",
    "working": "timeout",
    "message": "turn_limit",
    "turn": "turn_limit",
    "cost": "cost_limit",
}
_SUMMARY_KEYS = (
    "id epoch uuid input target scores error limit model_usage role_usage total_time metadata"
)
_SCHEDULING = ("max_connections", "max_retries", "timeout", "cache", "batch", "attempt_timeout")


@dataclass(eq=False, kw_only=True)
class Log(ImportedFile):
    """One log. `finished_run` is its run's id if it succeeded, and `uuids` are its samples'."""

    finished_run: str = ""
    uuids: set[str] = field(default_factory=set)


def read(file: InputFile) -> list[ImportedFile]:
    """Read a log in either form."""
    if is_zip(file.head):
        archive = Archive(file.path)
        if headers := [name for name in _HEADERS if name in archive.members]:
            header = get_dict(archive.json(headers[0]))
            return [_read_log(file, header, _summaries(archive), archive)]
    elif {"task", "model"} <= get_dict(file.json, "eval").keys():
        return [_read_log(file, file.object, get_dicts(file.object.get("samples")))]
    return []


def join(files: list[ImportedFile], _: TaskSets) -> list[ImportedFile]:
    """Give ids of their own to an arm's separate runs, where they share a task id.

    A retry follows a log that did not succeed, or copies its samples. A rescored log keeps its run.
    """
    logs = [file for file in files if isinstance(file, Log) and file.finished_run]
    runs_by_task: dict[object, list[Log]] = defaultdict(list)
    for log in sorted(logs, key=lambda log: log.path.stem):
        first_trial = log.trials[0]
        task_id = (first_trial.id or "").partition(" ")[0]
        runs = runs_by_task[first_trial.arm, first_trial.dataset, task_id]
        same = [
            run for run in runs if run.finished_run == log.finished_run or run.uuids & log.uuids
        ]
        if not same:
            runs.append(log)
        if number := runs.index(same[0] if same else log):
            for trial in log.trials:
                trial.id = trial.id and f"{trial.id} run {number}"
    return files


def _summaries(archive: Archive) -> list[Json]:
    """Return one summary for each sample and epoch."""
    rows = get_dicts(archive.json("summaries.json"))
    members = list(filter(_SAMPLE_MEMBER.fullmatch, archive.members))
    # A log that crashed has no summaries, and an old one's lack usage and errors.
    if members and not (rows and "completed" in rows[0]):
        samples = (get_dict(archive.json(name)) for name in members)
        rows = [{key: sample.get(key) for key in _SUMMARY_KEYS.split()} for sample in samples]
    return list({(str(row.get("id")), str(row.get("epoch"))): row for row in rows}.values())


def _events(sample: Json, archive: Archive | None) -> list[Json]:
    """Return a sample's events. In an archive they are slow to read, so only if they are needed."""
    if archive and inspect_usage.needs_events(sample):
        with contextlib.suppress(FairtrialError):  # Its summary still gives the result.
            sample = get_dict(archive.json(_member_name(sample)))
    return get_dicts(sample.get("events") or get_dict(sample, "transcript").get("events"))


def _member_name(sample: Json) -> str:
    return f"samples/{sample.get('id')}_epoch_{get_int(sample, 'epoch')}.json"


def _read_log(
    file: InputFile, header: Json, samples: list[Json], archive: Archive | None = None
) -> Log:
    imported = Log(file.path)
    spec = get_dict(header, "eval")
    name = file.path.name
    status = get_str(header, "status")
    samples = [sample for sample in samples if "CancelledError" not in _error(sample)]
    if not samples:
        ending = f", and {_ENDINGS[status]}" if status in _ENDINGS else ""
        imported.warn(WarningCode.MISSING_RESULTS, f"{name} holds no samples{ending}.")
        return imported
    if status != "success":
        ending = _ENDINGS.get(status, "was still running, or crashed")
        imported.warn(WarningCode.UNFINISHED, f"{name} {ending}.")
    else:
        imported.finished_run = get_str(spec, "run_id")
        imported.uuids = {get_str(sample, "uuid") for sample in samples} - {""}
    totals = get_dicts(get_dict(header, "results").get("scores"))
    scorers = list(dict.fromkeys(key for sample in samples for key in get_dict(sample, "scores")))
    reported = [total["scorer"] for total in totals if total.get("scorer") in scorers]
    scorer = (reported or scorers or [""])[0]
    is_graded = bool(scorer) or all(map(_error, samples))
    arm = _arm(header)
    rewards = [_reward(file, sample, scorer) for sample in samples]
    usage = inspect_usage.ArmUsage(spec, samples)
    for sample, reward in zip(samples, rewards, strict=True):
        trial = _trial(file, sample, spec, arm, reward)
        _add_usage(trial, usage.of(sample, _events(sample, archive)))
        if not is_graded:
            trial.resolved = trial.grade = None
        values.restore_exported(trial, get_dict(sample, "metadata", "fairtrial"))
        imported.trials.append(trial)
    if len(scorers) > 1:
        text = f"{name} has the scorers {format_list(scorers)}; we use {scorer}."
        imported.warn(WarningCode.SEVERAL_SCORERS, text)
    if models := format_list(sorted(usage.assumed_graders)):
        text = f"{name} does not say what called {models}, so that usage is taken for a grader's."
        imported.warn(WarningCode.INPUT_ASSUMED, f"{text} It is not in the arm's cost or tokens.")
    if header.get("invalidated"):
        text = f"{name} has samples that were marked invalid; they still count."
        imported.warn(WarningCode.INVALID_SAMPLES, text)
    imported.warnings += values.partial_credit(name, rewards)
    imported.published_rate = _published_rate([t for t in totals if get_str(t, "scorer") == scorer])
    planned = _planned_trials(header)
    imported.expect(planned, "log")
    imported.unfinished = len(samples) < planned and status != "success"
    return imported


def _planned_trials(header: Json) -> int:
    ids = get_dict(header, "eval", "dataset").get("sample_ids")
    epochs = get_int(get_dict(header, "eval", "config"), "epochs") or 1
    from_dataset = len(ids) * epochs if isinstance(ids, list) else 0
    return get_int(get_dict(header, "results"), "total_samples") or from_dataset


def _published_rate(totals: list[Json]) -> float | None:
    """Return a scorer's accuracy or mean, preferring a total that averages the epochs."""
    for total in sorted(totals, key=lambda total: total.get("reducer") not in (None, "mean")):
        for metric in ("accuracy", "mean"):
            rate = values.amount(get_dict(total, "metrics", metric).get("value"))
            if rate is not None:
                return rate
    return None


def _error(sample: Json) -> str:
    return get_str(sample, "error") or get_str(get_dict(sample, "error"), "message")


def _reward(file: InputFile, sample: Json, scorer: str) -> float | None:
    value = get_dict(sample, "scores", scorer).get("value")
    if isinstance(value, str):
        value = _SCORES.get(value.lower(), value)
    return values.parse_reward(file, value, str(sample.get("id")))


def _trial(
    file: InputFile, sample: Json, spec: Json, arm: arms.ImportedArm, reward: float | None
) -> ImportedTrial:
    task = values.task_id(file, sample, "id")
    epoch = get_int(sample, "epoch")
    error = _error(sample)
    limit = get_str(sample, "limit") or get_str(get_dict(sample, "limit"), "type")
    dataset = _dataset(spec)
    # A retry keeps this id, and copies the samples that had finished.
    task_id = get_str(spec, "task_id")
    trial = ImportedTrial(
        arm,
        task,
        values.is_full(reward),
        id=f"{task_id} {dataset} {task} {epoch}" if task_id else None,
        dataset=dataset,
        task_info=TaskInfo(_content_hash(sample)),
        stop=values.stop_for(error[:200]) if error else _STOPS_BY_LIMIT.get(limit),
        grade="grader_error" if reward is None and not error else None,
        seconds=values.amount(sample.get("total_time")),
    )
    if file.json is None:
        member = _member_name(sample)
        trial.read_artifacts = functools.partial(_archived_artifacts, file.path, member, arm)
    else:
        needed = {key: sample.get(key) for key in ("messages", "attachments", "error", "metadata")}
        trial.read_artifacts = functools.partial(_artifacts, needed, arm)
    return trial


def _add_usage(trial: ImportedTrial, usage: list[Json]) -> None:
    if usage:
        trial.cost_usd = values.total(usage, "total_cost")
        trial.tokens_in = sum(get_int(u, key) for u in usage for key in inspect_usage.INPUT_TOKENS)
        trial.tokens_out = sum(get_int(record, "output_tokens") for record in usage)


def _dataset(spec: Json) -> str:
    """Return the task's name with its arguments, which may choose its samples."""
    arguments = [argument.text for argument in arms.options("", get_dict(spec, "task_args")).all]
    return "-".join([get_str(spec, "task").rpartition("/")[2], *arguments])


def _content_hash(sample: Json) -> str | None:
    """Hash the start of a sample's input and target, as a summary keeps no more."""
    contents = [message.get("content") for message in get_dicts(sample.get("input"))]
    prompt = get_str(sample, "input") or "".join(map(json_access.content_text, contents))
    target = str(sample.get("target"))
    return digest(" ".join(prompt.split())[:500], target[:200]) if prompt else None


def _arm(header: Json) -> arms.ImportedArm:
    spec = get_dict(header, "eval")
    steps = get_dicts(get_dict(header, "plan").get("steps"))
    generation = get_dict(spec, "model_generate_config") | get_dict(header, "plan", "config")
    limits = {k: v for k, v in get_dict(spec, "config").items() if k.endswith("_limit")}
    plan_hash = arms.short_hash([[step.get("solver"), step.get("params")] for step in steps])
    last_solver = get_str(steps[-1], "solver") if steps else ""
    solver = (get_str(spec, "solver") or last_solver).rpartition("/")[2]
    return arms.arm_from_settings(
        "inspect" if solver in ("", "generate") else solver,
        get_str(spec, "model"),
        arms.options("options", {k: v for k, v in generation.items() if k not in _SCHEDULING}),
        arms.options("budget", limits),
        arms.options("task_args", get_dict(spec, "task_args")),
        Conditions.from_values({"solver": plan_hash}),
    )


@functools.lru_cache(1)
def _open_archive(path: Path, modified: int) -> Archive:
    """Open a log once for all its samples, and again if it has changed."""
    return Archive(path)


def _archived_artifacts(path: Path, member: str, arm: arms.ImportedArm) -> TrialArtifacts:
    return _artifacts(get_dict(_open_archive(path, path.stat().st_mtime_ns).json(member)), arm)


def _artifacts(sample: Json, arm: arms.ImportedArm) -> TrialArtifacts:
    attachments = get_dict(sample, "attachments")
    for part in json_access.nested_dicts(sample.get("messages")):
        for key, value in part.items():
            if isinstance(value, str) and value.startswith("attachment://"):
                part[key] = get_str(attachments, value.removeprefix("attachment://"))
    steps = steps_from_messages(get_dicts(sample.get("messages")))
    harness = arm.conditions.text_of("harness") or "inspect"
    transcript = Transcript(harness, model=arm.conditions.text_of("model"), steps=steps)
    patch = get_str(get_dict(sample, "metadata"), "patch")
    return TrialArtifacts(transcript, patch, detail=_error(sample))
