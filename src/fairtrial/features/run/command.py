from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from fairtrial.running.execute import RunOutcome


class EngineKind(StrEnum):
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
    from fairtrial.features.run.run import RunOptions, run
    from fairtrial.units import parse_duration

    if engine == EngineKind.dask and not scheduler:
        raise FairtrialError(
            "`--engine dask` needs a scheduler", "Pass `--scheduler tls://HOST:8786`."
        )
    if engine == EngineKind.local and scheduler:
        raise FairtrialError("`--engine local` uses no scheduler", "Drop one of the two options.")
    every = parse_option("--round-every", parse_duration, round_every)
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
        round_every=every,
        flagged=flagged,
        held_out=held_out,
        scheduler=scheduler,
    )
    with terminal_progress() as shown:
        outcome = run(current_project(), options, shown, lambda intent: confirm_run(intent, yes))
    _conclude(outcome, as_json)


def _conclude(outcome: RunOutcome, as_json: bool) -> None:
    from fairtrial.features.results import scorecard_view
    from fairtrial.features.results.own_runs import read_run
    from fairtrial.features.results.scorecard import score
    from fairtrial.features.results.table import ResultsTable
    from fairtrial.output.blocks import Paragraph, next_step, warnings

    manifest, halt = outcome.run.manifest, outcome.stop
    card = score(ResultsTable(read_run(outcome.run)))
    if as_json:
        counts = {"ran": outcome.ran, "remaining": outcome.remaining, "halt": halt}
        show_json({"run": manifest.id, **counts, **vars(card)})
    elif not outcome.failure:
        notes = [Paragraph(f"Stopped: {halt.message}.", "strong")] if halt else []
        if not (halt or outcome.faulted or outcome.ran):
            said = f"Run {manifest.id} is already complete; `--new` starts another."
            notes = [Paragraph(said, "strong")]
        show(
            [
                *scorecard_view.headline(card),
                *warnings(card.warnings),
                *notes,
                next_step(_next(outcome)),
            ]
        )
    if outcome.failure:
        raise outcome.failure


def _next(outcome: RunOutcome) -> str:
    import shlex

    from fairtrial.records.manifest import run_number

    manifest, halt = outcome.run.manifest, outcome.stop
    if halt and halt.kind == "budget":
        return "`fairtrial run --budget USD`, with a larger sum, resumes"
    if halt and halt.kind != "settled":
        return "`fairtrial run` goes on"
    if outcome.faulted:
        return "`fairtrial run` retries the trials that a fault ended"
    is_latest = outcome.run.root == current_project().runs.find().root
    source = [] if is_latest else [run_number(manifest.id)]
    if manifest.contract.bar:
        return shlex.join(["fairtrial", "gate", *source])
    if len(names := list(manifest.arms)) < 2:
        return shlex.join(["fairtrial", "trials", *source])
    return shlex.join(
        ["fairtrial", "compare", *source, "--baseline", names[0], "--candidate", names[1]]
    )
