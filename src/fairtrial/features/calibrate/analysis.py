"""Where more resources stop repairing a measurement and start changing the task.

A fault that goes away is a repair only if the work that then succeeds does not hold more memory
than it was denied: a brief spike is an accident, and a hungry method is another way to solve it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairtrial.errors import FairtrialError
from fairtrial.features.results.measures import Measures, rate_of
from fairtrial.features.results.source import Trial
from fairtrial.features.results.table import ResultsTable
from fairtrial.records.attempt import INFRASTRUCTURE
from fairtrial.records.envelope import Envelope
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, floats
from fairtrial.stats.difference import Difference, on_this_suite, paired


@dataclass(frozen=True)
class Level:
    """The gaps are paired, against the first level."""

    name: str
    resolve_rate: Estimate
    fault_rate: Estimate
    resolve_gap: Estimate | None
    fault_gap: Estimate | None
    peak_memory: int | None


@dataclass(frozen=True)
class Calibration:
    """Each of the last three names a level, or is None where the data cannot tell."""

    levels: list[Level]
    repaired_at: str | None
    changes_at: str | None
    recommended: str | None


@dataclass(frozen=True)
class CalibrationResult:
    """`envelope` is the recommended level's if it `is_new`, and else the one in use."""

    run: str
    arm: str
    harness: str
    sweep: str
    result: Calibration
    envelope: Envelope
    is_new: bool
    warnings: list[str]


def calibrate(
    table: ResultsTable, ceilings: Mapping[str, float | None], is_time: bool
) -> Calibration:
    """`ceilings` gives each level's memory ceiling, in order. For time, a fault is a timeout."""
    names, sweep = list(ceilings), _Sweep(table, ceilings, is_time)
    first, top = names[0], names[-1]
    # Added latency changes the score by lowering it; more resources only by raising it.
    shifts = ("better", "worse") if is_time else ("better",)
    changes = next((n for n in names[1:] if sweep.change(first, n).verdict in shifts), None)
    fair = names[: names.index(changes)] if changes else names
    repaired = None
    if not is_time and any(sweep.repair(first, name).verdict == "better" for name in names[1:]):
        repaired = next(
            (n for n in names[1:] if n == top or sweep.repair(n, top).verdict != "better"), top
        )
    recommended = repaired if repaired in fair else fair[-1] if changes else None
    return Calibration([sweep.level(name, first) for name in names], repaired, changes, recommended)


class _Sweep:
    def __init__(
        self, table: ResultsTable, ceilings: Mapping[str, float | None], is_time: bool
    ) -> None:
        self.table, self.ceilings, self.is_time = table, ceilings, is_time
        counts = [table.arms[name].counts for name in ceilings]
        if len({found.tasks.tobytes() for found in counts}) > 1 or not len(counts[0].tasks):
            raise FairtrialError(
                "the sweep stopped before every level had run the same tasks",
                "Run it again, with a higher `--budget` if that ran out.",
            )
        self.trials = int(min(found.trials.min() for found in counts))
        self.design = table.design(counts[0].tasks)
        self.passes = {name: found.shares for name, found in zip(ceilings, counts, strict=True)}
        self.faults = {name: table.arms[name].count(self.is_fault).shares for name in ceilings}

    def is_fault(self, row: Trial) -> bool:
        return row.stop == "timeout" if self.is_time else row.stop in INFRASTRUCTURE

    def level(self, name: str, first: str) -> Level:
        arm = self.table.arms[name]
        gaps = [
            None if name == first else paired(of[name] - of[first], self.design).estimate
            for of in (self.passes, self.faults)
        ]
        peak = max((row.resources.peak_memory or 0 for row in arm.rows if row.resources), default=0)
        return Level(
            name,
            rate_of(self.table, arm.counts),
            Measures(self.table, name).share(self.is_fault),
            gaps[0],
            gaps[1],
            peak or None,
        )

    def repair(self, low: str, high: str) -> Difference:
        brief = self._brief(low, high)
        return self._gap(self.faults[high] * brief, self.faults[low] * brief)

    def change(self, low: str, high: str) -> Difference:
        """The gain in passes that repaired faults do not explain."""
        mended = np.maximum(self.faults[low] - self.faults[high], 0) * self._brief(low, high)
        gained = np.maximum(self.passes[high] - self.passes[low], 0)
        return self._gap(self.passes[low] + np.minimum(mended, gained), self.passes[high])

    def _brief(self, low: str, high: str) -> Floats:
        """For each task, 1 unless its trials at `high` held more memory than `low` allows."""
        ceiling = self.ceilings[low] or np.inf
        hungry = self.table.arms[high].count(
            lambda row: bool(row.resources and (row.resources.sustained_memory or 0) > ceiling)
        )
        return floats(hungry.shares < 0.5) * (not self.is_time)

    def _gap(self, a: Floats, b: Floats) -> Difference:
        # An envelope is chosen for this very suite, and each level is one more chance to be wrong.
        alpha = ALPHA / (len(self.ceilings) - 1)
        return (
            on_this_suite(a, b, self.trials, alpha)
            if self.trials > 1
            else paired(b - a, self.design, alpha)
        )
