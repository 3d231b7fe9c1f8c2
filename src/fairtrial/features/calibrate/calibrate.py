"""Run one arm at several levels of a limit."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fairtrial.errors import FairtrialError
from fairtrial.features.calibrate.analysis import analyse_sweep, stored_sweeps
from fairtrial.features.calibrate.result import Calibration, SweepKind
from fairtrial.features.results.warnings import arm_warnings
from fairtrial.features.run.run import RunOptions
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.envelope import Cpus, Memory
from fairtrial.records.manifest import RunDesign, RunSelection
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.execute import execute_run
from fairtrial.running.preview import RunPreview
from fairtrial.running.request import RunHooks, RunRequest
from fairtrial.selection.checks import failed_check_warnings
from fairtrial.selection.choose import choose_tasks

FLOOR_MULTIPLES = (1, 1.5, 2, 3, 5, None)
TIMEOUT_MULTIPLES = (0.25, 0.5, 1, 2)
DELAY_SECONDS = (0, 1, 3, 10)


def run_sweep(
    project: Project,
    kind: SweepKind,
    options: RunOptions,
    progress: Progress,
    confirm: Callable[[RunPreview], None],
) -> Calibration:
    """Run or resume a sweep of the named arm, or else of the baseline, or else of the first arm."""
    settings = project.settings
    names = options.arms
    if not names and settings.gate and settings.gate.baseline:
        names = [settings.gate.baseline]
    (name, arm), *_ = choose_arms(project.config, names).items()
    resolved = resolve_arm(project.config, name, arm)
    if kind == "latency" and not resolved.providers:
        cause = f"arm {name} does not use the gateway, which adds the latency"
        raise FairtrialError(cause, "Name another arm.")
    selection = RunSelection(tasks=tuple(options.tasks), sample=options.sample)
    tasks = choose_tasks(project, selection, progress)
    for warning in failed_check_warnings(project.failed_checks, tasks):
        progress.note(f"Warning: {warning.text}")
    levels = {
        level: replace(resolved, name=level, arm=variant)
        for level, variant in _levels(resolved.arm, kind, any(task.limits for task in tasks))
    }
    trials = options.trials or settings.trials
    request = RunRequest(
        design=RunDesign(trials=trials, seed=settings.seed or 0, choice=selection),
        arms=levels,
        tasks=tasks,
        runs=stored_sweeps(project, kind),
        new=options.new,
        cap_usd=options.cap_usd,
        jobs=options.jobs,
        sandbox=options.sandbox,
    )
    hooks = RunHooks(confirm=confirm, arm_warnings=arm_warnings)
    outcome = execute_run(project, request, progress, hooks)
    if outcome.stop and outcome.stop.kind != "budget":
        fix = "Fix that, and run the same command to go on."
        raise FairtrialError(f"the sweep stopped: {outcome.stop.message}", fix)
    return analyse_sweep(outcome.run, kind, name, resolved.arm)


def _levels(arm: Arm, kind: SweepKind, tasks_state_limits: bool) -> Iterator[tuple[str, Arm]]:
    envelope = arm.envelope
    if kind == "latency":
        for delay in DELAY_SECONDS:
            yield f"+{delay}s", arm.replace(added_latency=float(delay) or None)
    elif kind == "timeout":
        for factor in TIMEOUT_MULTIPLES:
            scaled = envelope.replace(timeout=factor * envelope.timeout)
            if tasks_state_limits:
                multiplier = factor * (envelope.timeout_multiplier or 1)
                scaled = scaled.replace(timeout_multiplier=float(multiplier))
            yield f"{factor}x", arm.replace(envelope=scaled)
    else:
        cpus, memory = envelope.cpus.floor, envelope.memory.floor
        for multiple in FLOOR_MULTIPLES:
            scaled = envelope.replace(
                cpus=Cpus(floor=cpus, ceiling=multiple * cpus if multiple else None),
                memory=Memory(floor=memory, ceiling=round(multiple * memory) if multiple else None),
            )
            if tasks_state_limits:
                scaled = scaled.replace(headroom=float(multiple) if multiple else "uncapped")
            yield f"{multiple}x" if multiple else "uncapped", arm.replace(envelope=scaled)
