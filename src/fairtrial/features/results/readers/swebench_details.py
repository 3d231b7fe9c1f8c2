"""SWE-bench task by task: the harness's report.json, the site's details, and SWE-bench Pro."""

from functools import partial
from pathlib import Path

from fairtrial.features.results.readers import names, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.features.results.readers.swebench import SPLITS, metadata, system_of
from fairtrial.features.results.source import ArmInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_str
from fairtrial.records.grade import Grade, Status

PRO_TASKS = 731


def claims(file: InputFile) -> bool:
    found = file.object
    is_pro = bool(found) and all(isinstance(value, bool | None) for value in found.values())
    several = bool(found) and all(map(_is_details, found.values()))
    is_site = any(
        map(_is_details, (row.get("per_instance_details") for _, row in _site_rows(found)))
    )
    return (
        (is_pro and ("eval_results" in file.path.name or all("__" in key for key in found)))
        or _is_report(found)
        or _is_details(found)
        or several
        or is_site
    )


def _is_report(found: Json) -> bool:
    return {"patch_exists", "resolved"} <= found.keys()


def _is_details(found: object) -> bool:
    rows = list(get_dict(found).values())
    return bool(rows) and all(
        isinstance(get_dict(row).get("resolved", 0), bool | None) for row in rows
    )


def _site_rows(found: Json) -> list[tuple[str, Json]]:
    boards = get_dicts(found.get("leaderboards"))
    return [
        (get_str(board, "name"), row) for board in boards for row in get_dicts(board.get("results"))
    ]


def read(file: InputFile) -> list[ImportedFile]:
    found, path = file.object, file.path
    if _is_report(found):
        task = path.name.removesuffix(".json").removesuffix("report").rstrip("._-")
        return [_one(file, task or path.parent.name, found)]
    if len(found) == 1 and _is_report(report := get_dict(found, min(found))):
        return [_one(file, min(found), report)]
    if "leaderboards" in found:
        return _site(file)
    if not any(isinstance(value, dict) for value in found.values()):
        reading = _many(file, names.placed(path), {id: {"resolved": v} for id, v in found.items()})
        if all(id.startswith("instance_") for id in found):
            reading.planned = PRO_TASKS, f"SWE-bench Pro has {PRO_TASKS} public tasks"
        return [reading]
    if _is_details(found):
        return [_many(file, system_of(path, metadata(path.parent)), found)]
    return [
        _many(file, ImportedArm(ArmInfo.stated(name, None, None), path), details)
        for name, details in found.items()
    ]


def _many(file: InputFile, system: ImportedArm, details: Json) -> ImportedFile:
    results = [
        ImportedTrial(
            system,
            task,
            bool(row["resolved"]),
            grade=_grade(row),
            cost_usd=values.amount(row.get("cost")),
        )
        for task, row in details.items()
    ]
    if not any(result.cost_usd for result in results):  # The model had no known price.
        for result in results:
            result.cost_usd = None
    return ImportedFile(file.path, results, home=file.path.parent, system=system)


def _site(file: InputFile) -> list[ImportedFile]:
    """The site's whole table. A submission that is on two of its boards is read once."""
    readings, rows = dict[str, ImportedFile](), _site_rows(file.object)
    for board, row in rows:
        name = get_str(row, "folder") or get_str(row, "name")
        if name in readings or not _is_details(details := row.get("per_instance_details")):
            continue
        tags = row.get("tags") if isinstance(row.get("tags"), list) else []
        models = [tag[7:] for tag in map(str, tags or ()) if tag.startswith("Model: ")]
        about = {"info": row, "model": models, "reasoning_effort": row.get("reasoning_effort")}
        stated = system_of(file.path, about).info
        info = ArmInfo(name, stated.model, stated.harness, stated.conditions)
        readings[name] = reading = _many(file, ImportedArm(info, file.path), get_dict(details))
        reading.home, score = None, values.amount(row.get("resolved"))
        reading.published = None if score is None else score / 100
        if size := SPLITS.get(board.lower()):
            reading.planned = size, f"The board has {size} tasks"
    if others := len(
        {get_str(row, "folder") or get_str(row, "name") for _, row in rows} - readings.keys()
    ):
        said = f"{file.path.name}: {others} other entries give only a total, and are left out."
        next(iter(readings.values())).warnings.append(said)
    return list(readings.values())


def _one(file: InputFile, task: str, report: Json) -> ImportedFile:
    """At logs/run_evaluation/RUN/MODEL/TASK/report.json, the path names the run's report."""
    folder = file.path.parent.parent if file.path.parent.name == task else file.path.parent
    run = None
    if folder.parent.parent.name == "run_evaluation":
        run = f"{folder.name}.{folder.parent.name}"
    system = names.placed(folder.parents[2].parent / run if run else folder)
    tests: dict[str, Status] = {
        str(test): status
        for outcome, status in _OUTCOMES
        for kind in ("FAIL_TO_PASS", "PASS_TO_PASS")
        if kind == "FAIL_TO_PASS" or status == "failed"
        for test in _tests(report, kind, outcome)
    }
    work = partial(_work, file.path.with_name("patch.diff"), tests)
    result = ImportedTrial(
        system, task, report["resolved"] is True, grade=_grade(report), work=work
    )
    # Its patch did not apply, or its tests gave no report; SWE-bench does not say which.
    result.is_absent = (
        bool(report["patch_exists"])
        and report.get("patch_successfully_applied") is False
        and not result.resolved
    )
    return ImportedFile(file.path, [result], is_part=True, home=folder, parts=[run] if run else [])


_OUTCOMES: tuple[tuple[str, Status], ...] = (("success", "passed"), ("failure", "failed"))


def _tests(report: Json, kind: str, outcome: str) -> list[object]:
    found = get_dict(report, "tests_status", kind).get(outcome)
    return found if isinstance(found, list) else []


def _grade(report: Json) -> Grade | None:
    if report["resolved"] is True or "patch_exists" not in report:
        return None
    if report.get("infra_failure"):
        return "grader_error"
    if not report["patch_exists"]:
        return "no_change"
    passed, failed = (_tests(report, "FAIL_TO_PASS", outcome) for outcome, _ in _OUTCOMES)
    if failed:
        return "incomplete" if passed else "incorrect"
    return "regression" if _tests(report, "PASS_TO_PASS", "failure") else None


def _work(patch: Path, tests: dict[str, Status]) -> TrialArtifacts:
    return TrialArtifacts(patch=InputFile(patch).text if patch.is_file() else "", tests=tests)
