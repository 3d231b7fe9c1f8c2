"""One arm's estimates, as the scorecard shows them and the gate tests them."""

from collections.abc import Callable

import numpy as np

from fairtrial.features.results.source import Trial
from fairtrial.features.results.table import Counts, ResultsTable
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import floats
from fairtrial.stats.quantile import quantile
from fairtrial.stats.rate import all_of, rate, share_rate
from fairtrial.stats.ratio import per_solve, positive_mean

_NO_ESTIMATE = Estimate(None, None, None)
TAIL = 0.9


def rate_of(table: ResultsTable, counts: Counts) -> Estimate:
    if not len(counts.tasks):
        return _NO_ESTIMATE
    return rate(counts.passes, counts.trials, table.design(counts.tasks), table.alpha)


class Measures:
    def __init__(self, table: ResultsTable, name: str) -> None:
        self.table, self.arm = table, table.arms[name]

    def share(
        self, hit: Callable[[Trial], bool], among: Callable[[Trial], bool] | None = None
    ) -> Estimate:
        return rate_of(self.table, self.arm.count(hit, among))

    def regression_rate(self) -> Estimate:
        """Among patches whose targets pass. A failure with no grade may have been one."""
        rows = self.arm.rows
        if any(
            not (row.grade or row.resolved or row.lost_to_infrastructure) for row in rows
        ) or not any(row.grade for row in rows):
            return _NO_ESTIMATE
        return self.share(
            lambda row: row.grade == "regression",
            lambda row: row.resolved or row.grade == "regression",
        )

    def failure_rate(self, kind: str) -> Estimate:
        """The kinds that are known and the resolve rate add up to one."""
        rows = self.arm.rows
        if not any(row.stop or row.grade for row in rows) or not all(
            row.resolved or row.stop or row.grade for row in rows
        ):
            return _NO_ESTIMATE
        if kind == "policy" and not all(row.grade or row.lost_to_infrastructure for row in rows):
            return _NO_ESTIMATE  # Only a grade can show tampering.
        return self.share(lambda row: row.failure == kind)

    def reliability(self, k: int) -> Estimate:
        """pass^k."""
        counts = self.arm.counts
        if not len(counts.tasks) or counts.trials.min() < k:
            return _NO_ESTIMATE
        shares = all_of(counts.passes, counts.trials, k)
        return share_rate(
            shares, counts.trials // k, self.table.design(counts.tasks), self.table.alpha
        )

    def per_solve(self, amount: Callable[[Trial], float | None]) -> Estimate:
        counts, means = self.arm.counts, self.arm.means(amount)
        if means is None:
            return _NO_ESTIMATE
        return per_solve(
            means, counts.passes, counts.trials, self.table.design(counts.tasks), self.table.alpha
        )

    def cost_per_solve(self) -> Estimate:
        """Where a reply was cut off, the cost is a floor, and so the interval has no top."""
        found = self.per_solve(lambda row: row.cost_usd)
        if found.high is None or all(row.whole_cost is not None for row in self.arm.rows):
            return found
        return Estimate(found.value, found.low, None, found.level)

    def acceptance_rate(self) -> Estimate:
        """Among the resolved patches that a person has reviewed."""
        return self.share(
            lambda row: bool(row.review and row.review.accepted), lambda row: bool(row.review)
        )

    def review_seconds(self) -> Estimate:
        timed = self.arm.count(
            lambda row: True, lambda row: bool(row.review and row.review.seconds)
        )
        if not len(timed.tasks):
            return _NO_ESTIMATE
        totals = self.arm.sums(
            floats([(row.review and row.review.seconds) or 0 for row in self.arm.rows])
        )
        return positive_mean(
            totals[totals > 0] / timed.trials, self.table.design(timed.tasks), self.table.alpha
        )

    def mean(self, amount: Callable[[Trial], float | None]) -> float | None:
        means = self.arm.means(amount)
        return (
            None
            if means is None
            else float(self.table.design(self.arm.counts.tasks).weights @ means)
        )

    def time(self, share: float) -> Estimate:
        """A quantile of a trial's time. An unknown time could be any, so it widens the interval."""
        seconds = floats([np.nan if row.seconds is None else row.seconds for row in self.arm.rows])
        if (unknown := np.isnan(seconds)).all():
            return _NO_ESTIMATE
        cells, design = self.arm.cells, self.table.design(self.arm.counts.tasks)
        fast = quantile(np.where(unknown, 0, seconds), cells, share, design, self.table.alpha)
        if not unknown.any():
            return fast
        slow = quantile(np.where(unknown, np.inf, seconds), cells, share, design, self.table.alpha)
        value = fast.value if fast.value == slow.value else None
        return Estimate(value, fast.low, None if slow.high == np.inf else slow.high, fast.level)
