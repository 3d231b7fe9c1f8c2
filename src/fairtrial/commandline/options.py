"""Options and output that commands share."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

if TYPE_CHECKING:
    from fairtrial.output.blocks import Block
    from fairtrial.output.progress import Progress
    from fairtrial.project import Project
    from fairtrial.records.manifest import RunPreview

FINDING, FAILURE, INCONCLUSIVE, INTERRUPTED = 1, 2, 3, 130


class SandboxKind(StrEnum):
    auto = "auto"
    bubblewrap = "bubblewrap"
    container = "container"
    docker = "docker"
    podman = "podman"
    none = "none"


def _arm_names(incomplete: str) -> list[str]:
    from fairtrial.errors import FairtrialError

    try:
        return [name for name in current_project().config.arms if name.startswith(incomplete)]
    except FairtrialError:
        return []


Baseline = Annotated[
    str | None, typer.Option(metavar="ARM", help="What you use today.", autocompletion=_arm_names)
]
Candidate = Annotated[
    str | None,
    typer.Option(metavar="ARM", help="What you might change to.", autocompletion=_arm_names),
]
Provider = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of the config's `providers`.")
]
Sample = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Only this many tasks, drawn by the seed.")
]
Budget = Annotated[
    float | None, typer.Option(min=0, metavar="USD", help="Stop at this sum; raise it to resume.")
]
New = Annotated[bool, typer.Option("--new", help="Start afresh instead of resuming.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Spend without asking.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="How many at once. [default: what fits]"),
]
SandboxOption = Annotated[
    SandboxKind | None,
    typer.Option(
        "--sandbox",
        case_sensitive=False,
        metavar="KIND",
        help="auto, bubblewrap, container, docker, podman, or none for no isolation at all.",
    ),
]
TaskGlobs = Annotated[
    list[str] | None, typer.Option("--tasks", metavar="GLOB", help="Only these tasks.")
]
Arms = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ARM]...", help="[default: all]", autocompletion=_arm_names),
]
Trials = Annotated[
    int | None, typer.Option(min=1, max=100_000, metavar="N", help="Goes of each arm at each task.")
]
RunName = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's number or folder. [default: latest]")
]
Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SOURCE]...",
        help="Runs, or results as files or folders; NAME=PATH names an arm. "
        "[default: the latest run]",
    ),
]


def parse_option(flag: str, parse: Callable[[object], object], text: str | None) -> float | None:
    """An option's value, read as the config file would read it."""
    from fairtrial.errors import FairtrialError

    try:
        return None if text is None else cast(float, parse(text))
    except ValueError as error:
        cause, _, fix = str(error).partition(". ")
        raise FairtrialError(f"{flag}: {cause}", fix) from None


def save(path: Path, content: str | bytes) -> None:
    from fairtrial.files.text import write_atomically

    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        write_atomically(path, content)


def current_project() -> Project:
    from fairtrial.project import Project

    return Project()


def show(blocks: Iterable[Block], *, aside: bool = False) -> None:
    from fairtrial.output.terminal import draw

    draw(blocks, sys.stderr if aside else sys.stdout)


def show_json(document: object) -> None:
    from fairtrial.output.json import to_document

    print(json.dumps(to_document(document), indent=1))


@contextlib.contextmanager
def terminal_progress() -> Iterator[Progress]:
    from fairtrial.output.terminal_progress import TerminalProgress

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


def confirm_run(intent: RunPreview, yes: bool) -> None:
    from fairtrial.running import preview

    show(preview.preview_blocks(intent), aside=True)
    if intent.is_paid:
        agree_to_spend(yes)
