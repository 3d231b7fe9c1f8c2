"""Each arm's numbers, with their uncertainty."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from fairtrial.analysis import cautions
from fairtrial.analysis.table import Counts, Table, pair
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA
from fairtrial.stats.difference import paired
from fairtrial.stats.ranks import rank_intervals
from fairtrial.stats.rate import all_of, any_of, rate
from fairtrial.stats.ratio import per_solve

UNKNOWN = Estimate(None, None, None)
MAX_K = 20


@dataclass(frozen=True)
class Rank:
    low: int
    high: int


@dataclass(frozen=True)
class ArmScore:
    name: str
    model: str | None
    harness: str | None
    tasks: int
    trials: int
    resolve_rate: Estimate
    resolve_rate_without_infrastructure: Estimate
    pass_at_k: dict[str, float]
    pass_hat_k: dict[str, float]
    rank: Rank
    cost_usd: float | None
    cost_complete: bool
    cost_per_solve_usd: Estimate


@dataclass(frozen=True)
class Scorecard:
    source: str
    arms: list[ArmScore]
    stopped_early: bool
    warnings: list[str]


def rate_of(table: Table, counts: Counts, alpha: float = ALPHA) -> Estimate:
    if not len(counts.tasks):
        return UNKNOWN
    return rate(counts.passes, counts.trials, table.design(counts.tasks), alpha)


def score(table: Table) -> Scorecard:
    arms = [
        _score_arm(table, name, rank) for name, rank in zip(table.arms, _ranks(table), strict=True)
    ]
    arms.sort(key=lambda arm: (-round(arm.resolve_rate.value or 0, 12), arm.name))
    warnings = [*table.warnings, *cautions.about_arms(table, list(table.arms))]
    return Scorecard(table.source.name, arms, False, warnings)


def _ranks(table: Table) -> list[Rank]:
    counts, pairs = [arm.counts for arm in table.arms.values()], {}
    for left, right in itertools.combinations(range(len(counts)), 2):
        a, b = pair(counts[left], counts[right])
        if len(a.tasks):
            pairs[left, right] = paired(b.shares - a.shares, table.design(a.tasks))
    return [Rank(*interval) for interval in rank_intervals(len(counts), pairs)]


def _score_arm(table: Table, name: str, rank: Rank) -> ArmScore:
    arm, info = table.arms[name], table.source.arms[name]
    counts = arm.counts
    ks = range(1, min(int(counts.trials.min()), MAX_K) + 1) if arm.rows else ()
    weights = table.design(counts.tasks).weights if arm.rows else counts.trials
    known = [row.cost_usd for row in arm.rows if row.cost_usd is not None]
    costs = arm.means(lambda row: row.cost_usd)
    return ArmScore(
        name=name,
        model=info.model,
        harness=info.harness,
        tasks=len(counts.tasks),
        trials=len(arm.rows),
        resolve_rate=rate_of(table, counts),
        resolve_rate_without_infrastructure=rate_of(table, arm.without_infrastructure),
        pass_at_k={
            str(k): round(float(weights @ any_of(counts.passes, counts.trials, k)), 12) for k in ks
        },
        pass_hat_k={
            str(k): round(float(weights @ all_of(counts.passes, counts.trials, k)), 12) for k in ks
        },
        rank=rank,
        cost_usd=round(sum(known) + info.discarded_usd, 8) if known else None,
        cost_complete=costs is not None
        and all(not r.metering or r.metering.cost_complete for r in arm.rows),
        cost_per_solve_usd=UNKNOWN
        if costs is None
        else per_solve(costs, counts.passes, counts.trials, table.design(counts.tasks)),
    )
