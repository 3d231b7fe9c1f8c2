"""The `export` and `replay` commands."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    EXIT_FAILURE,
    EXIT_FINDING,
    AsJson,
    Jobs,
    SandboxOption,
    Sources,
    TaskGlobs,
    current_project,
    show,
    show_json,
    terminal_progress,
)


class Format(StrEnum):
    """The formats that `export` writes."""

    harbor_job = "harbor-job"
    inspect = "inspect"
    predictions = "predictions"
    csv = "csv"
    jsonl = "jsonl"
    bundle = "bundle"
    harbor_tasks = "harbor-tasks"
    swebench_instances = "swebench-instances"


def export(
    kind: Annotated[Format, typer.Argument(metavar="FORMAT", case_sensitive=False)],
    sources: Sources = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="A file or folder to create."),
    ] = None,
    tasks: TaskGlobs = None,
    as_json: AsJson = False,
) -> None:
    """Write a run or the suite in another tool's format.

    \b
    Examples:
      fairtrial export csv
      fairtrial export inspect 3 -o logs
      fairtrial export bundle

    \b
    Formats:
      harbor-job          a run, for `harbor view`
      inspect             a run, as an Inspect log for each arm
      predictions         a run's patches, for SWE-bench
      csv, jsonl          any sources, with a row for each trial
      bundle              a run with its source code, for `fairtrial replay`
      harbor-tasks        the suite, for `harbor run`
      swebench-instances  the suite, for SWE-bench
    """
    from fairtrial.features.exchange.export import export
    from fairtrial.features.exchange.view import export_blocks

    with terminal_progress() as progress:
        result = export(current_project(), kind.value, sources or [], output, tasks or [], progress)
    if as_json:
        show_json(result)
    else:
        show(export_blocks(result))


def replay(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE")],
    verify_only: Annotated[
        bool, typer.Option("--verify-only", help="Only check the hashes. Run and unpack nothing.")
    ] = False,
    allow_mounts: Annotated[
        bool, typer.Option("--allow-mounts", help="Let its tasks read the folders that they name.")
    ] = False,
    jobs: Jobs = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Verify a bundle, unpack it here, and grade its patches again.

    \b
    Examples, in an empty folder:
      fairtrial replay ../click-run-3.zip
      fairtrial replay ../click-run-3.zip --verify-only

    No agent runs. The bundle's builds and tests do, so replay only one whose source you trust.
    Exits with 1 if a hash or a grade differs.
    """
    from fairtrial.features.exchange.replay import replay, verify
    from fairtrial.features.exchange.view import replay_blocks
    from fairtrial.output.blocks import escape_controls
    from fairtrial.output.json import json_fields
    from fairtrial.store.bundle import BundleAltered

    try:
        if verify_only:
            result = verify(bundle)
        else:
            with terminal_progress() as progress:
                result = replay(current_project(), bundle, sandbox, jobs, allow_mounts, progress)
    except BundleAltered as error:
        print(escape_controls(f"Error: {error}"), file=sys.stderr)
        if as_json:
            show_json({"verified": False, "cause": error.cause})
        raise typer.Exit(EXIT_FINDING) from None
    if as_json:
        show_json({"verified": True, **json_fields(result)})
    else:
        show(replay_blocks(result, bundle))
    if result.differences:
        raise typer.Exit(EXIT_FINDING)
    raise typer.Exit(EXIT_FAILURE if result.ungraded else 0)
