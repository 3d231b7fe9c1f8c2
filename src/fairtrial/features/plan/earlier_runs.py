"""What recent runs of the same agents say about a run that is being planned."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.related_runs import same_agent
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.scorecard import SATURATED_RATE
from fairtrial.features.results.table import ArmTable, ResultsTable, on_shared_tasks
from fairtrial.output.format import format_list, percent
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.running.arms import arm_entry, resolve_arm
from fairtrial.stats import planning
from fairtrial.store.runs import Run

RECENT_RUNS = 20
MIN_TRIALS_FOR_RATE = 5
MIN_TASKS_FOR_NOISE = 20  # A smaller pilot gives costs, but says too little of how arms differ.


class EarlierArm(NamedTuple):
    """An agent's trials in one run, and how long it took to grade each that was graded."""

    table: ArmTable
    grading_seconds: list[float]


EarlierRun = dict[str, EarlierArm]  # Its results, under the names that its agents have today.


def read_earlier_runs(project: Project, arms: Mapping[str, Arm]) -> Iterator[EarlierRun]:
    """Yield the results of these arms' agents in each recent run that can be read, oldest first."""
    entries = {
        name: arm_entry(resolve_arm(project.config, name, arm, check_keys=False))
        for name, arm in arms.items()
    }
    for run in project.runs.all()[-RECENT_RUNS:]:
        with contextlib.suppress(FairtrialError):
            table = ResultsTable(read_run(run)).unweighted
            grading_seconds = _grading_seconds(run)
            stored = run.manifest.arms
            results = {}
            for name, entry in entries.items():
                if matches := [other for other in stored if same_agent(entry, stored[other])]:
                    old_name = name if name in matches else matches[0]
                    results[name] = EarlierArm(
                        table.arms[old_name], grading_seconds.get(old_name, [])
                    )
            yield results


def saturation_warning(runs: Sequence[EarlierRun], compared: Sequence[str]) -> list[CodedWarning]:
    """Warn if, in the latest run that had them both, the two arms resolved nearly everything."""
    for run in reversed(runs):
        sides = [run[name].table.counts for name in compared if name in run]
        if len(sides) == 2 and min(side.trials.sum() for side in sides) >= MIN_TRIALS_FOR_RATE:
            rates = [float(side.shares.mean()) for side in sides]
            text = (
                f"In an earlier run, {format_list(compared)} resolved "
                f"{format_list(map(percent, rates))}. So near 100%, more of the same tasks will "
                "not separate them. Use harder ones (`fairtrial mine --size large --want 50`, then "
                "`fairtrial run --size large`), or decide on cost and time."
            )
            is_saturated = min(rates) >= SATURATED_RATE
            return [CodedWarning(WarningCode.SUITE_SATURATED, text)] if is_saturated else []
    return []


def latest_noise(runs: Sequence[EarlierRun], compared: Sequence[str]) -> planning.Noise | None:
    """Measure the noise in the latest run that repeated enough tasks with both arms."""
    for run in reversed(runs):
        sides = [run[name].table for name in compared if name in run]
        if len(sides) == 2 and sides[0] is not sides[1]:
            first, second = on_shared_tasks(sides[0].counts, sides[1].counts)
            repeated = np.minimum(first.trials, second.trials) >= 2
            if repeated.sum() >= MIN_TASKS_FOR_NOISE:
                shares = (first.shares[repeated], second.shares[repeated])
                return planning.measured_noise(*shares, first.trials[repeated])
    return None


def _grading_seconds(run: Run) -> dict[str, list[float]]:
    """Return how long each grading of a run took, by arm."""
    seconds = defaultdict(list)
    for history in run.histories():
        attempt = history.counted
        if attempt and attempt.grading and attempt.grade != "grader_error":
            seconds[attempt.arm].append(attempt.grading.seconds)
    return seconds
