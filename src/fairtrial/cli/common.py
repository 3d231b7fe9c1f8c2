"""Options and output that commands share."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

if TYPE_CHECKING:
    from fairtrial.records.progress import Progress
    from fairtrial.report.blocks import Block
    from fairtrial.workflows.project import Project

FINDING, FAILURE, INCONCLUSIVE, INTERRUPTED = 1, 2, 3, 130


class SandboxKind(StrEnum):
    auto = "auto"
    bubblewrap = "bubblewrap"
    container = "container"
    docker = "docker"
    podman = "podman"
    none = "none"


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Spend without asking.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="How many at once. [default: what fits]"),
]
SandboxOption = Annotated[
    SandboxKind | None,
    typer.Option("--sandbox", case_sensitive=False, help="`none` gives no isolation at all."),
]
TaskGlobs = Annotated[
    list[str] | None, typer.Option("--tasks", metavar="GLOB", help="Only these tasks.")
]
Arms = Annotated[list[str] | None, typer.Argument(metavar="[ARM]...", help="[default: all]")]
Trials = Annotated[
    int | None, typer.Option(min=1, max=100_000, metavar="N", help="Goes of each arm at each task.")
]
RunName = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's number or folder. [default: latest]")
]
Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SOURCE]...", help="Runs or result files. [default: the latest run]"),
]


def typed(flag: str, parse: Callable[[object], object], text: str | None) -> float | None:
    """An option's value, read as the config file would read it."""
    from fairtrial.errors import FairtrialError

    try:
        return None if text is None else cast(float, parse(text))
    except ValueError as error:
        cause, _, fix = str(error).partition(". ")
        raise FairtrialError(f"{flag}: {cause}", fix) from None


def save(path: Path, content: str | bytes) -> None:
    from fairtrial.config.text import write_atomically

    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        write_atomically(path, content)


def here() -> Project:
    from fairtrial.workflows.project import Project

    return Project()


def show(blocks: Iterable[Block], *, aside: bool = False) -> None:
    from fairtrial.report.terminal import draw

    draw(blocks, sys.stderr if aside else sys.stdout)


def show_json(document: Any) -> None:
    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)

    fields = document if isinstance(document, dict) else plain(document)
    print(json.dumps({"schema": 1, **fields}, default=plain, indent=1, allow_nan=False))


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    from fairtrial.report.progress import TerminalProgress

    with contextlib.closing(TerminalProgress()) as shown:
        yield shown


def agree_to_spend(yes: bool) -> None:
    from fairtrial.errors import FairtrialError

    if yes:
        return
    print("This calls paid models. Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise FairtrialError(
            "nothing was started, as it was not confirmed", "Answer y, or pass `--yes`."
        )
