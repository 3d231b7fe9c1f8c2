"""The `calibrate` command."""

from enum import StrEnum
from typing import Annotated

import typer

from fairtrial.commandline import options


class Sweep(StrEnum):
    """The choices of `--sweep`."""

    resources = "resources"
    timeout = "timeout"
    latency = "latency"


def calibrate(
    arm: Annotated[
        str | None,
        typer.Argument(
            metavar="[ARM]", help="The arm to run. [default: the baseline, or the first]"
        ),
    ] = None,
    sweep: Annotated[
        Sweep,
        typer.Option(
            metavar="WHAT", help="What to vary: resources, timeout or latency. [default: resources]"
        ),
    ] = Sweep.resources,
    trials: options.Trials = None,
    tasks: options.TaskGlobs = None,
    sample: options.Sample = None,
    budget: options.Budget = None,
    new: options.New = False,
    jobs: options.Jobs = None,
    sandbox: options.SandboxOption = None,
    yes: options.Yes = False,
    as_json: options.AsJson = False,
) -> None:
    """Measure how CPU, memory and time limits affect results.

    \b
    Examples:
      fairtrial calibrate --sample 20 --trials 2
      fairtrial calibrate candidate --sweep timeout

    It runs one arm at several limits, to find those that prevent infrastructure faults without
    making tasks easier.
    """
    from fairtrial.features.calibrate.calibrate import run_sweep
    from fairtrial.features.calibrate.result import calibration_blocks
    from fairtrial.features.run.run import RunOptions

    run_options = RunOptions(
        arms=[arm] if arm else [],
        trials=trials,
        tasks=tasks or (),
        sample=sample,
        cap_usd=budget,
        new=new,
        jobs=jobs,
        sandbox=sandbox,
    )
    confirm = options.run_confirmation(yes)
    with options.terminal_progress() as progress:
        result = run_sweep(options.current_project(), sweep.value, run_options, progress, confirm)
    options.show_result(result, calibration_blocks(result, with_next_step=True), as_json)
