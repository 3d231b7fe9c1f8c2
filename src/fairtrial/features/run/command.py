"""The `run` command."""

from enum import StrEnum
from typing import Annotated

import typer

from fairtrial.commandline import options
from fairtrial.errors import FairtrialError


class EngineKind(StrEnum):
    """The values of `--engine`."""

    local = "local"
    dask = "dask"


def run(
    arms: options.Arms = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="REV",
            help="Compare one arm's instructions at this revision with those in the working tree.",
        ),
    ] = None,
    ablate: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Run one arm without each section of this Markdown file in turn."
        ),
    ] = None,
    trials: options.Trials = None,
    tasks: options.TaskGlobs = None,
    size: options.Sizes = None,
    real_failures: Annotated[
        bool,
        typer.Option(
            "--real-failures", help="Only tasks from conversations in which an agent was corrected."
        ),
    ] = False,
    sample: options.Sample = None,
    budget: options.Budget = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The random seed for the order of trials."),
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Pause after N rounds; a round is one trial per arm and task."
        ),
    ] = None,
    round_every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start rounds this far apart, such as 6h.")
    ] = None,
    flagged: Annotated[
        bool, typer.Option("--include-flagged", help="Also run tasks whose prompts seem unfair.")
    ] = False,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="Run only the held-out tasks; each use is counted.")
    ] = False,
    new: options.New = False,
    engine: Annotated[
        EngineKind | None,
        typer.Option(metavar="KIND", help="local, or dask, which `--scheduler` implies."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The Dask scheduler.")
    ] = None,
    jobs: options.Jobs = None,
    sandbox: options.SandboxOption = None,
    yes: options.Yes = False,
    as_json: options.AsJson = False,
) -> None:
    """Run arms on the suite, or resume the unfinished run.

    \b
    Examples:
      fairtrial run
      fairtrial run current candidate --trials 5 --budget 300
      fairtrial run --against main                # tests a change to AGENTS.md
      fairtrial run reference noop --trials 1     # free: checks the suite
    """
    from fairtrial.features.run.run import RunOptions, outcome_blocks, outcome_json, run
    from fairtrial.units import parse_duration

    if engine == EngineKind.dask and not scheduler:
        fix = "Pass `--scheduler tls://HOST:8786`."
        raise FairtrialError("`--engine dask` needs a scheduler", fix)
    if engine == EngineKind.local and scheduler:
        raise FairtrialError("`--engine local` uses no scheduler", "Drop one of the two options.")
    run_options = RunOptions(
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
        round_every=options.parse_option("--round-every", parse_duration, round_every),
        flagged=flagged,
        held_out=held_out,
        sizes=size or (),
        real_failures=real_failures,
        scheduler=scheduler,
        against=against,
        ablate=ablate,
    )
    project = options.current_project()
    confirm = options.run_confirmation(yes)
    with options.terminal_progress() as progress:
        outcome = run(project, run_options, progress, confirm)
    if as_json:
        options.show_json(outcome_json(outcome))
    elif not outcome.failure:
        options.show(outcome_blocks(outcome, project.runs))
    if outcome.failure:
        raise outcome.failure
