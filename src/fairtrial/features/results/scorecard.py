"""Each arm's numbers, with their uncertainty."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from fairtrial.features.results.contrast import model_comparisons
from fairtrial.features.results.measures import TAIL_QUANTILE, Measures, rate_of
from fairtrial.features.results.model_or_harness import GridSplit, split_grid
from fairtrial.features.results.review_scores import (
    JudgeScores,
    ReviewScores,
    failure_causes,
    judge_scores,
    review_scores,
)
from fairtrial.features.results.source import FailureKind, OtherRun, TaskInfo, Trial
from fairtrial.features.results.table import UNCATEGORISED, ResultsTable
from fairtrial.features.results.warnings import coverage_warnings, evidence_warnings, token_warning
from fairtrial.output.format import percent
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import Floats
from fairtrial.stats.ranks import all_pairs, rank_intervals
from fairtrial.stats.rate import chance_all_pass, chance_any_passes

_MAX_K = 20
_MAX_CATEGORIES = 50
_MAX_TOKEN_WARNINGS = 10
_SATURATED_RATE = 0.9
_SCORES_KEYS = """
    tasks trials resolve_rate resolve_rate_without_infrastructure resolve_rate_without_flagged
    flagged_passes regression_rate cost_per_solve_usd cost_usd cost_complete pass_at_k pass_hat_k
    seconds_per_solve median_seconds tail_seconds tokens_per_task tool_calls retries failure_rates
    stops grades timeouts flipping_tasks causes review judge
"""


@json_keys("low high")
@dataclass(frozen=True)
class Rank:
    """The best and the worst rank that an arm may have, where 1 is the top."""

    low: int
    high: int


@json_keys(_SCORES_KEYS)
@dataclass(frozen=True)
class Scores:
    """An arm's numbers on some tasks. Amounts are means for one trial unless named otherwise."""

    tasks: int
    trials: int
    resolve_rate: Estimate
    resolve_rate_without_infrastructure: Estimate
    resolve_rate_without_flagged: Estimate
    flagged_passes: int
    regression_rate: Estimate
    cost_per_solve_usd: Estimate
    cost_usd: float | None
    cost_complete: bool
    pass_at_k: dict[str, float]
    pass_hat_k: dict[str, float]
    seconds_per_solve: Estimate
    median_seconds: Estimate
    tail_seconds: Estimate
    tokens_per_task: float | None
    tool_calls: float | None
    retries: float | None
    failure_rates: dict[str, Estimate]
    stops: dict[str, int]
    grades: dict[str, int]
    timeouts: dict[str, int]
    flipping_tasks: int | None
    causes: dict[str, int]
    review: ReviewScores | None
    judge: JudgeScores | None


@json_keys(
    f"{_SCORES_KEYS} name model harness rank missing_tasks extra_tasks categories prompt_kinds"
)
@dataclass(frozen=True)
class ArmScore(Scores):
    """An arm's numbers on all its tasks, with its rank and its numbers on parts of the suite."""

    name: str
    model: str | None
    harness: str | None
    rank: Rank
    missing_tasks: list[str]
    extra_tasks: list[str]
    categories: dict[str, Scores]
    prompt_kinds: dict[str, Scores]


@json_keys(
    "source scope arms model_comparisons model_or_harness manual_fix_seconds stopped_early "
    "earlier_runs warnings warning_codes",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class Scorecard(HasWarnings):
    """Every arm's scores, highest first. `model_comparisons` groups arms alike but in model."""

    source: str
    scope: str
    arms: list[ArmScore]
    model_comparisons: list[list[str]]
    model_or_harness: GridSplit | None
    manual_fix_seconds: float | None
    stopped_early: bool
    earlier_runs: Sequence[OtherRun]
    warnings: Sequence[CodedWarning]


def score(table: ResultsTable) -> Scorecard:
    """Return the scorecard of every arm in a table."""
    source = table.source
    by_category = _split_table(table, lambda task: task.category)
    by_prompt = _split_table(table, lambda task: task.prompt)
    arms = []
    for (name, arm), rank in zip(source.arms.items(), _ranks(table), strict=True):
        scores = _scores(table, name)
        if scores.cost_usd is not None or arm.discarded_usd:
            total = round((scores.cost_usd or 0) + arm.discarded_usd, 8)
            is_complete = scores.cost_complete and arm.discarded_complete
            scores = replace(scores, cost_usd=total, cost_complete=is_complete)
        missing, extra = table.missing_and_extra_tasks(name)
        arm_score = ArmScore(
            **vars(scores),  # Exactly the fields that ArmScore inherits.
            name=name,
            model=arm.model,
            harness=arm.harness,
            rank=rank,
            missing_tasks=missing,
            extra_tasks=extra,
            categories=_scores_by_part(by_category, name),
            prompt_kinds=_scores_by_part(by_prompt, name),
        )
        arms.append(arm_score)
    arms.sort(key=lambda arm: (-round(arm.resolve_rate.value or 0, 12), arm.name))
    names = [arm.name for arm in arms]
    all_tasks = np.arange(len(table.tasks))
    return Scorecard(
        source=source.name,
        scope=table.describe_scope(all_tasks),
        arms=arms,
        model_comparisons=model_comparisons(source.arms[name] for name in names),
        model_or_harness=split_grid(table),
        manual_fix_seconds=source.manual_seconds,
        stopped_early=source.early_stop is not None,
        earlier_runs=source.earlier_runs,
        warnings=[
            *evidence_warnings(table, names, all_tasks),
            *coverage_warnings(table),
            *_ranking_warnings(arms),
        ],
    )


def _split_table(
    table: ResultsTable, label_of: Callable[[TaskInfo], str | None]
) -> dict[str, ResultsTable]:
    """Return a table for each label of the tasks, unless there is only one or too many to show."""
    source = table.source
    labels = {name: label_of(task) or UNCATEGORISED for name, task in source.tasks.items()}
    distinct_labels = sorted(set(labels.values()))
    if not 1 < len(distinct_labels) <= _MAX_CATEGORIES:
        return {}
    trials: dict[str, list[Trial]] = defaultdict(list)
    for trial in source.trials:
        trials[labels[trial.task]].append(trial)
    parts = {}
    for label in distinct_labels:
        tasks = {name: task for name, task in source.tasks.items() if labels[name] == label}
        parts[label] = ResultsTable(replace(source, tasks=tasks, trials=trials[label], weights={}))
    return parts


def _scores_by_part(parts: dict[str, ResultsTable], arm: str) -> dict[str, Scores]:
    return {label: _scores(part, arm) for label, part in parts.items() if part.arms[arm].rows}


def _ranks(table: ResultsTable) -> list[Rank]:
    """Return each arm's rank. For speed, arms that ran the same tasks are compared as a group."""
    counts = [arm.counts for arm in table.arms.values()]
    gaps = np.zeros((len(counts), len(counts)))
    p_values = np.ones_like(gaps)
    arms_by_tasks: dict[bytes, list[int]] = defaultdict(list)
    for index, arm_counts in enumerate(counts):
        arms_by_tasks[arm_counts.tasks.tobytes()].append(index)
    groups = [
        (arms, counts[arms[0]].tasks, np.array([counts[arm].shares for arm in arms]))
        for arms in arms_by_tasks.values()
    ]
    for group_a, group_b in itertools.combinations_with_replacement(groups, 2):
        arms_a, tasks_a, shares_a = group_a
        arms_b, tasks_b, shares_b = group_b
        tasks, in_a, in_b = np.intersect1d(
            tasks_a, tasks_b, assume_unique=True, return_indices=True
        )
        if len(tasks):
            gap, p_value = all_pairs(shares_a[:, in_a], shares_b[:, in_b], table.weighting(tasks))
            gaps[np.ix_(arms_a, arms_b)] = gap
            gaps[np.ix_(arms_b, arms_a)] = -gap.T
            p_values[np.ix_(arms_a, arms_b)] = p_value
            p_values[np.ix_(arms_b, arms_a)] = p_value.T
    return [Rank(*interval) for interval in rank_intervals(gaps, p_values, table.alpha)]


def _scores(table: ResultsTable, name: str) -> Scores:
    measures = Measures(table, name)
    arm = table.arms[name]
    counts = arm.counts
    rows = arm.rows
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    flipping = int(np.count_nonzero((counts.passes > 0) & (counts.passes < counts.trials)))
    return Scores(
        tasks=len(counts.tasks),
        trials=len(rows),
        resolve_rate=measures.resolve_rate(),
        resolve_rate_without_infrastructure=rate_of(table, arm.without_infrastructure),
        resolve_rate_without_flagged=rate_of(table, arm.without_flagged),
        flagged_passes=arm.flagged_passes,
        regression_rate=measures.regression_rate(),
        cost_per_solve_usd=measures.cost_per_solve(),
        cost_usd=round(sum(costs), 8) if costs else None,
        cost_complete=bool(rows) and all(row.whole_cost is not None for row in rows),
        pass_at_k=_rates_by_k(table, name, chance_any_passes),
        pass_hat_k=_rates_by_k(table, name, chance_all_pass),
        seconds_per_solve=measures.per_solve(lambda row: row.seconds),
        median_seconds=measures.time_quantile(0.5),
        tail_seconds=measures.time_quantile(TAIL_QUANTILE),
        tokens_per_task=measures.mean(lambda row: row.tokens),
        tool_calls=measures.mean(lambda row: row.metering.tool_calls if row.metering else None),
        retries=measures.mean(lambda row: row.metering.retries if row.metering else None),
        failure_rates={kind: measures.failure_rate(kind) for kind in get_args(FailureKind)},
        stops=dict(Counter(row.stop for row in rows if row.stop).most_common()),
        grades=dict(Counter(row.grade for row in rows if row.grade).most_common()),
        timeouts=dict(Counter(row.during or "unknown" for row in rows if row.stop == "timeout")),
        flipping_tasks=flipping if len(rows) > len(counts.tasks) else None,
        causes=failure_causes(rows),
        review=review_scores(measures),
        judge=judge_scores(measures),
    )


def _rates_by_k(
    table: ResultsTable, name: str, chance: Callable[[Floats, Floats, int], Floats]
) -> dict[str, float]:
    """Return the mean chance that k trials succeed, for each k that every task has trials for."""
    counts = table.arms[name].counts
    if not len(counts.tasks):
        return {}
    weights = table.weighting(counts.tasks).weights
    return {
        str(k): round(float(weights @ chance(counts.passes, counts.trials, k)), 12)
        for k in range(1, min(int(counts.trials.min()), _MAX_K) + 1)
    }


def _ranking_warnings(ranked_arms: Sequence[ArmScore]) -> Iterator[CodedWarning]:
    agents = [arm for arm in ranked_arms if arm.harness not in ("reference", "noop") and arm.trials]
    if len(agents) < 2:
        return
    for higher, lower in itertools.islice(itertools.pairwise(agents), _MAX_TOKEN_WARNINGS):
        if (higher.resolve_rate.value or 0) > (lower.resolve_rate.value or 0):
            yield from token_warning(
                higher.name, higher.tokens_per_task, lower.name, lower.tokens_per_task
            )
    best, second_best = (arm.resolve_rate.value or 0 for arm in agents[:2])
    if second_best >= _SATURATED_RATE:
        text = (
            "The suite is too saturated to rank the leaders: two or more resolve "
            f"{percent(second_best)} or above. Add harder tasks."
        )
        yield CodedWarning(WarningCode.SUITE_SATURATED, text)
    elif best <= 1 - _SATURATED_RATE:
        text = (
            f"The suite is too hard to rank these arms: the best resolves {percent(best)}. Read "
            "some failures with `fairtrial trials`."
        )
        yield CodedWarning(WarningCode.SUITE_TOO_HARD, text)
