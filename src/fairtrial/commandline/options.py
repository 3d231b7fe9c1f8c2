"""The options, printing and confirmation that commands share. It must stay quick to import."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from fairtrial.errors import FairtrialError, InvalidValue

if TYPE_CHECKING:
    from fairtrial.output.blocks import Block
    from fairtrial.output.progress import Progress
    from fairtrial.project import Project
    from fairtrial.running.preview import RunPreview

# Exit codes.
EXIT_FINDING = 1
EXIT_FAILURE = 2
EXIT_INCONCLUSIVE = 3
EXIT_INTERRUPTED = 130


class SandboxKind(StrEnum):
    """The values of `--sandbox`."""

    auto = "auto"
    bubblewrap = "bubblewrap"
    container = "container"
    docker = "docker"
    podman = "podman"
    none = "none"


def _complete_arm(incomplete: str) -> list[str]:
    try:
        return [name for name in current_project().config.arms if name.startswith(incomplete)]
    except FairtrialError:
        return []


Baseline = Annotated[
    str | None,
    typer.Option(metavar="ARM", help="The arm that you use today.", autocompletion=_complete_arm),
]
Candidate = Annotated[
    str | None,
    typer.Option(
        metavar="ARM", help="The arm that you might change to.", autocompletion=_complete_arm
    ),
]
Provider = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of the config's `providers`.")
]
Sample = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Only this many tasks, chosen at random.")
]
Budget = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="USD",
        help="Pause the run when it has cost this much. Replies that are under way can add a "
        "little. The cap stays until you give another; `inf` removes it.",
    ),
]
New = Annotated[bool, typer.Option("--new", help="Start afresh instead of resuming.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Call paid models without asking.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        min=1,
        metavar="N",
        help="How many to run at once. [default: as CPUs and memory allow]",
    ),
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
Sizes = Annotated[
    list[str] | None,
    typer.Option(
        "--size",
        metavar="SIZE",
        help="Only tasks whose fix is small (up to 15 lines), medium (up to 60) or large. "
        "Join several with commas.",
    ),
]
Arms = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[ARM]...",
        help="Arms from fairtrial.yaml. [default: all]",
        autocompletion=_complete_arm,
    ),
]
Trials = Annotated[
    int | None, typer.Option(min=1, max=100_000, metavar="N", help="Trials per arm and task.")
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
    """Return an option's value, parsed as the config file would parse it."""
    try:
        return None if text is None else cast(float, parse(text))
    except InvalidValue as error:
        raise FairtrialError(f"{flag}: {error.cause}", error.fix) from None


def current_project() -> Project:
    """Return the project that the working directory is in."""
    from fairtrial.project import Project

    return Project()


def write_output_file(path: Path, content: str | bytes) -> None:
    """Write an output file: atomically, unless it is a device or a pipe."""
    from fairtrial.files.text import write_atomically

    path.parent.mkdir(parents=True, exist_ok=True)
    if _is_stream(path):
        with contextlib.suppress(BrokenPipeError), open(path, "ab") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
    else:
        write_atomically(path, content)


def remove_output_files(paths: Iterable[Path]) -> None:
    """Remove the output files that exist. Devices and pipes are left alone."""
    for path in paths:
        if path.is_file() and not _is_stream(path):
            path.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Return whether a path is no ordinary file. /dev/stdout is none, even if it leads to one."""
    names_open_file = str(path.absolute()).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return names_open_file or (path.exists() and not path.is_file())


def show(blocks: Iterable[Block], *, to_stderr: bool = False) -> None:
    """Print blocks to standard output or, with `to_stderr`, to standard error."""
    from fairtrial.output.terminal import draw

    draw(blocks, sys.stderr if to_stderr else sys.stdout)


def show_json(result: object) -> None:
    """Print a result as a JSON document."""
    from fairtrial.output.json import to_document

    print(json.dumps(to_document(result), indent=1))


def show_result(result: object, blocks: Iterable[Block], as_json: bool) -> None:
    """Print a result as JSON if that was asked for, or else print its blocks."""
    return show_json(result) if as_json else show(blocks)


def terminal_progress() -> contextlib.AbstractContextManager[Progress]:
    """Return a progress display for the length of a `with` block."""
    from fairtrial.output.terminal_progress import TerminalProgress

    return contextlib.closing(TerminalProgress())


def confirm_spending(yes: bool) -> None:
    """Ask before paid models are called, and raise unless the user agrees."""
    if yes:
        return
    print("This calls paid models. Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        fix = "Answer y, or pass `--yes`."
        raise FairtrialError("nothing was started, as it was not confirmed", fix)


def run_confirmation(yes: bool) -> Callable[[RunPreview], None]:
    """Return a function that shows what a run will do, and asks first if it costs money."""
    from fairtrial.running.preview import preview_blocks

    def confirm(preview: RunPreview) -> None:
        show(preview_blocks(preview), to_stderr=True)
        if preview.is_paid:
            confirm_spending(yes)

    return confirm
