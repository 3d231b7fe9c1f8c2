"""Choose a run's arms, tasks and design from the config, and have the engine carry it out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairtrial.features.results.arm_warnings import arm_warnings
from fairtrial.features.run.design import category_weights, design_run, empty_results_table
from fairtrial.features.run.rounds import RoundController
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.manifest import RunSelection
from fairtrial.records.task import Task
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.execute import RunOutcome, execute_run
from fairtrial.running.preview import RunPreview
from fairtrial.running.progress import RunProgress
from fairtrial.running.request import RunHooks, RunRequest
from fairtrial.running.scheduler import BeforeGroup
from fairtrial.selection.choose import choose_tasks
from fairtrial.store.runs import Run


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
    scheduler: str | None = None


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
    request = _request(project, options, progress)

    def check_weights(tasks: Sequence[Task], weights: dict[str, float]) -> None:
        # Raises now, not after the spending, if a weighted category has lost all its tasks.
        if weights:
            empty_results_table(request.arms, tasks, weights)

    def controller(run: Run, state: RunProgress) -> BeforeGroup:
        return RoundController(run, state, progress, options.round_every, options.rounds).before

    hooks = RunHooks(
        confirm=confirm, check_tasks=check_weights, arm_warnings=arm_warnings, controller=controller
    )
    return execute_run(project, request, progress, hooks)


def _request(project: Project, options: RunOptions, progress: Progress) -> RunRequest:
    config = project.config
    selection = _selection(project, options)
    arms = {
        name: resolve_arm(config, name, arm, check_keys=not options.scheduler)
        for name, arm in choose_arms(config, selection.arms).items()
    }
    tasks = choose_tasks(project, selection, progress)
    is_subset = bool(selection.tasks or selection.sample or selection.held_out)
    weights = category_weights(config, tasks, is_subset, progress)
    is_side_run = is_subset or arms.keys() != config.arms.keys()
    table = empty_results_table(arms, tasks, weights)
    return RunRequest(
        design=design_run(config, table, selection, is_side_run, progress),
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
    )
    runs = project.runs.all()
    is_unfinished = bool(runs) and not runs[-1].manifest.totals.ended
    if is_unfinished and not options.new and selection == RunSelection():
        return runs[-1].manifest.contract.choice
    return selection
