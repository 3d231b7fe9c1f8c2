"""What a reader is given, and what it gives back."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.arms import ImportedArm
from fairtrial.features.results.source import TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict
from fairtrial.files.text import is_packed, read_bytes, read_text_file, strip_code_fence
from fairtrial.files.trees import text_of
from fairtrial.output.format import percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.attempt import Grade, Stop
from fairtrial.records.manifest import InterimAnalysis
from fairtrial.units import MIB

MAX_BYTES = 256 * MIB
_LONGEST_JSON_WORD = len("Infinity")
_ROUNDING = 0.00051  # Publishers round rates to a tenth of a point.
TaskSets = Sequence[Collection[str]]  # The tasks of each of some sources.


class InputFile:
    """A file in or at `root`, the path that the user named. It is read and parsed at most once."""

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.path = path
        self.root = root or path

    @cached_property
    def head(self) -> bytes:
        """Its first bytes, or none for a pipe, which can be read only once."""
        if not self.path.is_file():
            return b""
        with open(self.path, "rb") as stream:
            return stream.read(512)

    @cached_property
    def text(self) -> str:
        return read_text_file(self.path, MAX_BYTES)

    @cached_property
    def json(self) -> Any:
        """Its JSON, the first value of JSON Lines, or None for a file of another kind."""
        text = "" if is_packed(self.head) else strip_code_fence(self.text).lstrip()
        return first_json_value(text, self.path) if text.startswith(("{", "[")) else None

    @property
    def object(self) -> Json:
        """Its JSON if that is an object, or else an empty one."""
        return get_dict(self.json)

    @property
    def first_row(self) -> Json:
        """The first object of a list, or of JSON Lines."""
        return get_dict(self.json[0] if isinstance(self.json, list) and self.json else self.json)

    def error(self, cause: str, fix: str = "Check that the file is whole.") -> FairtrialError:
        """Return an error that names this file."""
        return FairtrialError(cause, fix, self.path)


def read_patch(path: Path) -> str:
    """Return a patch as text. It may mix its files' encodings, so bad bytes are replaced."""
    return text_of(read_bytes(path, MAX_BYTES))


def first_json_value(text: str, path: Path) -> Any:
    """Parse the JSON value that a file's text starts with, or say what is wrong with it."""
    try:
        return json.JSONDecoder().raw_decode(text)[0]
    except json.JSONDecodeError as error:
        is_at_end = error.pos >= len(text.rstrip()) - _LONGEST_JSON_WORD
        is_cut_off = is_at_end or error.msg.startswith("Unterminated")  # json has no error codes.
        cause = "is cut off" if is_cut_off else f"not valid JSON ({error.msg})"
        raise FairtrialError(cause, "Copy or download it again.", path, error.lineno) from None
    except (RecursionError, ValueError):
        cause = "nests deeper than about 1,000 levels, or holds an enormous number"
        raise FairtrialError(cause, "Check that it is the right file.", path) from None


@dataclass
class ImportedTrial:
    """A trial as another tool recorded it. `resolved` is None if it was never graded.

    Records that share an `arm` and an `id` are copies of one trial. A task's name holds within its
    `dataset`.
    """

    arm: ImportedArm
    task: str
    resolved: bool | None
    id: str | None = None
    dataset: str | None = None
    task_info: TaskInfo = field(default_factory=TaskInfo)
    stop: Stop | None = None
    grade: Grade | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    read_artifacts: Callable[[], TrialArtifacts] | None = None
    early_stop: InterimAnalysis | None = None


@dataclass(eq=False)
class ImportedFile:
    """The trials in one file, or in the folder that it heads.

    - `covers`: a folder in which nothing else needs reading.
    - `planned`: how many trials there should be, and a clause that says so.
    - `published_rate`: the resolve rate that the file itself states.
    - `root`: the path that the user named.
    """

    path: Path
    trials: list[ImportedTrial] = field(default_factory=list)
    warnings: list[CodedWarning] = field(default_factory=list)
    covers: Path | None = None
    planned: tuple[int, str] | None = None
    published_rate: float | None = None
    unfinished: bool = False
    root: Path | None = None

    @property
    def label(self) -> str:
        """What warnings call it. Many files are called results.json, so those get their folder."""
        name = self.path.name
        return f"{self.path.parent.name}/{name}" if name.startswith("result") else name

    def warn(self, code: WarningCode, text: str) -> None:
        self.warnings.append(CodedWarning(code, text))

    def expect(self, count: int, planner: str) -> None:
        """Record how many trials were planned, unless that is unknown (zero)."""
        if count:
            self.planned = count, f"The {planner} planned {plural(count, 'trial')}"

    def check_rate(self, name: str, published: float | None, trials: list[ImportedTrial]) -> None:
        """Warn if a published rate is not the rate of the trials."""
        outcomes = [trial.resolved for trial in trials if trial.resolved is not None]
        if published is None or not outcomes:
            return
        rate = sum(outcomes) / len(outcomes)
        if abs(rate - published) >= _ROUNDING:
            counted = f"{sum(outcomes):,} of {len(outcomes):,} ({percent(rate)})"
            text = f"{name} gives {percent(published)} as its total, but its trials give {counted}."
            self.warn(WarningCode.RESULTS_DISAGREE, f"{text} We use the trials.")

    def finish(self) -> None:
        """Add the warnings that must wait until files have been joined."""
        self.check_rate(self.label, self.published_rate, self.trials)
