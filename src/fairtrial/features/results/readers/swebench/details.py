"""Read results task by task: the harness's report.json, the website's details, SWE-bench Pro."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fairtrial.features.results.readers import arms, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.features.results.readers.swebench import runs
from fairtrial.features.results.source import TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_str
from fairtrial.output.warnings import WarningCode
from fairtrial.records.grade import Grade, Status

_PRO_TASKS = 731
_REPORT_KEYS = {"patch_exists", "resolved"}


@dataclass(eq=False, kw_only=True)
class InstanceReport(ImportedFile):
    """The harness's report on one trial.

    `folder` holds all the reports of its run. `run_name` is the stem of that run's own report.
    """

    folder: Path
    run_name: str | None
    has_verdict: bool


def read_details(file: InputFile) -> Sequence[ImportedFile]:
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
        arm = runs.submitted_arm(file.path, runs.read_metadata(file.path.parent))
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


def _submission(file: InputFile, arm: ImportedArm, details: Json) -> runs.Submission:
    # A model with no known price has a cost of zero on every task.
    is_priced = any(values.amount(row.get("cost")) for row in details.values())
    run = runs.Submission(file.path, arm=arm, home=file.path.parent)
    for task, row in details.items():
        trial = ImportedTrial(arm, task, bool(row["resolved"]), grade=_grade(row))
        trial.cost_usd = values.amount(row.get("cost")) if is_priced else None
        run.trials.append(trial)
    return run


def _read_pro(file: InputFile) -> list[runs.Submission]:
    """Read an object of true and false, if its name or its keys show that these are outcomes."""
    if "eval_results" not in file.path.name and not all("__" in task for task in file.object):
        return []
    details = {task: {"resolved": outcome} for task, outcome in file.object.items()}
    run = _submission(file, arms.arm_from_path(file.path), details)
    if all(task.startswith("instance_") for task in details):
        run.planned = _PRO_TASKS, f"SWE-bench Pro has {_PRO_TASKS} public tasks"
    return [run]


def _read_website(file: InputFile) -> list[runs.Submission]:
    """Read the website's leaderboards. A submission that is on two of them is read once."""
    submissions: dict[str, runs.Submission] = {}
    names = set()
    for board in get_dicts(file.object.get("leaderboards")):
        for row in get_dicts(board.get("results")):
            name = get_str(row, "folder") or get_str(row, "name")
            names.add(name)
            if name in submissions or not _is_details(row.get("per_instance_details")):
                continue
            tags = map(str, row["tags"] if isinstance(row.get("tags"), list) else [])
            models = [tag.removeprefix("Model: ") for tag in tags if tag.startswith("Model: ")]
            effort = row.get("reasoning_effort")
            metadata = {"info": row, "model": models, "reasoning_effort": effort}
            arm = ImportedArm(name, runs.submitted_arm(file.path, metadata).conditions, file.path)
            run = submissions[name] = _submission(file, arm, row["per_instance_details"])
            run.home = None
            percentage = values.amount(row.get("resolved"))
            run.published_rate = None if percentage is None else percentage / 100
            if size := runs.SPLIT_SIZES.get(get_str(board, "name").lower()):
                run.planned = size, f"The board has {size} tasks"
    imported = list(submissions.values())
    totals_only = len(names) - len(imported)
    if imported and totals_only:
        text = f"{file.path.name}: {totals_only} other entries give only a total, and are left out."
        imported[0].warn(WarningCode.INPUT_IGNORED, text)
    return imported


def _instance_report(file: InputFile, task: str, report: Json) -> InstanceReport:
    folder = run_folder(file.path, task)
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
    return InstanceReport(
        file.path, [trial], folder=folder, run_name=run_name, has_verdict=has_verdict
    )


def run_folder(path: Path, task: str) -> Path:
    """Return the folder of a trial's file, or the one above if the trial has a folder to itself."""
    return path.parent.parent if path.parent.name == task else path.parent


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
    return TrialArtifacts(patch=InputFile(patch).text if patch.is_file() else "", tests=tests)
