"""Run a sweep: one arm at several levels of a limit, interleaved."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import get_args

from fairtrial.errors import FairtrialError
from fairtrial.features.calibrate.analysis import analyse_sweep
from fairtrial.features.calibrate.result import Calibration, SweepKind
from fairtrial.features.results.arm_warnings import arm_warnings
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.envelope import Cpus, Envelope, Memory
from fairtrial.records.manifest import Manifest, RunDesign, RunSelection
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.execute import execute_run
from fairtrial.running.preview import RunPreview
from fairtrial.running.request import RunHooks, RunRequest
from fairtrial.selection.choose import choose_tasks
from fairtrial.store.runs import Runs

FLOOR_MULTIPLES = (1, 1.5, 2, 3, 5, None)
TIMEOUT_MULTIPLES = (0.25, 0.5, 1, 2)
DELAY_SECONDS = (0, 1, 3, 10)


def run_sweep(
    project: Project,
    arm_name: str | None,
    kind: SweepKind,
    selection: RunSelection,
    progress: Progress,
    *,
    confirm: Callable[[RunPreview], None],
    trials: int | None = None,
    cap_usd: float | None = None,
    new: bool = False,
    jobs: int | None = None,
    sandbox: str | None = None,
) -> Calibration:
    """Run or resume a sweep of the named arm, or else of the baseline, or else of the first arm."""
    settings = project.settings
    if not arm_name and settings.gate:
        arm_name = settings.gate.baseline
    (name, arm), *_ = choose_arms(project.config, [arm_name] if arm_name else []).items()
    resolved = resolve_arm(project.config, name, arm)
    if kind == "latency" and not resolved.providers:
        cause = f"arm {name} does not use the gateway, which adds the latency"
        raise FairtrialError(cause, "Name another arm.")
    levels = {
        level: dataclasses.replace(resolved, name=level, arm=variant)
        for level, variant in _levels(resolved.arm, kind)
    }
    request = RunRequest(
        design=RunDesign(
            trials=trials or settings.trials, seed=settings.seed or 0, choice=selection
        ),
        arms=levels,
        tasks=choose_tasks(project, selection, progress),
        runs=_stored_sweeps(project, kind),
        new=new,
        cap_usd=cap_usd,
        jobs=jobs,
        sandbox=sandbox,
    )
    hooks = RunHooks(confirm=confirm, arm_warnings=arm_warnings)
    outcome = execute_run(project, request, progress, hooks)
    if outcome.stop and outcome.stop.kind != "budget":
        fix = "Fix that, and run the same command to go on."
        raise FairtrialError(f"the sweep stopped: {outcome.stop.message}", fix)
    return analyse_sweep(outcome.run, kind, name, resolved.arm)


def calibrations_of(project: Project, manifest: Manifest) -> Iterator[Calibration]:
    """Yield the latest finished sweep of each kind that had one of a run's agents and tasks."""

    def without_limits(arm: Arm) -> Arm:
        return arm.replace(envelope=Envelope(), added_latency=None)

    arms = {name: entry.settings for name, entry in manifest.arms.items()}
    hashes = {task.hash for task in manifest.suite.tasks.values()}
    for kind in get_args(SweepKind):
        for run in reversed(_stored_sweeps(project, kind).all()):
            first_level, *_ = run.manifest.arms.values()
            agent = without_limits(first_level.settings)
            names = [name for name in arms if without_limits(arms[name]) == agent]
            shares_tasks = any(task.hash in hashes for task in run.manifest.suite.tasks.values())
            if names and shares_tasks and run.manifest.totals.ended:
                yield analyse_sweep(run, kind, names[0], arms[names[0]])
                break


def _stored_sweeps(project: Project, kind: SweepKind) -> Runs:
    # Kept apart, so that a sweep never becomes the latest run or blocks one from resuming.
    return Runs(project.state / "calibrations" / kind)


def _levels(arm: Arm, kind: SweepKind) -> Iterator[tuple[str, Arm]]:
    envelope = arm.envelope
    if kind == "latency":
        for delay in DELAY_SECONDS:
            yield f"+{delay}s", arm.replace(added_latency=float(delay) or None)
    elif kind == "timeout":
        for factor in TIMEOUT_MULTIPLES:
            timeout = factor * envelope.timeout
            yield f"{factor}x", arm.replace(envelope=envelope.replace(timeout=timeout))
    else:
        cpus, memory = envelope.cpus.floor, envelope.memory.floor
        for multiple in FLOOR_MULTIPLES:
            scaled = envelope.replace(
                cpus=Cpus(floor=cpus, ceiling=multiple * cpus if multiple else None),
                memory=Memory(floor=memory, ceiling=round(multiple * memory) if multiple else None),
            )
            yield f"{multiple}x" if multiple else "uncapped", arm.replace(envelope=scaled)
