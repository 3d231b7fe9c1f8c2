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
    from fairtrial.features.calibrate import view
    from fairtrial.features.calibrate.calibrate import calibrate
    from fairtrial.output.blocks import next_step
    from fairtrial.running.execute import RunOptions

    options = RunOptions(
        arms=[arm] if arm else (),
        trials=trials,
        tasks=tasks or (),
        jobs=jobs,
        new=new,
        sandbox=sandbox,
        cap_usd=budget,
        sample=sample,
    )
    with terminal_progress() as shown:
        done = calibrate(
            current_project(), options, sweep.value, shown, lambda intent: confirm_run(intent, yes)
        )
    if as_json:
        return show_json(view.calibration_json(done))
    if done.is_new:
        then = "put it in fairtrial.yaml, then `fairtrial run`"
    else:
        then = "`fairtrial run`, or calibrate with more tasks and `--trials` for a firmer answer"
    return show([*view.calibration(done), next_step(then)])
