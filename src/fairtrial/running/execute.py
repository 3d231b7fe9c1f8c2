"""Run arms on the suite, or resume the run that was left unfinished."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairtrial.errors import FairtrialError
from fairtrial.features.run.design import category_weights, design_run, empty_results_table
from fairtrial.features.run.rounds import RoundController
from fairtrial.gateway.clouds import open_upstream
from fairtrial.output.format import format_list
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.base import now
from fairtrial.records.manifest import Manifest, RunDesign, RunPreview, RunSelection
from fairtrial.records.task import Task
from fairtrial.running import order
from fairtrial.running.arms import choose_arms, require_prices, resolve_arm
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, prove_tasks, trial_settings
from fairtrial.running.machine import describe_machine
from fairtrial.running.manifests import new_manifest, remaining, resumable, with_endpoints
from fairtrial.running.open_engine import open_engine
from fairtrial.running.progress import RunProgress
from fairtrial.running.scheduler import BACK_OFF, RunStop, Scheduler, Workload
from fairtrial.running.spec import ResolvedArm, TrialSettings
from fairtrial.selection.choose import choose_tasks
from fairtrial.store.runs import Run, Runs

_HALTS = {
    "misconfigured": "Correct the key, the model's name or the provider, and run again.",
    "broken": "Correct the arm, and run again with `--new`. A program outside /usr needs `mounts`.",
    "quota": (
        "The run is paused, and nothing is held against the agent. Run again once the quota is "
        "back."
    ),
    "outage": (
        "Run again when the fault has passed: finished trials are kept, and the rest are retried."
    ),
}


@dataclass(frozen=True)
class RunOptions:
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
    back_off: float = BACK_OFF


@dataclass(frozen=True)
class RunOutcome:
    run: Run
    ran: int
    remaining: int
    faulted: int
    halt: RunStop | None = None

    @property
    def failure(self) -> FairtrialError | None:
        """A halt that the user did not ask for."""
        if not self.halt or self.halt.kind not in _HALTS:
            return None
        return FairtrialError(f"the run stopped: {self.halt.message}", _HALTS[self.halt.kind])


@dataclass(frozen=True)
class RunSpec:
    """A run, fully described, and where it is to be kept."""

    contract: RunDesign
    contenders: dict[str, ResolvedArm]
    tasks: Sequence[Task]
    weights: dict[str, float]
    runs: Runs
    earlier_trials: int = 0


def run(
    project: Project,
    options: RunOptions,
    progress: Progress | None = None,
    confirm: Callable[[RunPreview], None] = lambda _: None,
) -> RunOutcome:
    """`confirm` is called before the first trial, and may raise to prevent it."""
    progress, config = progress or Progress(), project.config
    choice = RunSelection(
        arms=tuple(options.arms),
        tasks=tuple(options.tasks),
        sample=options.sample,
        trials=options.trials,
        seed=options.seed,
        flagged=options.flagged,
        held_out=options.held_out,
    )
    latest = next(iter(project.runs.all()[-1:]), None)
    if choice == RunSelection() and not options.new and latest and not latest.manifest.totals.ended:
        choice = latest.manifest.contract.choice
        options = dataclasses.replace(options, **dict(choice))
    arms = choose_arms(config, options.arms)
    contenders = {
        name: resolve_arm(config, name, arm, check_keys=not options.scheduler)
        for name, arm in arms.items()
    }
    tasks = choose_tasks(project, choice, progress)
    is_subset = bool(options.tasks or options.sample or options.held_out)
    weights = category_weights(config, tasks, is_subset, progress)
    is_side_run = is_subset or arms.keys() != config.arms.keys()
    contract = design_run(
        config,
        empty_results_table(arms, tasks, weights),
        options.trials,
        options.seed,
        is_side_run,
        progress,
    )
    contract = contract.replace(choice=choice)
    return execute_run(
        project,
        RunSpec(contract, contenders, tasks, weights, project.runs),
        options,
        progress,
        confirm,
    )


def execute_run(
    project: Project,
    wanted: RunSpec,
    options: RunOptions,
    progress: Progress,
    confirm: Callable[[RunPreview], None],
) -> RunOutcome:
    settings, contenders, tasks = project.settings, wanted.contenders, wanted.tasks
    cap = settings.run_budget_usd if options.cap_usd is None else options.cap_usd
    _check_arms(project, wanted, cap, progress)
    with (
        project.exclusively("run"),
        open_context(project, options.sandbox, progress) as site,
        contextlib.closing(
            open_engine(
                project, site, list(contenders.values()), options.scheduler, options.jobs, progress
            )
        ) as engine,
    ):
        at_once = sum(worker.jobs for worker in engine.workers.values())
        machine = describe_machine(
            site.sandbox.isolation, min(at_once or engine.capacity.jobs, engine.capacity.jobs)
        )
        manifest = new_manifest(
            project, wanted.contract, contenders, tasks, wanted.weights, machine
        )
        any_seed = options.seed is None and settings.seed is None
        earlier = None if options.new else resumable(wanted.runs, manifest, any_seed)
        manifest = earlier.manifest if earlier else manifest
        tally = RunProgress(earlier.histories() if earlier else ())
        if earlier and not remaining(manifest, tally):
            return RunOutcome(earlier, ran=0, remaining=0, faulted=0)
        rules = trial_settings(project, manifest.contract.seed, tasks, needs_prices=cap is not None)
        rules = dataclasses.replace(rules, earlier_trials=wanted.earlier_trials)
        manifest = _prepare(site, manifest, contenders, tasks, rules, options, progress, earlier)
        by_id = {task.id: task for task in tasks if task.id not in manifest.suite.left_out}
        before = len(tally.settled)
        is_paid = _is_paid(contenders, bool(options.scheduler))
        confirm(
            RunPreview(
                manifest,
                remaining(manifest, tally),
                resumes=bool(earlier),
                cap_usd=cap,
                is_paid=is_paid,
            )
        )
        stored = earlier or wanted.runs.create(manifest, list(by_id.values()))
        if manifest.suite.held_out_use and not earlier:
            project.suite.use_held_out(
                f"{now():%Y-%m-%d} run {stored.manifest.id}: {', '.join(contenders)}"
            )
        workers = stored.manifest.workers | dict(engine.workers)
        stored.update(with_endpoints(stored.manifest, contenders).replace(workers=workers))
        blocks = order.trial_groups(
            contenders, by_id, manifest.contract.trials, manifest.contract.seed
        )
        work = Workload(by_id, contenders, rules, blocks, cap, options.back_off)
        progress.stage("Running trials", remaining(manifest, tally))
        scheduler = Scheduler(stored, engine, work, tally, progress)
        scheduler.before_block = RoundController(
            stored, tally, progress, options.round_every, options.rounds
        ).before
        halt = _to_the_end(scheduler)
    return RunOutcome(
        stored,
        ran=len(tally.settled) - before,
        remaining=remaining(stored.manifest, tally),
        faulted=len(tally.faulted),
        halt=halt,
    )


def _check_arms(project: Project, wanted: RunSpec, cap: float | None, progress: Progress) -> None:
    """Refuse what cannot work with these tasks and this cap, and say what cannot succeed."""
    has_services = any(task.facts.environment.services for task in wanted.tasks)
    needs_fix = []
    for name, found in wanted.contenders.items():
        require_prices(project.config, found, cap)
        if has_services and found.arm.envelope.network == "open":
            raise FairtrialError(
                f"arm {found.name} has an open network, so its trials would share their services",
                "List the hosts that it needs instead.",
            )
        if found.arm.harness in ("reference", "simulated"):
            needs_fix.append(name)
    if needs_fix and (bare := [task.id for task in wanted.tasks if task.fix is None]):
        progress.note(
            f"With no reference fix, {format_list(needs_fix)} cannot solve {format_list(bare)}."
        )


def _to_the_end(scheduler: Scheduler) -> RunStop | None:
    stored = scheduler.run
    stored.ledger.mark_interrupted()
    try:
        return scheduler.to_the_end()
    finally:
        scheduler.engine.close()
        with contextlib.suppress(OSError, FairtrialError), contextlib.closing(stored.ledger):
            stored.ledger.mark_interrupted()
            _record_totals(stored)


def _record_totals(stored: Run) -> None:
    manifest, tally = stored.manifest, RunProgress(stored.histories())
    ended = not remaining(manifest, tally)
    arms = {
        name: entry.replace(observed={k: tuple(sorted(v)) for k, v in tally.observed[name].items()})
        for name, entry in manifest.arms.items()
    }
    totals = tally.totals(manifest.totals).replace(ended=now() if ended else None)
    stored.update(manifest.replace(arms=arms, totals=totals))


def _is_paid(contenders: dict[str, ResolvedArm], elsewhere: bool) -> bool:
    if elsewhere and any(found.providers for found in contenders.values()):
        return True  # The workers may have keys that we do not.

    for found in contenders.values():
        for name, provider in found.providers.values():
            with contextlib.suppress(FairtrialError):
                return bool(open_upstream(name, provider))
    return any(found.arm.login for found in contenders.values())


def _prepare(
    site: TrialContext,
    manifest: Manifest,
    contenders: dict[str, ResolvedArm],
    tasks: Sequence[Task],
    rules: TrialSettings,
    options: RunOptions,
    progress: Progress,
    earlier: Run | None,
) -> Manifest:
    """Install the harnesses and prove the tasks, so that no paid trial meets a broken set-up."""
    arms = dict(manifest.arms)
    for name, found in contenders.items():
        if arms[name].harness_version and found.arm.harness != "command":
            progress.note(f"Preparing {found.arm.harness} {arms[name].harness_version}")
        if installed := site.installed(found.arm):
            arms[name] = arms[name].replace(install="cached" if installed.was_cached else "cold")
    tasks = [task for task in tasks if task.id not in manifest.suite.left_out]
    problems = prove_tasks(site, tasks, rules, options.jobs, progress)
    if problems and (earlier or len(problems) == len(tasks)):
        name, problem = next(iter(problems.items()))
        raise FairtrialError(f"task {name} cannot be run here: {problem.cause}", problem.fix)
    for name, problem in problems.items():
        progress.note(f"Leaving out {name}: {problem.cause}")
    for found in contenders.values():
        views = [site.view(task, found, rules) for task in tasks if task.id not in problems]
        if exposed := [view.flags[0].evidence for view in views if view.flags]:
            progress.note(
                f"Arm {found.name} may find the fix of {len(exposed)} tasks in {exposed[0]}, "
                "which cannot be hidden. Those trials will be flagged answer_reachable."
            )
    left_out = manifest.suite.left_out | {name: problem.cause for name, problem in problems.items()}
    suite = manifest.suite.replace(left_out=left_out)
    if suite.weights:
        # Raises now, not after the spending, if that has emptied a weighted category.
        empty_results_table(
            arms, [task for task in tasks if task.id not in left_out], suite.weights
        )
    return manifest.replace(arms=arms, suite=suite)
