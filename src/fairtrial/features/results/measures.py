"""One arm's estimates, as the scorecard shows them and the gate tests them."""

import numpy as np

from fairtrial.features.results.source import FailureKind
from fairtrial.features.results.table import Counts, ResultsTable, TrialAmount, TrialTest
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import floats
from fairtrial.stats.quantile import quantile
from fairtrial.stats.rate import chance_all_pass, rate, share_rate
from fairtrial.stats.ratio import per_solve, positive_mean

_NO_ESTIMATE = Estimate(None, None, None)
TAIL_QUANTILE = 0.9
TAIL_TIME = f"{100 * TAIL_QUANTILE:.0f}th percentile time"


def rate_of(table: ResultsTable, counts: Counts) -> Estimate:
    """Return the rate that counts give, under the table's weights and clusters."""
    if not len(counts.tasks):
        return _NO_ESTIMATE
    return rate(counts.passes, counts.trials, table.weighting(counts.tasks), table.alpha)


class Measures:
    """The estimates for one arm. One that the source lacks the data for has no value."""

    def __init__(self, table: ResultsTable, name: str) -> None:
        self.table = table
        self.arm = table.arms[name]

    def resolve_rate(self) -> Estimate:
        """Return pass@1 over every trial that ended."""
        return rate_of(self.table, self.arm.counts)

    def share(self, hit: TrialTest, among: TrialTest | None = None) -> Estimate:
        """Return the rate of hits, among all trials or those that pass a test."""
        return rate_of(self.table, self.arm.count(hit, among))

    def regression_rate(self) -> Estimate:
        """Return the share that broke other tests, among the patches whose targets pass."""
        rows = self.arm.rows
        # A failure with no grade may have been a regression.
        all_explained = all(row.grade or row.resolved or row.lost_to_infrastructure for row in rows)
        if not (all_explained and any(row.grade for row in rows)):
            return _NO_ESTIMATE
        return self.share(
            lambda row: row.grade == "regression",
            among=lambda row: row.resolved or row.grade == "regression",
        )

    def failure_rate(self, kind: FailureKind) -> Estimate:
        """Return the rate of one kind of failure. The kinds and the resolve rate add up to one."""
        rows = self.arm.rows
        all_explained = all(row.resolved or row.stop or row.grade for row in rows)
        if not (all_explained and any(row.stop or row.grade for row in rows)):
            return _NO_ESTIMATE
        if kind == "policy" and not all(row.grade or row.lost_to_infrastructure for row in rows):
            return _NO_ESTIMATE  # Only a grade can show tampering.
        return self.share(lambda row: row.failure == kind)

    def pass_hat_k(self, k: int) -> Estimate:
        """Return pass^k: the chance that k trials of a task all pass."""
        counts = self.arm.counts
        if not len(counts.tasks) or counts.trials.min() < k:
            return _NO_ESTIMATE
        shares = chance_all_pass(counts.passes, counts.trials, k)
        weighting = self.table.weighting(counts.tasks)
        return share_rate(shares, counts.trials // k, weighting, self.table.alpha)

    def per_solve(self, amount: TrialAmount) -> Estimate:
        """Return the amount that all trials used, for each one that was resolved."""
        means = self.arm.means(amount)
        if means is None:
            return _NO_ESTIMATE
        counts = self.arm.counts
        weighting = self.table.weighting(counts.tasks)
        return per_solve(means, counts.passes, counts.trials, weighting, self.table.alpha)

    def cost_per_solve(self) -> Estimate:
        """Return the dollars for each solve. If a cost is incomplete, the interval has no top."""
        cost = self.per_solve(lambda row: row.cost_usd)
        if cost.high is None or all(row.whole_cost is not None for row in self.arm.rows):
            return cost
        return Estimate(cost.value, cost.low, None, cost.level)

    def acceptance_rate(self) -> Estimate:
        """Return the share accepted, among the resolved patches that a person has reviewed."""
        return self.share(
            lambda row: bool(row.review and row.review.accepted), among=lambda row: bool(row.review)
        )

    def review_seconds(self) -> Estimate:
        """Return the mean time of the reviews that were timed."""
        seconds = floats([(row.review.seconds or 0) if row.review else 0 for row in self.arm.rows])
        totals = self.arm.sums(seconds)
        is_timed = totals > 0
        if not is_timed.any():
            return _NO_ESTIMATE
        reviews = self.arm.sums(floats(seconds > 0))
        weighting = self.table.weighting(self.arm.counts.tasks[is_timed])
        return positive_mean(totals[is_timed] / reviews[is_timed], weighting, self.table.alpha)

    def mean(self, amount: TrialAmount) -> float | None:
        """Return the weighted mean over tasks of an amount for one trial."""
        means = self.arm.means(amount)
        if means is None:
            return None
        return float(self.table.weighting(self.arm.counts.tasks).weights @ means)

    def time_quantile(self, share: float) -> Estimate:
        """Return a quantile of a trial's time. An unknown time widens the interval."""
        seconds = floats([np.nan if row.seconds is None else row.seconds for row in self.arm.rows])
        is_unknown = np.isnan(seconds)
        if is_unknown.all():
            return _NO_ESTIMATE
        weighting = self.table.weighting(self.arm.counts.tasks)

        def with_unknown_as(time: float) -> Estimate:
            filled = np.where(is_unknown, time, seconds)
            return quantile(filled, self.arm.row_tasks, share, weighting, self.table.alpha)

        fast = with_unknown_as(0)
        if not is_unknown.any():
            return fast
        slow = with_unknown_as(np.inf)
        value = fast.value if fast.value == slow.value else None
        return Estimate(value, fast.low, None if slow.high == np.inf else slow.high, fast.level)
