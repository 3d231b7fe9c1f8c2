"""Run one arm at several ceilings, interleaved."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping

from fairtrial.errors import FairtrialError
from fairtrial.features.calibrate import analysis
from fairtrial.features.calibrate.analysis import CalibrationResult
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import format_list, percent, plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.envelope import Cpus, Envelope, Memory
from fairtrial.records.manifest import Manifest, RunDesign, RunPreview, RunSelection
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.execute import RunOptions, RunSpec, execute_run
from fairtrial.selection.choose import choose_tasks
from fairtrial.store.runs import Run, Runs

HEADROOMS = (1, 1.5, 2, 3, 5, None)
TIME_LIMITS = (0.25, 0.5, 1, 2)
DELAYS = (0, 1, 3, 10)


def _levels_of(arm: Arm, sweep: str) -> dict[str, Arm]:
    envelope = arm.envelope
    if sweep == "latency":
        return {f"+{delay}s": arm.replace(added_latency=float(delay) or None) for delay in DELAYS}
    if sweep == "timeout":
        return {
            f"{n}x": arm.replace(envelope=envelope.replace(timeout=n * envelope.timeout))
            for n in TIME_LIMITS
        }
    cpus, memory = envelope.cpus.floor, envelope.memory.floor
    return {
        f"{n}x" if n else "uncapped": arm.replace(
            envelope=envelope.replace(
                cpus=Cpus(floor=cpus, ceiling=n and n * cpus),
                memory=Memory(floor=memory, ceiling=n and round(n * memory)),
            )
        )
        for n in HEADROOMS
    }


def calibrate(
    project: Project,
    options: RunOptions,
    sweep: str,
    progress: Progress,
    confirm: Callable[[RunPreview], None],
) -> CalibrationResult:
    config, bar = project.config, project.settings.gate
    named = options.arms or ([bar.baseline] if bar and bar.baseline else ())
    name, arm = next(iter(choose_arms(config, named).items()))
    found = resolve_arm(config, name, arm)
    if sweep == "latency" and not found.providers:
        raise FairtrialError(
            f"arm {name} does not use the gateway, which adds the latency", "Name another arm."
        )
    arms = _levels_of(found.arm, sweep)
    contenders = {
        level: dataclasses.replace(found, name=level, arm=settings)
        for level, settings in arms.items()
    }
    choice = RunSelection(tasks=tuple(options.tasks), sample=options.sample)
    contract = RunDesign(
        trials=options.trials or project.settings.trials,
        seed=project.settings.seed or 0,
        choice=choice,
    )
    # Kept apart, so that a sweep never becomes the latest run or blocks one from resuming.
    order = RunSpec(
        contract,
        contenders,
        choose_tasks(project, choice, progress),
        {},
        Runs(project.state / "calibrations" / sweep),
    )
    outcome = execute_run(project, order, options, progress, confirm)
    if outcome.halt and outcome.halt.kind != "budget":
        raise FairtrialError(
            f"the sweep stopped: {outcome.halt.message}",
            "Mend that, and run the same command to go on.",
        )
    return _assessed(outcome.run, name, sweep, found.arm)


def calibrations_of(project: Project, manifest: Manifest) -> Iterator[CalibrationResult]:
    """The latest sweep of each kind that was made with one of a run's agents, on its tasks."""

    def agent(arm: Arm) -> Arm:
        return arm.replace(envelope=Envelope(), added_latency=None)

    hashes = {entry.hash for entry in manifest.suite.tasks.values()}
    for sweep in ("resources", "timeout", "latency"):
        for run in reversed(Runs(project.state / "calibrations" / sweep).all()):
            swept = agent(next(iter(run.manifest.arms.values())).settings)
            names = [name for name, arm in manifest.arms.items() if agent(arm.settings) == swept]
            is_whole = run.manifest.totals.ended
            if names and is_whole and hashes & {t.hash for t in run.manifest.suite.tasks.values()}:
                yield _assessed(run, names[0], sweep, manifest.arms[names[0]].settings)
                break


def _assessed(run: Run, name: str, sweep: str, usual: Arm) -> CalibrationResult:
    source, machine = read_run(run), run.manifest.machine
    enforced = machine.sandbox.enforced
    arms = {level: entry.settings for level, entry in run.manifest.arms.items()}
    warnings = []
    if source.unfinished:
        warnings.append("The sweep is unfinished; run it again with a higher `--budget`.")
    warnings += [
        f"This machine does not enforce {what}; see `fairtrial doctor`."
        for what in ("memory", "cpus")
        if enforced[what] == "none" and sweep == "resources"
    ]
    ceilings = {level: settings.envelope.memory.ceiling for level, settings in arms.items()}
    result = analysis.calibrate(ResultsTable(source), ceilings, is_time=sweep != "resources")
    advised = result.recommended if sweep == "resources" else None
    envelope = (arms[advised] if advised else usual).envelope
    if sweep == "resources":
        warnings += _still_faulting(result, ceilings, envelope.memory.ceiling)
        over = [
            level for level, arm in arms.items() if (arm.envelope.cpus.ceiling or 0) > machine.cores
        ]
        if over:
            cores = plural(machine.cores, "core")
            warnings.append(f"This machine has {cores}, so {format_list(over)} add no CPU.")
    return CalibrationResult(
        run=str(run.root),
        arm=name,
        harness=usual.harness,
        sweep=sweep,
        result=result,
        envelope=envelope,
        is_new=bool(advised),
        warnings=warnings,
    )


def _still_faulting(
    result: analysis.Calibration, ceilings: Mapping[str, int | None], chosen: int | None
) -> list[str]:
    """The envelope in use may lie between two levels, so the next one up speaks for it."""
    level = next(
        level
        for level in result.levels
        if (ceilings[level.name] or math.inf) >= (chosen or math.inf)
    )
    if not level.fault_rate.value:
        return []
    return [
        f"Expect faults with this envelope: {percent(level.fault_rate.value)} of trials had one at "
        f"{level.name}, which allows at least as much memory. Compare the ceiling with peak memory."
    ]
