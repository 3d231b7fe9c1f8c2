"""Read SWE-bench's files: run reports, submissions, reports on single trials and task lists."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers import arms, values
from fairtrial.features.results.readers.base import (
    ImportedFile,
    ImportedTrial,
    InputFile,
    read_patch,
)
from fairtrial.features.results.source import TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.files.yaml import load_document
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import WarningCode
from fairtrial.records.attempt import Grade, Status

_SPLIT_SIZES = {
    "verified": 500,
    "bash-only": 500,
    "lite": 300,
    "test": 2294,
    "multilingual": 300,
    "multimodal": 517,
}
_PRO_TASKS = 731
_REPORT_KEYS = {"patch_exists", "resolved"}
_OTHER_LISTS = "submitted_ids completed_ids unresolved_ids error_ids failed_ids no_logs generated"


@dataclass(eq=False, kw_only=True)
class Submission(ImportedFile):
    """One arm's run, with one trial for each task.

    - `home`: the folder under which its trials' own reports and trajectories lie.
    - `omits_failures`: it leaves out some unresolved tasks, of `size` in all if that is known.
    - `no_verdict`: tasks that were due but got no verdict, and count as unresolved.
    """

    arm: arms.ImportedArm
    home: Path | None
    size: int | None = None
    omits_failures: bool = False
    no_verdict: set[str] = field(default_factory=set)

    @property
    def label(self) -> str:
        return self.trials[0].arm.name if self.trials else super().label

    def finish(self) -> None:
        super().finish()
        if tasks := [trial.task for trial in self.trials if trial.task in self.no_verdict]:
            passes = sum(bool(trial.resolved) for trial in self.trials)
            self.warn(
                WarningCode.MISSING_VERDICTS,
                f"{self.label} has no verdict on {plural(len(tasks), 'task')}, counted as "
                f"unresolved, as in SWE-bench: {format_list(tasks, 3)}. It resolved {passes:,} of "
                f"the other {len(self.trials) - len(tasks):,}.",
            )


@dataclass(eq=False, kw_only=True)
class TaskList(ImportedFile):
    """A dataset's instances or a submission's predictions, which name tasks but hold no results."""

    tasks: set[str]


@dataclass(eq=False, kw_only=True)
class InstanceReport(ImportedFile):
    """The harness's report on one trial.

    `folder` holds all the reports of its run. `run` is the stem of that run's own report.
    """

    folder: Path
    run: str | None
    has_verdict: bool


def read(file: InputFile) -> Sequence[ImportedFile]:
    """Read any of SWE-bench's files."""
    return _read_task_list(file) or _read_run_report(file) or _read_details(file)


def _read_task_list(file: InputFile) -> list[TaskList]:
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


def _read_run_report(file: InputFile) -> Sequence[ImportedFile]:
    """Read the harness's report on a run, or a submission's results.json."""
    report = file.object
    if not any(isinstance(report.get(key), list) for key in ("resolved_ids", "resolved")):
        return []
    folder = file.path.parent
    home = folder.parent if folder.name == "results" else folder
    metadata = _read_metadata(home) if "results" in (folder.name, file.path.stem) else {}
    resolved = _ids(file, "resolved_ids", "resolved")
    empty = _ids(file, "empty_patch_ids", "no_generation")
    faults = _ids(file, "infra_failure_ids")
    pending = _ids(file, "incomplete_ids", "pending_ids") - resolved
    tasks = _ids(file, *_OTHER_LISTS.split()) | resolved | empty | faults | pending
    if both := resolved & _ids(file, "unresolved_ids"):
        cause = f"{min(both)} is listed as both resolved and unresolved"
        raise file.error(cause, "Correct the file.")
    run = Submission(file.path, arm=_submitted_arm(file.path, metadata), home=home)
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
            if predictions := _read_task_list(InputFile(path)):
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


def _read_metadata(home: Path) -> Json:
    """Return a submission's metadata, if it is valid YAML. No result depends on it."""
    for path in (home / "metadata.yaml", home / "metadata.yml"):
        with contextlib.suppress(FairtrialError):
            return get_dict(load_document(path).data)
    return {}


def _submitted_arm(path: Path, metadata: Json) -> arms.ImportedArm:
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
    return _SPLIT_SIZES.get(home.parent.name) if home.parent.parent.name == "evaluation" else None


def _published_rate(report: Json, metadata: Json, size: int) -> float | None:
    resolved = values.amount(report.get("resolved_instances"))
    if resolved is not None and size:
        return resolved / size
    percentage = get_str(get_dict(metadata, "info"), "resolved")
    return float(percentage) / 100 if re.fullmatch(r"\d+(\.\d+)?", percentage) else None


def _read_details(file: InputFile) -> Sequence[ImportedFile]:
    """Read a report on one instance, or any object that has an outcome for each instance."""
    document = file.object
    if not document:
        return []
    if document.keys() >= _REPORT_KEYS:
        task = file.path.name.removesuffix(".json").removesuffix("report").rstrip("._-")
        return [_instance_report(file, task or file.path.parent.name, document)]
    if _is_details(document):
        task = min(document)
        if len(document) == 1 and document[task].keys() >= _REPORT_KEYS:
            return [_instance_report(file, task, document[task])]
        arm = _submitted_arm(file.path, _read_metadata(file.path.parent))
        return [_submission(file, arm, document)]
    if all(map(_is_details, document.values())):
        return [
            _submission(file, arms.named_arm(name, "", "")._replace(origin=file.path), details)
            for name, details in document.items()
        ]
    if all(isinstance(outcome, bool | None) for outcome in document.values()):
        return _read_pro(file)
    return _read_website(file)


def _is_details(value: object) -> bool:
    """Return whether a value maps each task to an object that says if it was resolved."""
    rows = [get_dict(row) for row in get_dict(value).values()]
    outcomes = [row.get("resolved", "absent") for row in rows]
    return bool(outcomes) and all(isinstance(outcome, bool | None) for outcome in outcomes)


def _submission(file: InputFile, arm: arms.ImportedArm, details: Json) -> Submission:
    # A model with no known price has a cost of zero on every task.
    is_priced = any(values.amount(row.get("cost")) for row in details.values())
    run = Submission(file.path, arm=arm, home=file.path.parent)
    for task, row in details.items():
        trial = ImportedTrial(arm, task, bool(row["resolved"]), grade=_grade(row))
        trial.cost_usd = values.amount(row.get("cost")) if is_priced else None
        run.trials.append(trial)
    return run


def _read_pro(file: InputFile) -> list[Submission]:
    """Read an object of true and false, if its name or its keys show that these are outcomes."""
    if "eval_results" not in file.path.name and not all("__" in task for task in file.object):
        return []
    details = {task: {"resolved": outcome} for task, outcome in file.object.items()}
    run = _submission(file, arms.arm_from_path(file.path), details)
    if all(task.startswith("instance_") for task in details):
        run.planned = _PRO_TASKS, f"SWE-bench Pro has {_PRO_TASKS} public tasks"
    return [run]


def _read_website(file: InputFile) -> list[Submission]:
    """Read the website's leaderboards. A submission that is on two of them is read once."""
    submissions: dict[object, Submission] = {}
    entries = set()
    for board in get_dicts(file.object.get("leaderboards")):
        for row in get_dicts(board.get("results")):
            name = get_str(row, "folder") or get_str(row, "name")
            tags = map(str, row["tags"] if isinstance(row.get("tags"), list) else [])
            models = [tag.removeprefix("Model: ") for tag in tags if tag.startswith("Model: ")]
            effort = row.get("reasoning_effort")
            metadata = {"info": row, "model": models, "reasoning_effort": effort}
            arm = arms.ImportedArm(name, _submitted_arm(file.path, metadata).conditions, file.path)
            # A folder holds one submission, but several arms may be shown under one name.
            entry = get_str(row, "folder") or arm
            entries.add(entry)
            if entry in submissions or not _is_details(row.get("per_instance_details")):
                continue
            run = submissions[entry] = _submission(file, arm, row["per_instance_details"])
            run.home = None
            percentage = values.amount(row.get("resolved"))
            run.published_rate = None if percentage is None else percentage / 100
            if size := _SPLIT_SIZES.get(get_str(board, "name").lower()):
                run.planned = size, f"The board has {size} tasks"
    imported = list(submissions.values())
    totals_only = len(entries) - len(imported)
    if imported and totals_only:
        others = plural(totals_only, "other submission")
        text = f"{file.path.name}: left out, with only a total: {others}."
        imported[0].warn(WarningCode.INPUT_IGNORED, text)
    return imported


def _instance_report(file: InputFile, task: str, report: Json) -> InstanceReport:
    folder = values.run_folder(file.path, task)
    run_name = None
    place = folder
    # The harness writes logs/run_evaluation/RUN/MODEL/TASK/report.json, and MODEL.RUN.json.
    if folder.parent.parent.name == "run_evaluation":
        run_name = f"{folder.name}.{folder.parent.name}"
        place = folder.parents[2].parent / run_name
    failed = _tests(report, "FAIL_TO_PASS", "failure") + _tests(report, "PASS_TO_PASS", "failure")
    tests: dict[str, Status] = dict.fromkeys(_tests(report, "FAIL_TO_PASS", "success"), "passed")
    tests.update(dict.fromkeys(failed, "failed"))
    trial = ImportedTrial(arms.arm_from_path(place), task, report["resolved"] is True)
    trial.grade = _grade(report)
    trial.read_artifacts = partial(_artifacts, file.path.with_name("patch.diff"), tests)
    # Its patch did not apply, or its tests gave no report; SWE-bench does not say which.
    is_untested = report["patch_exists"] and report.get("patch_successfully_applied") is False
    has_verdict = bool(trial.resolved) or not is_untested
    return InstanceReport(file.path, [trial], folder=folder, run=run_name, has_verdict=has_verdict)


def _tests(report: Json, group: str, outcome: str) -> list[str]:
    tests = get_dict(report, "tests_status", group).get(outcome)
    return list(map(str, tests)) if isinstance(tests, list) else []


def _grade(report: Json) -> Grade | None:
    """Return why an instance is unresolved, if its report shows that."""
    if report["resolved"] is True or "patch_exists" not in report:
        return None
    if report.get("infra_failure"):
        return "grader_error"
    if not report["patch_exists"]:
        return "no_change"
    if _tests(report, "FAIL_TO_PASS", "failure"):
        return "incomplete" if _tests(report, "FAIL_TO_PASS", "success") else "incorrect"
    return "regression" if _tests(report, "PASS_TO_PASS", "failure") else None


def _artifacts(patch: Path, tests: dict[str, Status]) -> TrialArtifacts:
    return TrialArtifacts(patch=read_patch(patch) if patch.is_file() else "", tests=tests)
