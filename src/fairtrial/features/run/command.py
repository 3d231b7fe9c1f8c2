"""The `run` command."""

from enum import StrEnum
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    Arms,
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
    parse_option,
    show,
    show_json,
    terminal_progress,
)
from fairtrial.errors import FairtrialError


class EngineKind(StrEnum):
    """The values of `--engine`."""

    local = "local"
    dask = "dask"


def run(
    arms: Arms = None,
    trials: Trials = None,
    tasks: TaskGlobs = None,
    sample: Sample = None,
    budget: Budget = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Fix the order of trials.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Pause after this many rounds.")
    ] = None,
    round_every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start rounds this far apart, such as 6h.")
    ] = None,
    flagged: Annotated[
        bool, typer.Option("--include-flagged", help="Also tasks whose prompts seem unfair.")
    ] = False,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="Only the held-out tasks; each use is counted.")
    ] = False,
    new: New = False,
    engine: Annotated[
        EngineKind | None,
        typer.Option(metavar="KIND", help="local, or dask, which `--scheduler` implies."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The Dask scheduler.")
    ] = None,
    jobs: Jobs = None,
    sandbox: SandboxOption = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Run arms on the suite, or resume the unfinished run.

    \b
    Examples:
      fairtrial run
      fairtrial run current candidate --trials 5 --budget 300
      fairtrial run reference noop --trials 1     # free: checks the suite
    """
    from fairtrial.features.run import view
    from fairtrial.features.run.run import RunOptions, run
    from fairtrial.units import parse_duration

    if engine == EngineKind.dask and not scheduler:
        raise FairtrialError(
            "`--engine dask` needs a scheduler", "Pass `--scheduler tls://HOST:8786`."
        )
    if engine == EngineKind.local and scheduler:
        raise FairtrialError("`--engine local` uses no scheduler", "Drop one of the two options.")
    options = RunOptions(
        arms=arms or (),
        trials=trials,
        tasks=tasks or (),
        jobs=jobs,
        new=new,
        seed=seed,
        sandbox=sandbox,
        cap_usd=budget,
        sample=sample,
        rounds=rounds,
        round_every=parse_option("--round-every", parse_duration, round_every),
        flagged=flagged,
        held_out=held_out,
        scheduler=scheduler,
    )
    project = current_project()
    with terminal_progress() as progress:
        outcome = run(project, options, progress, lambda preview: confirm_run(preview, yes))
    if as_json:
        show_json(view.outcome_json(outcome))
    elif not outcome.failure:
        show(view.outcome_blocks(outcome, project.runs))
    if outcome.failure:
        raise outcome.failure
