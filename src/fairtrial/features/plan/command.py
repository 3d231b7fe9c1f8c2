from typing import Annotated

import typer

from fairtrial.commandline.options import (
    Arms,
    AsJson,
    Jobs,
    TaskGlobs,
    Trials,
    current_project,
    parse_option,
    show,
    show_json,
    terminal_progress,
)


def plan(
    arms: Arms = None,
    budget: Annotated[
        float | None,
        typer.Option(min=0, max=1e9, metavar="USD", help="Find the best design for this sum."),
    ] = None,
    gap: Annotated[
        str, typer.Option(metavar="10%", help="Count the tasks that this gap needs. [default: 10%]")
    ] = "10%",
    trials: Trials = None,
    tasks: TaskGlobs = None,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Say what a run would cost, and the smallest gap it can detect.

    \b
    Examples:
      fairtrial plan
      fairtrial plan --budget 300
      fairtrial plan --gap 5% --trials 2
    """
    from fairtrial.errors import FairtrialError
    from fairtrial.features.plan import view
    from fairtrial.features.plan.plan import plan
    from fairtrial.records.gate_criteria import parse_gap

    if (wanted := parse_option("--gap", parse_gap, gap) or 0) < 0.001:
        raise FairtrialError("--gap is too small for any suite", "Write it like 5%.")
    with terminal_progress() as shown:
        found = plan(
            current_project(),
            arms or (),
            trials=trials,
            tasks=tasks or (),
            gap=wanted,
            budget=budget,
            jobs=jobs,
            progress=shown,
        )
    return show_json(found) if as_json else show(view.plan(found, arms or ()))
