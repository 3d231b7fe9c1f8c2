"""The `pull-request` command."""

import math
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline import options
from fairtrial.errors import FairtrialError


def pull_request(
    budget: Annotated[float, typer.Option(min=0, metavar="USD", help="The most to spend.")],
    arm: Annotated[
        str | None, typer.Argument(metavar="[ARM]", help="The arm to use. [default: the first]")
    ] = None,
    trials: options.Trials = None,
    sample: options.Sample = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the decision memo.")
    ] = None,
) -> None:
    """In CI, test a pull request's change of instructions.

    \b
    Example:
      fairtrial pull-request --budget 50 --markdown memo.md

    It does what `run --against` and `gate` do, leaves a comment, and spends without asking.
    It exits with 1 only if the change fails the gate.
    """
    from fairtrial.features.gate import view
    from fairtrial.features.pull_request.ci_job import current_pull_request
    from fairtrial.features.pull_request.pull_request import judge_pull_request
    from fairtrial.features.run.run import RunOptions
    from fairtrial.output.blocks import Paragraph
    from fairtrial.output.markdown import render

    if not math.isfinite(budget):
        raise FairtrialError("a run that nobody watches needs a cap", "Give `--budget` in dollars.")
    request = current_pull_request()
    run_options = RunOptions(
        arms=[arm] if arm else (), trials=trials, sample=sample, cap_usd=budget
    )
    with options.terminal_progress() as progress:
        judged = judge_pull_request(
            options.current_project(),
            request,
            run_options,
            progress,
            options.run_confirmation(yes=True),
        )
    if judged is None:
        return options.show([Paragraph("This pull request does not change the agents' set-up.")])
    decision, source = judged
    if markdown:
        options.write_output_file(markdown, render(view.memo(decision, source)))
    options.show(view.decision_blocks(decision))
    raise typer.Exit(options.EXIT_FINDING if decision.outcome == "fail" else 0)
