"""SWE-bench's run reports, its submissions, and the lists of tasks that come with them."""

import contextlib
import re
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers import names, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.files.yaml import load_document

SPLITS = {
    "verified": 500,
    "bash-only": 500,
    "lite": 300,
    "test": 2294,
    "multilingual": 300,
    "multimodal": 517,
}
_RESOLVED = ("resolved_ids", "resolved")
_EMPTY = ("empty_patch_ids", "no_generation")
_FAULTS = ("infra_failure_ids",)
_UNSENT = ("incomplete_ids", "pending_ids")
_OTHERS = (
    "submitted_ids",
    "completed_ids",
    "unresolved_ids",
    "error_ids",
    "failed_ids",
    "no_logs",
    "generated",
)


def claims(file: InputFile) -> bool:
    return any(isinstance(file.object.get(key), list) for key in _RESOLVED) or _lists_tasks(file)


def _lists_tasks(file: InputFile) -> bool:
    """Instances, or predictions."""
    row = (
        file.first
        if "instance_id" in file.first
        else get_dict(next(iter(file.object.values()), None))
    )
    return "instance_id" in row and bool(row.keys() & {"base_commit", "model_patch", "prefix"})


def read(file: InputFile) -> list[ImportedFile]:
    if _lists_tasks(file):
        lines = (parse_json(line) for line in file.text.split("\n"))
        rows = file.json if isinstance(file.json, list) else [*file.object.values(), *lines]
        ids = [get_str(row, "instance_id") for row in get_dicts(rows) or [file.object]]
        return [ImportedFile(file.path, tasks=[*filter(None, ids)], home=file.path.parent)]
    home = file.path.parent.parent if file.path.parent.name == "results" else file.path.parent
    about = metadata(home) if home != file.path.parent or file.path.stem == "results" else {}
    system = system_of(file.path, about)
    resolved, empty, faults = (
        {*values.ids_in(file, *keys)} for keys in (_RESOLVED, _EMPTY, _FAULTS)
    )
    unsent = {*values.ids_in(file, *_UNSENT)} - resolved
    tasks = values.ids_in(file, *_OTHERS, *_RESOLVED, *_EMPTY, *_FAULTS, *_UNSENT)
    reading = ImportedFile(file.path, home=home, system=system)
    for task in sorted(tasks):
        result = ImportedTrial(system, task, task in resolved, is_absent=task in unsent)
        if not result.resolved and task in empty:
            result.grade = "no_change"
        elif not result.resolved and task in faults:
            result.grade = "grader_error"
        reading.results.append(result)
    reading.size = get_int(file.object, "total_instances") or _size(file.path, home)
    is_listed = "unresolved_ids" in file.object or "submitted_ids" in file.object
    reading.is_open = len(tasks) < reading.size if reading.size else not is_listed
    reading.published = _published(file.object, about, reading.size or len(tasks))
    if both := sorted(resolved & {*values.ids_in(file, "unresolved_ids")}):
        raise file.error(
            f"{both[0]} is listed as both resolved and unresolved", "Correct the file."
        )
    return [reading, *([_predicted(home)] if reading.is_open and file.path == file.root else [])]


def metadata(home: Path) -> Json:
    """A submission's own words. Many are not valid YAML, and no result depends on them."""
    for path in (home / "metadata.yaml", home / "metadata.yml"):
        with contextlib.suppress(FairtrialError):
            return get_dict(load_document(path).data)
    return {}


def system_of(path: Path, about: Json) -> ImportedArm:
    tags = get_dict(about, "tags") or about
    models, attempts = tags.get("model"), get_str(get_dict(tags, "system"), "attempts")
    model = ", ".join(map(str, models)) if isinstance(models, list) else get_str(tags, "model")
    version = get_str(get_dict(about, "info"), "mini-swe-agent_version")
    facts = {"effort": get_str(tags, "reasoning_effort"), "harness_version": version}
    facts["attempts"] = attempts if attempts != "1" else ""
    harness = get_str(tags, "agent") or ("mini-swe-agent" if version else "")
    return names.placed(path, harness, model, **facts)


def _size(path: Path, home: Path) -> int | None:
    if (by_repository := path.with_name("resolved_by_repo.json")).is_file():
        parts = get_dicts(list(InputFile(by_repository).object.values()))
        return sum(get_int(part, "total") for part in parts) or None
    return SPLITS.get(home.parent.name) if home.parent.parent.name == "evaluation" else None


def _published(report: Json, about: Json, size: int) -> float | None:
    if (resolved := values.amount(report.get("resolved_instances"))) is not None and size:
        return resolved / size
    stated = get_str(get_dict(about, "info"), "resolved")
    return float(stated) / 100 if re.fullmatch(r"\d+(\.\d+)?", stated) else None


def _predicted(home: Path) -> ImportedFile:
    """The predictions beside a results file that was named alone."""
    for path in (home / "all_preds.jsonl", home / "preds.json"):
        if path.is_file() and _lists_tasks(file := InputFile(path)):
            return read(file)[0]
    return ImportedFile(home)
