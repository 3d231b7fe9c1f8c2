"""Choose a run's arms, tasks and design, have the engine carry it out, and show how it ended."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairtrial.features.results import view
from fairtrial.features.results.ablation import ablation, ablation_blocks
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.results.warnings import arm_warnings
from fairtrial.features.run.design import category_weights, design_run, empty_results_table
from fairtrial.features.run.rounds import RoundController
from fairtrial.features.run.variants import arms_to_run
from fairtrial.output.blocks import Block, Paragraph, next_step
from fairtrial.output.json import json_fields
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import warning_blocks
from fairtrial.project import Project
from fairtrial.records.manifest import RunSelection, run_number
from fairtrial.records.task import Task
from fairtrial.running.arm_files import IN_HOME
from fairtrial.running.arms import resolve_arm
from fairtrial.running.execute import RunOutcome, execute_run
from fairtrial.running.preview import RunPreview
from fairtrial.running.request import RunHooks, RunRequest
from fairtrial.running.run_progress import RunProgress
from fairtrial.running.scheduler import BeforeGroup
from fairtrial.selection.checks import failed_check_warnings
from fairtrial.selection.choose import choose_tasks
from fairtrial.selection.families import shared_targets_warning
from fairtrial.selection.size import parse_sizes
from fairtrial.store.runs import Run, Runs


@dataclass(frozen=True)
class RunOptions:
    """The arguments of `fairtrial run`. What is not given comes from the config."""

    arms: Sequence[str] = ()
    trials: int | None = None
    tasks: Sequence[str] = ()
    jobs: int | None = None
    new: bool = False
    seed: int | None = None
    sandbox: str | None = None
    cap_usd: float | None = None
    sample: int | None = None
    rounds: int | None = None
    round_every: float | None = None
    flagged: bool = False
    held_out: bool = False
    sizes: Sequence[str] = ()
    real_failures: bool = False
    scheduler: str | None = None
    against: str | None = None
    ablate: str | None = None


def run(
    project: Project,
    options: RunOptions,
    progress: Progress | None = None,
    confirm: Callable[[RunPreview], None] | None = None,
) -> RunOutcome:
    """Run arms on the suite, or resume the run that was left unfinished.

    `confirm` is called before the first trial, and may raise to prevent it.
    """
    progress = progress or Progress()
    config = project.config
    selection = _selection(project, options)
    arms = {
        name: resolve_arm(config, name, arm, check_keys=not options.scheduler)
        for name, arm in arms_to_run(config, selection).items()
    }
    tasks = choose_tasks(project, selection, progress, may_resume=not options.new)
    weights = category_weights(config, tasks, selection.is_subset, progress)
    is_partial = selection.is_subset or arms.keys() != config.arms.keys()
    arm_settings = {name: each.arm for name, each in arms.items()}
    table = empty_results_table(arm_settings, tasks, weights)
    if text := shared_targets_warning(tasks):
        progress.note(f"Warning: {text}")
    for warning in failed_check_warnings(project.failed_checks, tasks):
        progress.note(f"Warning: {warning.text}")
    request = RunRequest(
        design=design_run(config, table, selection, is_partial, progress),
        arms=arms,
        tasks=tasks,
        runs=project.runs,
        weights=weights,
        seed_is_fixed=selection.seed is not None,
        new=options.new,
        cap_usd=options.cap_usd,
        jobs=options.jobs,
        sandbox=options.sandbox,
        scheduler=options.scheduler,
    )

    def check_weights(tasks: Sequence[Task], weights: dict[str, float]) -> None:
        # Raises now, not after the spending, if a weighted category has lost all its tasks.
        if weights:
            empty_results_table(arm_settings, tasks, weights)

    def controller(run: Run, state: RunProgress) -> BeforeGroup:
        return RoundController(run, state, progress, options.round_every, options.rounds).before

    hooks = RunHooks(
        confirm=confirm, check_tasks=check_weights, arm_warnings=arm_warnings, controller=controller
    )
    return execute_run(project, request, progress, hooks)


def _selection(project: Project, options: RunOptions) -> RunSelection:
    """Return what the options select. If that is nothing, an unfinished run's selection holds."""
    selection = RunSelection(
        arms=tuple(options.arms),
        tasks=tuple(options.tasks),
        sample=options.sample,
        trials=options.trials,
        seed=options.seed,
        flagged=options.flagged,
        held_out=options.held_out,
        sizes=parse_sizes(options.sizes),
        real_failures=options.real_failures,
        against=options.against,
        ablate=options.ablate and _from_root(project, options.ablate),
    )
    runs = project.runs.all()
    is_unfinished = bool(runs) and not runs[-1].manifest.totals.ended
    if is_unfinished and not options.new and selection == RunSelection():
        return runs[-1].manifest.contract.choice
    return selection


def _from_root(project: Project, path: str) -> str:
    """Return a path that was typed in some folder as it is seen from the repository's root."""
    if path.startswith(IN_HOME):
        return path
    return os.path.relpath(project.folder.resolve() / path, project.root)


def outcome_json(outcome: RunOutcome) -> dict[str, object]:
    """Return the document that `--json` prints."""
    table = ResultsTable(read_run(outcome.run))
    return {
        "run": outcome.run.manifest.id,
        "ran": outcome.ran,
        "remaining": outcome.remaining,
        "halt": outcome.stop,
        **json_fields(score(table)),
        "ablation": ablation(table),
    }


def outcome_blocks(outcome: RunOutcome, runs: Runs) -> list[Block]:
    """Return the run's headline scores, why it stopped, and the command to use next."""
    table = ResultsTable(read_run(outcome.run))
    card = score(table)
    blocks = [*view.headline_blocks(card), *ablation_blocks(ablation(table))]
    blocks += warning_blocks(card.warnings)
    if outcome.stop:
        blocks.append(Paragraph(f"Stopped: {outcome.stop.message}.", "strong"))
    elif not outcome.faulted and not outcome.ran:
        text = f"Run {outcome.run.manifest.id} is already complete; `--new` starts another."
        blocks.append(Paragraph(text, "strong"))
    return [*blocks, next_step(_advice(outcome, runs))]


def _advice(outcome: RunOutcome, runs: Runs) -> str:
    if outcome.stop and outcome.stop.kind == "budget":
        return "`fairtrial run --budget USD`, with a larger sum, resumes"
    if outcome.stop and outcome.stop.kind != "settled":
        return "`fairtrial run` goes on"
    if outcome.faulted:
        return "`fairtrial run` retries the trials that a fault ended"
    manifest = outcome.run.manifest
    is_latest = outcome.run.root == runs.find().root
    source = [] if is_latest else [run_number(manifest.id)]
    if manifest.contract.bar:
        return shlex.join(["fairtrial", "gate", *source])
    if manifest.contract.choice.ablate:
        return shlex.join(["fairtrial", "report", *source, "--html", "report.html"])
    if len(manifest.arms) < 2:
        return shlex.join(["fairtrial", "trials", *source])
    baseline, candidate, *_ = manifest.arms
    pair = ["--baseline", baseline, "--candidate", candidate]
    return shlex.join(["fairtrial", "compare", *source, *pair])
