"""The `export` and `replay` commands."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline import options
from fairtrial.commandline.options import AsJson, Jobs, SandboxOption, Sources, TaskGlobs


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
    from fairtrial.features.exchange.export import export, export_blocks

    with options.terminal_progress() as progress:
        project = options.current_project()
        result = export(project, kind.value, sources or [], output, tasks or [], progress)
    return options.show_json(result) if as_json else options.show(export_blocks(result))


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
    from fairtrial.features.exchange.replay import replay, replay_blocks, verify
    from fairtrial.output.blocks import escape_controls
    from fairtrial.output.json import json_fields
    from fairtrial.store.bundle import BundleAltered

    try:
        if verify_only:
            result = verify(bundle)
        else:
            with options.terminal_progress() as progress:
                project = options.current_project()
                result = replay(project, bundle, sandbox, jobs, allow_mounts, progress)
    except BundleAltered as error:
        print(escape_controls(f"Error: {error}"), file=sys.stderr)
        if as_json:
            options.show_json({"verified": False, "cause": error.cause})
        raise typer.Exit(options.EXIT_FINDING) from None
    if as_json:
        options.show_json({"verified": True, **json_fields(result)})
    else:
        options.show(replay_blocks(result, bundle))
    if result.differences:
        raise typer.Exit(options.EXIT_FINDING)
    raise typer.Exit(options.EXIT_FAILURE if result.ungraded else 0)
