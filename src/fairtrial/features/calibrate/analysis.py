"""Find in a stored sweep where more of a limit starts to change the task.

A fault that goes away is a repair only if the work that then succeeds does not hold more memory
than it was denied: a brief spike is an accident, but a method that needs more is another solution.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np

from fairtrial.errors import FairtrialError
from fairtrial.features.calibrate.result import Calibration, Level, SweepKind
from fairtrial.features.results.measures import Measures, rate_of
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Trial
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import format_list, percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import INFRASTRUCTURE
from fairtrial.records.envelope import Envelope, TaskLimits
from fairtrial.records.estimate import Estimate
from fairtrial.records.manifest import Manifest
from fairtrial.stats.core import ALPHA, Floats, floats
from fairtrial.stats.difference import Verdict, paired_difference, suite_difference
from fairtrial.store.runs import Run, Runs


def calibrations_of(project: Project, manifest: Manifest) -> Iterator[Calibration]:
    """Yield the latest finished sweep of each kind that had one of a run's agents and tasks."""

    def without_limits(arm: Arm) -> Arm:
        return arm.replace(envelope=Envelope(), added_latency=None)

    arms = {name: entry.settings for name, entry in manifest.arms.items()}
    hashes = {task.hash for task in manifest.suite.tasks.values()}
    for kind in get_args(SweepKind):
        for run in reversed(stored_sweeps(project, kind).all()):
            first_level, *_ = run.manifest.arms.values()
            agent = without_limits(first_level.settings)
            names = [name for name in arms if without_limits(arms[name]) == agent]
            shares_tasks = any(task.hash in hashes for task in run.manifest.suite.tasks.values())
            if names and shares_tasks and run.manifest.totals.ended:
                yield analyse_sweep(run, kind, names[0], arms[names[0]])
                break


def stored_sweeps(project: Project, kind: SweepKind) -> Runs:
    """Return the sweeps of one kind."""
    # Kept apart, so that a sweep never becomes the latest run or blocks one from resuming.
    return Runs(project.state / "calibrations" / kind)


def analyse_sweep(run: Run, kind: SweepKind, arm_name: str, arm: Arm) -> Calibration:
    """Return what a stored sweep says about an arm. The run's arms are the levels, in order."""
    sweep = _Sweep(run, kind)
    result = Calibration(
        run=str(run.root),
        arm=arm_name,
        harness=arm.harness,
        sweep=kind,
        current_envelope=arm.envelope,
        levels=[sweep.level(name) for name in sweep.envelopes],
        repaired_at=sweep.repaired_at(),
        changes_at=sweep.changes_at(),
        unused_limits=frozenset(
            limit
            for limit in TaskLimits.model_fields
            if run.manifest.tasks_stating(limit) == len(run.manifest.task_names)
        ),
    )
    warnings = []
    if sweep.table.source.unfinished:
        text = "The sweep is unfinished; run it again with a higher `--budget`."
        warnings.append(CodedWarning(WarningCode.UNFINISHED, text))
    if kind == "resources":
        warnings += _resource_warnings(result, run)
    return replace(result, warnings=warnings)


class _Sweep:
    """Compares the levels of a sweep. In a sweep of time or latency, a fault is a timeout."""

    def __init__(self, run: Run, kind: SweepKind) -> None:
        self.table = ResultsTable(read_run(run))
        self.tasks = run.manifest.suite.tasks
        self.varies_time = kind != "resources"
        self.envelopes = {name: arm.settings.envelope for name, arm in run.manifest.arms.items()}
        self.first, *self.later = self.envelopes
        counts = {name: self.table.arms[name].counts for name in self.envelopes}
        tasks = counts[self.first].tasks
        if not tasks.size or not all(np.array_equal(tasks, own.tasks) for own in counts.values()):
            cause = "the sweep stopped before every level had run the same tasks"
            raise FairtrialError(cause, "Run it again, with a higher `--budget` if that ran out.")
        self.trials = int(min(own.trials.min() for own in counts.values()))
        self.weighting = self.table.weighting(tasks)
        self.passes = {name: counts[name].shares for name in counts}
        self.faults = {name: self.table.arms[name].count(self._is_fault).shares for name in counts}

    def level(self, name: str) -> Level:
        def gap(shares: dict[str, Floats]) -> Estimate | None:
            if name == self.first:
                return None
            return paired_difference(shares[name] - shares[self.first], self.weighting).estimate

        arm = self.table.arms[name]
        peaks = [trial.resources.peak_memory or 0 for trial in arm.rows if trial.resources]
        return Level(
            name=name,
            envelope=self.envelopes[name],
            resolve_rate=rate_of(self.table, arm.counts),
            fault_rate=Measures(self.table, name).share(self._is_fault),
            resolve_gap=gap(self.passes),
            fault_gap=gap(self.faults),
            peak_memory=max(peaks, default=0) or None,
        )

    def repaired_at(self) -> str | None:
        """Return the first level on which the top one cannot improve, if any level repairs."""
        if self.varies_time or not any(self._repairs(self.first, name) for name in self.later):
            return None
        *middle, top = self.later
        for name in middle:
            if not self._repairs(name, top):
                return name
        return top

    def changes_at(self) -> str | None:
        """Return the first level with a change in passes that repaired faults do not explain."""
        for name in self.later:
            fewer_faults = np.maximum(self.faults[self.first] - self.faults[name], 0)
            repaired = fewer_faults * self._only_spikes(self.first, name)
            gained = np.maximum(self.passes[name] - self.passes[self.first], 0)
            expected = self.passes[self.first] + np.minimum(repaired, gained)
            verdict = self._verdict(expected, self.passes[name])
            # Added latency changes the score by lowering it; more resources only by raising it.
            if verdict == "better" or (verdict == "worse" and self.varies_time):
                return name
        return None

    def _is_fault(self, trial: Trial) -> bool:
        return trial.stop == "timeout" if self.varies_time else trial.stop in INFRASTRUCTURE

    def _repairs(self, low: str, high: str) -> bool:
        spikes = self._only_spikes(low, high)
        return self._verdict(self.faults[high] * spikes, self.faults[low] * spikes) == "better"

    def _only_spikes(self, low: str, high: str) -> Floats:
        """Return 1 for each task, or 0 if half its trials at `high` held more than `low` allows."""
        if self.varies_time:
            return np.zeros_like(self.passes[high])

        def held_more(trial: Trial) -> bool:
            ceiling = _memory_ceiling(self.envelopes[low].for_task(self.tasks[trial.task].limits))
            return bool(trial.resources and (trial.resources.sustained_memory or 0) > ceiling)

        return floats(self.table.arms[high].count(held_more).shares < 0.5)

    def _verdict(self, baseline: Floats, candidate: Floats) -> Verdict:
        # An envelope is chosen for this very suite, and each level is one more chance to be wrong.
        alpha = ALPHA / len(self.later)
        if self.trials > 1:
            return suite_difference(baseline, candidate, self.trials, alpha).verdict
        return paired_difference(candidate - baseline, self.weighting, alpha).verdict


def _memory_ceiling(envelope: Envelope) -> float:
    return envelope.memory.ceiling or math.inf


def _resource_warnings(result: Calibration, run: Run) -> Iterator[CodedWarning]:
    machine = run.manifest.machine
    for resource in ("memory", "cpus"):
        if machine.sandbox.enforced[resource] == "none":
            text = f"This machine does not enforce {resource}; see `fairtrial doctor`."
            yield CodedWarning(WarningCode.LIMIT_NOT_ENFORCED, text)
    # The envelope to use may lie between two levels, so the next one up speaks for it.
    ceiling = _memory_ceiling(result.envelope)
    next_up, *_ = [level for level in result.levels if _memory_ceiling(level.envelope) >= ceiling]
    if next_up.fault_rate.value:
        text = (
            f"Expect faults with this envelope: {percent(next_up.fault_rate.value)} of trials had "
            f"one at {next_up.name}, which allows at least as much memory. "
            "Compare the ceiling with peak memory."
        )
        yield CodedWarning(WarningCode.INFRASTRUCTURE_FAULTS, text)
    cores = machine.cores
    names = [level.name for level in result.levels if (level.envelope.cpus.ceiling or 0) > cores]
    if names:
        text = f"This machine has {plural(cores, 'core')}, so {format_list(names)} add no CPU."
        yield CodedWarning(WarningCode.LIMIT_NOT_ENFORCED, text)
