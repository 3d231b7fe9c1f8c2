"""The plan of an exported grader: all that it knows about its task, stored as JSON."""

import base64
import dataclasses
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairtrial.files.trees import Changes, File
from fairtrial.grading.core.report import ReportReader
from fairtrial.grading.core.roles import FileRules

FILE_NAME = "plan.json"


@dataclass(frozen=True)
class PlannedRun:
    """A test command, with the files that it needs in the home folder."""

    command: Sequence[str]
    variables: Mapping[str, str]
    files: Changes
    timeout: float
    reader: ReportReader
    canaries: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class GradingPlan:
    """A task's tests. `others` must keep passing, and `regression_run` runs them.

    Without `others_complete`, the run that listed them was cut short.
    """

    rules: FileRules
    folder: str
    hidden: Changes
    fix: Changes
    targets: Sequence[str]
    targets_run: PlannedRun
    others: Sequence[str]
    regression_run: PlannedRun | None
    others_complete: bool = True


def encode(value: Any) -> Any:
    """Return a plan, or any part of one, as plain JSON data."""
    if isinstance(value, File):
        return {"file": base64.b64encode(value.data).decode(), "mode": value.mode}
    if dataclasses.is_dataclass(value):
        fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"module": type(value).__module__, "class": type(value).__name__, "fields": fields}
    if isinstance(value, Mapping):
        return {"items": {key: encode(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    return sorted(value) if isinstance(value, set | frozenset) else value


def decode(data: Any) -> Any:
    """Return the value that `encode` was given."""
    match data:
        case {"file": content, "mode": mode}:
            return File(base64.b64decode(content), mode)
        case {"module": module, "class": name, "fields": fields}:
            return getattr(importlib.import_module(module), name)(**decode({"items": fields}))
        case {"items": items}:
            return {key: decode(item) for key, item in items.items()}
        case list():
            return [decode(item) for item in data]
    return data
