"""Test results, and the grade that follows from them."""

from typing import Literal

from pydantic import Field

from fairtrial.records.base import Record
from fairtrial.records.task import Flag

Status = Literal["passed", "failed", "error", "skipped", "missing"]
Grade = Literal[
    "resolved", "incorrect", "incomplete", "regression", "no_change", "tampered", "grader_error"
]


class Grading(Record):
    """The grade of a patch, with its evidence. `messages` holds failure messages by test id."""

    grade: Grade
    detail: str = ""
    targets: dict[str, Status] = Field(default_factory=dict)
    regressions: tuple[str, ...] = ()
    messages: dict[str, str] = Field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    seconds: float = 0.0
    cached: bool = False
    log: str = ""
