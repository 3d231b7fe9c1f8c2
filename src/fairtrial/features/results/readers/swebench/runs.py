"""Read SWE-bench's run reports, its submissions, and the lists of tasks that come with them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers import arms, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.files.yaml import load_document
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode

SPLIT_SIZES = {
    "verified": 500,
    "bash-only": 500,
    "lite": 300,
    "test": 2294,
    "multilingual": 300,
    "multimodal": 517,
}
_OTHER_LISTS = "submitted_ids completed_ids unresolved_ids error_ids failed_ids no_logs generated"


@dataclass(eq=False, kw_only=True)
class Submission(ImportedFile):
    """One arm's run, with one trial for each task.

    - `home`: the folder under which its trials' own reports and trajectories lie.
    - `omits_failures`: it leaves out some unresolved tasks, of `size` in all if that is known.
    - `no_verdict`: tasks that were due but got no verdict, and count as unresolved.
    """

    arm: ImportedArm
    home: Path | None
    size: int | None = None
    omits_failures: bool = False
    no_verdict: set[str] = field(default_factory=set)

    @property
    def label(self) -> str:
        return self.trials[0].arm.name if self.trials else super().label

    def final_warnings(self) -> Iterator[CodedWarning]:
        yield from super().final_warnings()
        if tasks := [trial.task for trial in self.trials if trial.task in self.no_verdict]:
            passes = sum(bool(trial.resolved) for trial in self.trials)
            yield CodedWarning(
                WarningCode.MISSING_VERDICTS,
                f"{self.label} has no verdict on {plural(len(tasks), 'task')}, which count as "
                f"unresolved, as in SWE-bench: {format_list(tasks, 3)}. It resolved {passes:,} of "
                f"the other {len(self.trials) - len(tasks):,}.",
            )


@dataclass(eq=False, kw_only=True)
class TaskList(ImportedFile):
    """A dataset's instances or a submission's predictions, which name tasks but hold no results."""

    tasks: set[str]

    @property
    def is_predictions(self) -> bool:
        return "pred" in self.path.name


def read_task_list(file: InputFile) -> list[TaskList]:
    """Read instances or predictions: a list, JSON Lines, or an object with a row for each id."""
    members = list(file.object.values())
    row = file.first_row
    if "instance_id" not in row and members:
        row = get_dict(members[0])
    if "instance_id" not in row or not row.keys() & {"base_commit", "model_patch", "prefix"}:
        return []
    lines = map(parse_json, file.text.split("\n"))
    rows = get_dicts(file.json if isinstance(file.json, list) else [*members, *lines])
    tasks = {get_str(row, "instance_id") for row in rows or [file.object]}
    return [TaskList(file.path, tasks=tasks - {""})]


def read_run_report(file: InputFile) -> Sequence[ImportedFile]:
    """Read the harness's report on a run, or a submission's results.json."""
    report = file.object
    if not any(isinstance(report.get(key), list) for key in ("resolved_ids", "resolved")):
        return []
    folder = file.path.parent
    home = folder.parent if folder.name == "results" else folder
    metadata = read_metadata(home) if "results" in (folder.name, file.path.stem) else {}
    resolved = _ids(file, "resolved_ids", "resolved")
    empty = _ids(file, "empty_patch_ids", "no_generation")
    faults = _ids(file, "infra_failure_ids")
    pending = _ids(file, "incomplete_ids", "pending_ids") - resolved
    tasks = _ids(file, *_OTHER_LISTS.split()) | resolved | empty | faults | pending
    if both := resolved & _ids(file, "unresolved_ids"):
        cause = f"{min(both)} is listed as both resolved and unresolved"
        raise file.error(cause, "Correct the file.")
    run = Submission(file.path, arm=submitted_arm(file.path, metadata), home=home)
    run.no_verdict = pending
    for task in sorted(tasks):
        trial = ImportedTrial(run.arm, task, task in resolved)
        if not trial.resolved and task in empty:
            trial.grade = "no_change"
        elif not trial.resolved and task in faults:
            trial.grade = "grader_error"
        run.trials.append(trial)
    run.size = get_int(report, "total_instances") or _dataset_size(file.path, home)
    lists_failures = "unresolved_ids" in report or "submitted_ids" in report
    run.omits_failures = len(tasks) < run.size if run.size else not lists_failures
    run.published_rate = _published_rate(report, metadata, run.size or len(tasks))
    if run.omits_failures and file.path == file.root:
        # The file was named alone, so no search will find the predictions beside it.
        for path in filter(Path.is_file, (home / "all_preds.jsonl", home / "preds.json")):
            if predictions := read_task_list(InputFile(path)):
                return [run, *predictions]
    return [run]


def _ids(file: InputFile, *keys: str) -> set[str]:
    """Return the task ids that a report lists under any of the keys."""
    tasks: set[str] = set()
    for key in keys:
        ids = file.object.get(key) or []
        if not isinstance(ids, list) or not all(isinstance(task, str) for task in ids):
            raise file.error(f"{key} is not a list of task ids")
        tasks.update(ids)
    return tasks


def read_metadata(home: Path) -> Json:
    """Return a submission's metadata, if it is valid YAML. No result depends on it."""
    for path in (home / "metadata.yaml", home / "metadata.yml"):
        with contextlib.suppress(FairtrialError):
            return get_dict(load_document(path).data)
    return {}


def submitted_arm(path: Path, metadata: Json) -> ImportedArm:
    """Return the arm that a submission's metadata describes, named after its folder or file."""
    tags = get_dict(metadata, "tags") or metadata
    models = tags.get("model")
    model = ", ".join(map(str, models)) if isinstance(models, list) else get_str(tags, "model")
    version = get_str(get_dict(metadata, "info"), "mini-swe-agent_version")
    harness = get_str(tags, "agent") or ("mini-swe-agent" if version else "")
    attempts = get_str(get_dict(tags, "system"), "attempts")
    settings = {
        "effort": get_str(tags, "reasoning_effort"),
        "harness_version": version,
        "attempts": None if attempts == "1" else attempts,
    }
    # The details belong to the submission in whose folder they are.
    place = path.parent if path.stem.lower() == "per_instance_details" else path
    return arms.arm_from_path(place, harness, model, Conditions.from_values(settings))


def _dataset_size(path: Path, home: Path) -> int | None:
    by_repository = path.with_name("resolved_by_repo.json")
    if by_repository.is_file():
        repositories = get_dicts(list(InputFile(by_repository).object.values()))
        return sum(get_int(repository, "total") for repository in repositories) or None
    return SPLIT_SIZES.get(home.parent.name) if home.parent.parent.name == "evaluation" else None


def _published_rate(report: Json, metadata: Json, size: int) -> float | None:
    resolved = values.amount(report.get("resolved_instances"))
    if resolved is not None and size:
        return resolved / size
    percentage = get_str(get_dict(metadata, "info"), "resolved")
    return float(percentage) / 100 if re.fullmatch(r"\d+(\.\d+)?", percentage) else None
