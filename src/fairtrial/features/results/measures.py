"""One arm's estimates, with what people and a model judge made of its patches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairtrial.features.results.source import FailureKind, Trial
from fairtrial.features.results.table import Counts, ResultsTable, TrialAmount, TrialTest
from fairtrial.output.json import json_keys
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import Floats, Ints, floats
from fairtrial.stats.estimates import (
    chance_all_pass,
    per_solve,
    positive_mean,
    quantile,
    rate,
    share_rate,
)

_MAX_K = 20
_OPINIONS = ("pass", "fail", "unknown")
_NO_ESTIMATE = Estimate(None, None, None)
_TAIL_QUANTILE = 0.9
TAIL_TIME = f"{100 * _TAIL_QUANTILE:.0f}th percentile time"


@json_keys("patches acceptance_rate seconds_per_patch")
@dataclass(frozen=True)
class ReviewScores:
    """People's reviews of an arm's resolved patches."""

    patches: int
    acceptance_rate: Estimate
    seconds_per_patch: Estimate


@json_keys("model label dimensions compared agreement")
@dataclass(frozen=True)
class JudgeScores:
    """A model's opinions, and its agreement with people where both gave a yes or a no."""

    model: str
    dimensions: dict[str, dict[str, int]]
    compared: int
    agreement: Estimate
    label: str = "model-labelled"


def rate_of(table: ResultsTable, counts: Counts) -> Estimate:
    """Return the rate that counts give, under the table's weights and clusters."""
    if not len(counts.tasks):
        return _NO_ESTIMATE
    return rate(counts.passes, counts.trials, table.weighting(counts.tasks), table.alpha)


class Measures:
    """The estimates for one arm. One that the source lacks the data for has no value."""

    def __init__(self, table: ResultsTable, name: str, tasks: Ints | None = None) -> None:
        self.table = table
        self.arm = table.arms[name] if tasks is None else table.arms[name].on_tasks(tasks)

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

        def could_show_one(row: Trial) -> bool:
            has_other_tests = row.regression_check_reason != "own_verifier"
            return (row.resolved and has_other_tests) or row.grade == "regression"

        return self.share(lambda row: row.grade == "regression", among=could_show_one)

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

    def rates_by_k(self, chance: Callable[[Floats, Floats, int], Floats]) -> dict[str, float]:
        """Return the mean chance that k trials succeed, for each k that every task allows."""
        counts = self.arm.counts
        if not len(counts.tasks):
            return {}
        weights = self.table.weighting(counts.tasks).weights
        return {
            str(k): round(float(weights @ chance(counts.passes, counts.trials, k)), 12)
            for k in range(1, min(int(counts.trials.min()), _MAX_K) + 1)
        }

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
        if cost.high is None or self.is_cost_complete():
            return cost
        return Estimate(cost.value, cost.low, None, cost.level)

    def cost_per_trial(self) -> Estimate:
        """Return the dollars for each trial, if all of them are known and any were spent."""
        means = self.arm.means(lambda row: row.whole_cost)
        if means is None or not means.any():
            return _NO_ESTIMATE
        return positive_mean(means, self.table.weighting(self.arm.counts.tasks), self.table.alpha)

    def is_cost_complete(self) -> bool:
        """Return whether it has trials, and the whole cost of each is known."""
        return bool(self.arm.rows) and all(row.whole_cost is not None for row in self.arm.rows)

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

    def tail_seconds(self) -> Estimate:
        """Return the time that only the slowest trials exceed."""
        return self.time_quantile(_TAIL_QUANTILE)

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

    def review_scores(self) -> ReviewScores | None:
        """Return the scores from people's reviews, if there are any."""
        if patches := sum(1 for row in self.arm.rows if row.labels and row.review):
            return ReviewScores(patches, self.acceptance_rate(), self.review_seconds())
        return None

    def judge_scores(self) -> JudgeScores | None:
        """Return the scores from a model's judgements, if there are any."""
        rows = self.arm.rows
        judgements = [j for row in rows if row.labels for j in row.labels.judgements.values()]
        if not judgements:
            return None
        dimensions: dict[str, dict[str, int]] = {}
        for judgement in judgements:
            counts = dimensions.setdefault(judgement.dimension, dict.fromkeys(_OPINIONS, 0))
            counts[judgement.opinion] += 1
        compared = sum(1 for row in rows if _judge_agrees(row) is not None)
        agreement = self.share(
            lambda row: bool(_judge_agrees(row)), among=lambda row: _judge_agrees(row) is not None
        )
        return JudgeScores(judgements[0].model, dimensions, compared, agreement)


def _judge_agrees(row: Trial) -> bool | None:
    """Return whether the judge and the reviewer agree, or None unless both decided."""
    if row.review and row.labels and row.labels.overall_opinion in ("pass", "fail"):
        return row.review.accepted == (row.labels.overall_opinion == "pass")
    return None
