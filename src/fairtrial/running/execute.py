"""Carry out a request for a run: resume it or prepare it, then run its trials."""

import contextlib
import dataclasses
from dataclasses import dataclass

from fairtrial.errors import FairtrialError
from fairtrial.gateway.caps import RunCap
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.base import now
from fairtrial.records.manifest import Manifest
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.running.manifests import find_resumable, new_manifest, with_endpoints, with_totals
from fairtrial.running.preflight import run_preflights
from fairtrial.running.prepare import check_arms, open_engine, prepare_run
from fairtrial.running.preview import RunPreview
from fairtrial.running.request import RunHooks, RunRequest
from fairtrial.running.run_cap import spending_limit
from fairtrial.running.run_progress import RunProgress
from fairtrial.running.scheduler import BeforeGroup, RunStop, Scheduler, TrialGroup, Wait
from fairtrial.store.runs import Run

_FIXES_BY_STOP = {
    "misconfigured": "Correct the key, the provider, or the arm's model or settings, "
    "and run again.",
    "broken": "Correct the arm, and run again with `--new`. A program outside /usr needs `mounts`.",
    "quota": "The run is paused, and nothing is held against the agent. "
    "Run again once the quota is back.",
    "outage": "Run again when the fault has passed: "
    "finished trials are kept, and the rest are retried.",
    "no_tasks": "Edit the tasks, or mine them again. `fairtrial check` shows what is wrong.",
}


@dataclass(frozen=True)
class RunOutcome:
    """How many trials one call ran, how many are left, and why it stopped short, if it did."""

    run: Run
    ran: int
    remaining: int
    faulted: int
    stop: RunStop | None = None

    @property
    def failure(self) -> FairtrialError | None:
        """The error to raise if the run stopped for a reason that the user did not ask for."""
        if not self.stop or self.stop.kind not in _FIXES_BY_STOP:
            return None
        fix = _FIXES_BY_STOP[self.stop.kind]
        return FairtrialError(f"the run stopped: {self.stop.message}", fix)


def execute_run(
    project: Project, request: RunRequest, progress: Progress, hooks: RunHooks
) -> RunOutcome:
    """Run the trials of a request. If the same run is stored unfinished, resume that one."""
    with (
        project.lock("run"),
        open_context(project, request.sandbox, progress, request.tasks) as context,
        contextlib.closing(open_engine(project, context, request, progress)) as engine,
    ):
        requested = new_manifest(project, request, context, engine)
        any_seed = not request.seed_is_fixed and project.settings.seed is None
        earlier = None if request.new else find_resumable(request.runs, requested, any_seed)
        if earlier and not (earlier.manifest.task_names or earlier.left_out_late):
            earlier = None  # It never had a task, so there is nothing to resume.
        state = RunProgress(earlier)
        if earlier and earlier.manifest.task_names and not state.remaining(earlier.manifest):
            return RunOutcome(earlier, ran=0, remaining=0, faulted=0)

        cap = spending_limit(request, project.settings.run_budget_usd, earlier)
        cap_usd = cap.usd
        check_arms(project, request, cap_usd, progress)
        unprepared = _to_resume(earlier, state) if earlier else requested
        settings = dataclasses.replace(
            trial_settings(project, unprepared.contract.seed, request.tasks),
            needs_prices=cap_usd is not None,
            earlier_trials=request.earlier_trials,
            regression_time=unprepared.suite.regression_time,
            lint=unprepared.suite.lint,
        )
        manifest = prepare_run(context, request, unprepared, settings, progress)
        tasks = {task.id: task for task in request.tasks if task.id not in manifest.suite.left_out}
        if hooks.check_tasks and tasks and not earlier:
            hooks.check_tasks(list(tasks.values()), manifest.suite.weights)
        if earlier and manifest.suite != earlier.manifest.suite:
            earlier.update(earlier.manifest.replace(suite=manifest.suite))
            state = RunProgress(earlier)
        remaining = state.remaining(manifest)
        if hooks.confirm and remaining:
            hooks.confirm(RunPreview(manifest, remaining, cap_usd, _is_paid(request)))

        run = earlier or request.runs.create(manifest, list(tasks.values()))
        if not earlier and tasks and manifest.suite.held_out_use:
            use = f"{now():%Y-%m-%d} run {run.manifest.id}: {', '.join(request.arms)}"
            project.suite.record_held_out_use(use)
        cap_owner = request.confirms or run
        if cap_owner.manifest.cap != cap.stored:
            cap_owner.update(cap_owner.manifest.replace(cap=cap.stored))
        workers = run.manifest.workers | dict(engine.workers)
        run.update(with_endpoints(run.manifest, request.arms).replace(workers=workers))
        scheduler = Scheduler(
            run=run,
            engine=engine,
            tasks=tasks,
            arms=request.arms,
            settings=settings,
            cap=None if cap_usd is None else RunCap(cap_usd, state.spent + cap.spent_elsewhere_usd),
            state=state,
            progress=progress,
            before_group=_before_group(run, state, progress, hooks),
        )
        return _run_trials(scheduler, needs_preflight=not request.confirms)


def _to_resume(run: Run, state: RunProgress) -> Manifest:
    """Return a stored run's manifest, in which tasks set aside midway get another chance."""
    for attempt in state.ungraded.values():
        run.patch(attempt)  # Raises before anything is spent, if it is lost.
    manifest = run.manifest
    # Those of a regraded or early-stopped run stay out, as its result was reached without them.
    is_final = manifest.regrades or manifest.stop or manifest.dropped
    returning = [] if is_final else run.left_out_late
    left_out = {task: why for task, why in manifest.suite.left_out.items() if task not in returning}
    return manifest.replace(suite=manifest.suite.replace(left_out=left_out))


def _is_paid(request: RunRequest) -> bool:
    """Return whether any arm has a key or a login to spend money with."""
    arms = request.arms.values()
    if request.scheduler and any(resolved.providers for resolved in arms):
        return True  # The workers may have keys that we do not.
    return any(resolved.is_paid for resolved in arms)


def _run_trials(scheduler: Scheduler, needs_preflight: bool) -> RunOutcome:
    """Schedule the trials, and store the run's totals however that ends."""
    run, state = scheduler.run, scheduler.state
    settled_before = set(state.settled)
    run.ledger.mark_interrupted()
    try:
        stop = run_preflights(scheduler) if needs_preflight else None
        if not stop:
            scheduler.progress.stage("Running trials", state.remaining(run.manifest))
            stop = scheduler.run_trials()
    finally:
        scheduler.engine.close()
        with contextlib.suppress(OSError, FairtrialError), contextlib.closing(run.ledger):
            run.ledger.mark_interrupted()
            run.update(with_totals(run.manifest, RunProgress(run)))
    ran = len(state.settled - settled_before)
    return RunOutcome(run, ran, state.remaining(run.manifest), len(state.faulted), stop)


def _before_group(run: Run, state: RunProgress, progress: Progress, hooks: RunHooks) -> BeforeGroup:
    """Return the function that calls the feature's hooks before each group of trials."""
    controller = hooks.controller(run, state) if hooks.controller else None
    checked_arms: set[str] = set()

    def before_group(group: TrialGroup, is_idle: bool) -> RunStop | Wait | None:
        if hooks.arm_warnings:
            # Say after an arm's first trial, not its last, that it is not what was asked for.
            for name in state.observed.keys() - checked_arms:
                checked_arms.add(name)
                arm = run.manifest.arms[name].settings
                for warning in hooks.arm_warnings(name, arm, state.observed[name]):
                    progress.note(f"Warning: {warning}")
        return controller(group, is_idle) if controller else None

    return before_group
