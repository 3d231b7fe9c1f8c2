"""The `calibrate` command."""

from enum import StrEnum
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    Budget,
    Jobs,
    New,
    Sample,
    SandboxOption,
    TaskGlobs,
    Trials,
    Yes,
    confirm_run,
    current_project,
    show,
    show_json,
    terminal_progress,
)


class Sweep(StrEnum):
    """The choices of `--sweep`."""

    resources = "resources"
    timeout = "timeout"
    latency = "latency"


def calibrate(
    arm: Annotated[
        str | None, typer.Argument(metavar="[ARM]", help="[default: the baseline, or the first]")
    ] = None,
    sweep: Annotated[
        Sweep, typer.Option(metavar="WHAT", help="resources (the default), timeout or latency.")
    ] = Sweep.resources,
    trials: Trials = None,
    tasks: TaskGlobs = None,
    sample: Sample = None,
    budget: Budget = None,
    new: New = False,
    jobs: Jobs = None,
    sandbox: SandboxOption = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Find ceilings that remove faults without making tasks easier.

    \b
    Examples:
      fairtrial calibrate --sample 20 --trials 2
      fairtrial calibrate candidate --sweep timeout
    """
    from fairtrial.features.calibrate.calibrate import run_sweep
    from fairtrial.features.calibrate.view import calibration_blocks
    from fairtrial.records.manifest import RunSelection

    with terminal_progress() as progress:
        result = run_sweep(
            current_project(),
            arm,
            sweep.value,
            RunSelection(tasks=tuple(tasks or ()), sample=sample),
            progress,
            confirm=lambda preview: confirm_run(preview, yes),
            trials=trials,
            cap_usd=budget,
            new=new,
            jobs=jobs,
            sandbox=sandbox,
        )
    return show_json(result) if as_json else show(calibration_blocks(result, with_next_step=True))
