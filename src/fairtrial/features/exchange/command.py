import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    FAILURE,
    FINDING,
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
    harbor_job = "harbor-job"
    inspect = "inspect"
    predictions = "predictions"
    csv = "csv"
    jsonl = "jsonl"
    bundle = "bundle"
    harbor_tasks = "harbor-tasks"
    swebench_instances = "swebench-instances"


_FIRST = {
    Format.bundle: ", in an empty folder",
    Format.predictions: ", after `fairtrial export swebench-instances`",
}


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
    from fairtrial.output.blocks import Paragraph, Verbatim, warnings
    from fairtrial.output.format import plural

    with terminal_progress() as shown:
        done = export(current_project(), kind.value, sources or [], output, tasks or [], shown)
    if as_json:
        return show_json(done)
    trials = "" if done.trials is None else f"{plural(done.trials, 'trial')} of "
    return show(
        [
            Paragraph(f"Wrote {trials}{plural(done.tasks, 'task')} to {done.path}", "strong"),
            *([Verbatim(f"SHA-256 {done.sha256}")] if done.sha256 else []),
            *warnings(done.warnings),
            Verbatim(f"Next{_FIRST.get(kind, '')}: {done.next}"),
        ]
    )


def replay(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE")],
    verify_only: Annotated[
        bool, typer.Option("--verify-only", help="Check the hashes; run and leave nothing.")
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
    from fairtrial.features.exchange import replay_view
    from fairtrial.features.exchange.replay import replay, verify
    from fairtrial.output.blocks import without_control_characters
    from fairtrial.store.bundle import BundleAltered

    try:
        if verify_only:
            done = verify(bundle)
        else:
            with terminal_progress() as shown:
                done = replay(
                    current_project(),
                    bundle,
                    sandbox=sandbox,
                    jobs=jobs,
                    allow_mounts=allow_mounts,
                    progress=shown,
                )
    except BundleAltered as error:
        print(without_control_characters(f"Error: {error}"), file=sys.stderr)
        if as_json:
            show_json({"verified": False, "cause": error.cause})
        raise typer.Exit(FINDING) from None
    if as_json:
        show_json({"verified": True, **vars(done)})
    else:
        show(replay_view.replay(done, bundle))
    if done.differences:
        raise typer.Exit(FINDING)
    raise typer.Exit(FAILURE if done.ungraded else 0)
