"""What a reader is given, and what it gives back."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from fairtrial.errors import FairtrialError
from fairtrial.features.results.source import ArmInfo, TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict
from fairtrial.files.text import decode, is_zip, read_bytes, unfenced
from fairtrial.records.attempt import Stop
from fairtrial.records.grade import Grade
from fairtrial.records.manifest import InterimAnalysis
from fairtrial.units import MIB

MAX_BYTES = 256 * MIB


class InputFile:
    """A file in or at `root`, the path that the user named. Its content is read when needed."""

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.path, self.root = path, root or path

    @cached_property
    def head(self) -> bytes:
        if not self.path.is_file():
            return b""  # A pipe can be read only once.
        with open(self.path, "rb") as stream:
            return stream.read(512)

    @cached_property
    def text(self) -> str:
        return decode(read_bytes(self.path, MAX_BYTES), self.path)

    @cached_property
    def json(self) -> Any:
        """Its JSON, the first value of JSON Lines, or None for a file of another kind."""
        text = "" if is_zip(self.head) else unfenced(self.text).lstrip()
        return parsed(text, self.path) if text.startswith(("{", "[")) else None

    @property
    def object(self) -> Json:
        return get_dict(self.json)

    @property
    def first(self) -> Json:
        """The first row of a list, or of JSON Lines."""
        return get_dict(self.json[0] if isinstance(self.json, list) and self.json else self.json)

    def error(self, cause: str, fix: str = "Check that the file is whole.") -> FairtrialError:
        return FairtrialError(cause, fix, self.path)


def parsed(text: str, path: Path) -> Any:
    try:
        return json.JSONDecoder().raw_decode(text)[0]
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(text.rstrip()) - 8 or error.msg.startswith("Unterminated")
        cause = "is cut off" if is_cut else f"not valid JSON ({error.msg})"
        raise FairtrialError(cause, "Copy or download it again.", path, error.lineno) from None
    except (RecursionError, ValueError):
        cause = "nests deeper than about 1,000 levels, or holds an enormous number"
        raise FairtrialError(cause, "Check that it is the right file.", path) from None


@dataclass(frozen=True)
class ImportedArm:
    """Results are one arm if all of this agrees. `origin` tells apart those that say too little."""

    info: ArmInfo
    origin: Path | None = None

    @cached_property
    def key(self) -> object:
        return self.info.name, frozenset(self.info.conditions.items()), self.origin


@dataclass
class ImportedTrial:
    """A trial as another tool recorded it. `resolved` is None if it was never graded.

    Results that share an `id` are one trial. Task names hold only within their `dataset`. One that
    `is_absent` stands for a task that was due and got no verdict.
    """

    system: ImportedArm
    task: str
    resolved: bool | None
    id: str | None = None
    dataset: str | None = None
    about: TaskInfo = field(default_factory=TaskInfo)
    stop: Stop | None = None
    grade: Grade | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    work: Callable[[], TrialArtifacts] | None = None
    is_absent: bool = False
    early_stop: InterimAnalysis | None = None


@dataclass
class ImportedFile:
    """What one file, or the folder that it heads, holds.

    - `root`: the path that the user named.
    - `home`: trial files under this folder describe these results.
    - `covers`: nothing else under this folder needs reading.
    - `planned`: how many results there should be, and a clause that says so.
    - `published`: the rate that its publisher gives.
    - `is_part`: it is one trial's file, and adds to the run that it belongs to.
    - `parts`: the ids of trajectories that belong to this one.
    - `tasks`: a list of tasks, with no results.
    - `is_open`: it leaves out the unresolved among its `size` tasks.
    """

    path: Path
    results: list[ImportedTrial] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    home: Path | None = None
    covers: Path | None = None
    planned: tuple[int, str] | None = None
    published: float | None = None
    unfinished: bool = False
    is_part: bool = False
    parts: Sequence[str] = ()
    tasks: Sequence[str] = ()
    is_open: bool = False
    size: int | None = None
    system: ImportedArm | None = None
    root: Path | None = None


class Reader(Protocol):
    """A module that knows one format by its content."""

    def claims(self, file: InputFile) -> bool: ...

    def read(self, file: InputFile) -> list[ImportedFile]: ...
