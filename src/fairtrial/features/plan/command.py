"""The `plan` command."""

import math
from typing import Annotated

import typer

from fairtrial.commandline import options
from fairtrial.errors import FairtrialError

SMALLEST_GAP = 0.001


def plan(
    arms: options.Arms = None,
    budget: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1e9,
            metavar="USD",
            help="Find the best numbers of tasks and trials for this budget.",
        ),
    ] = None,
    gap: Annotated[
        str,
        typer.Option(
            metavar="10%", help="Count the tasks needed to detect this gap. [default: 10%]"
        ),
    ] = "10%",
    trials: options.Trials = None,
    tasks: options.TaskGlobs = None,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what a run would cost, and the smallest gap it can detect.

    \b
    Examples:
      fairtrial plan
      fairtrial plan --budget 300
      fairtrial plan --gap 5% --trials 2
    """
    from fairtrial.features.plan.plan import make_planner
    from fairtrial.features.plan.view import plan_blocks
    from fairtrial.units import parse_gap

    if budget is not None and math.isnan(budget):
        raise FairtrialError("the budget is not a number", "Give dollars, such as `--budget 50`.")
    target_gap = options.parse_option("--gap", parse_gap, gap) or 0
    if target_gap < SMALLEST_GAP:
        raise FairtrialError("--gap is too small for any suite", "Write it like 5%.")
    project = options.current_project()
    with options.terminal_progress() as progress:
        planner, task_count = make_planner(project, arms or (), tasks or (), jobs, progress)
    result = planner.plan(task_count, trials or project.settings.trials, target_gap, budget)
    blocks = plan_blocks(result, arms or (), tasks or (), trials, jobs)
    options.show_result(result, blocks, as_json)
