from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from fairtrial.cli.common import (
    AsJson,
    Jobs,
    SandboxOption,
    TaskGlobs,
    Yes,
    agree_to_spend,
    here,
    progress,
    show,
    show_json,
)

if TYPE_CHECKING:
    from fairtrial.workflows.run import Intent, Outcome

_HALTS = {
    "misconfigured": "Correct the key, the model's name or the provider, and run again.",
    "quota": (
        "The run is paused, and nothing is held against the agent. Run again once the quota is "
        "back."
    ),
    "outage": (
        "Run again when the fault has passed: finished trials are kept, and the rest are retried."
    ),
}


def run(
    arms: Annotated[
        list[str] | None, typer.Argument(metavar="[ARM]...", help="[default: all]")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, metavar="N", help="Goes of each arm at each task."),
    ] = None,
    tasks: TaskGlobs = None,
    budget: Annotated[
        float | None,
        typer.Option(min=0, metavar="USD", help="Stop at this sum; raise it to resume."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Fix the order of trials.")
    ] = None,
    new: Annotated[bool, typer.Option("--new", help="Start afresh instead of resuming.")] = False,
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
    from fairtrial.workflows.run import RunOptions, run

    options = RunOptions(arms or (), trials, tasks or (), jobs, new, seed, sandbox, budget)
    with progress() as shown:
        outcome = run(here(), options, shown, lambda intent: announce(intent, yes))
    conclude(outcome, as_json)


def announce(intent: Intent, yes: bool) -> None:
    from fairtrial.report import runs

    show(
        runs.intent(
            intent.manifest, intent.remaining, intent.resumes, intent.cap_usd, intent.is_paid
        ),
        aside=True,
    )
    if intent.is_paid:
        agree_to_spend(yes)


def conclude(outcome: Outcome, as_json: bool) -> None:
    from fairtrial.analysis.scorecard import score
    from fairtrial.analysis.table import Table
    from fairtrial.errors import FairtrialError
    from fairtrial.formats.run import read_run
    from fairtrial.report import scores
    from fairtrial.report.blocks import Paragraph, next_step

    manifest, halt = outcome.run.manifest, outcome.halt
    card = score(Table(read_run(outcome.run)))
    failed = halt is not None and halt.kind in _HALTS
    if as_json:
        counts = {"ran": outcome.ran, "remaining": outcome.remaining, "halt": halt}
        show_json({"run": manifest.id, **counts, **vars(card)})
    elif not failed:
        names = list(manifest.arms)
        then = (
            f"fairtrial compare --baseline {names[0]} --candidate {names[1]}"
            if names[1:]
            else "fairtrial trials"
        )
        notes = []
        if halt:
            notes, then = (
                [Paragraph(f"Stopped: {halt.message}.", "strong")],
                "raise `--budget` to resume",
            )
        elif outcome.faulted:
            then = f"`fairtrial run` retries the {outcome.faulted} trials that a fault ended"
        elif not outcome.ran:
            notes = [
                Paragraph(
                    f"Run {manifest.id} is already complete; `--new` starts another.", "strong"
                )
            ]
        show([*scores.scorecard(card), *notes, next_step(then)])
    if halt and failed:
        raise FairtrialError(f"the run stopped: {halt.message}", _HALTS[halt.kind])
