"""Each arm's numbers, with their uncertainty."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairtrial.features.results import warnings as cautions
from fairtrial.features.results.contrast import model_comparisons
from fairtrial.features.results.measures import TAIL, Measures, rate_of
from fairtrial.features.results.model_or_harness import GridSplit, split_grid
from fairtrial.features.results.review_scores import Judged, Reviewed, causes, judged, reviewed
from fairtrial.features.results.source import OtherRun, TaskInfo, Trial
from fairtrial.features.results.table import UNCATEGORISED, ResultsTable
from fairtrial.output.format import percent
from fairtrial.records.estimate import Estimate
from fairtrial.stats.ranks import all_pairs, rank_intervals
from fairtrial.stats.rate import all_of, any_of

MAX_K, MAX_CATEGORIES = 20, 50
SATURATED = 0.9


@dataclass(frozen=True)
class Rank:
    low: int
    high: int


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
    review: Reviewed | None
    judge: Judged | None


@dataclass(frozen=True)
class ArmScore(Scores):
    name: str
    model: str | None
    harness: str | None
    rank: Rank
    missing_tasks: list[str]
    extra_tasks: list[str]
    categories: dict[str, Scores]
    prompt_kinds: dict[str, Scores]


@dataclass(frozen=True)
class Scorecard:
    """`model_comparisons` are groups of arms that differ in nothing recorded but their model."""

    source: str
    scope: str
    arms: list[ArmScore]
    model_comparisons: list[list[str]]
    model_or_harness: GridSplit | None
    manual_fix_seconds: float | None
    stopped_early: bool
    earlier_runs: Sequence[OtherRun]
    warnings: list[str]


def score(table: ResultsTable) -> Scorecard:
    source = table.source
    by_category = dict(_parts(table, lambda task: task.category))
    by_prompt = dict(_parts(table, lambda task: task.prompt))
    arms = []
    for (name, info), rank in zip(source.arms.items(), _ranks(table), strict=True):
        own = _scores(table, name)
        if own.cost_usd is not None or info.discarded_usd:
            total = round((own.cost_usd or 0) + info.discarded_usd, 8)
            own = replace(
                own, cost_usd=total, cost_complete=own.cost_complete and info.discarded_complete
            )
        categories = {
            c: _scores(part, name) for c, part in by_category.items() if part.arms[name].rows
        }
        missing, extra = table.uneven(name)
        arms.append(
            ArmScore(
                **vars(own),
                name=name,
                model=info.model,
                harness=info.harness,
                rank=rank,
                missing_tasks=missing,
                extra_tasks=extra,
                categories=categories,
                prompt_kinds={
                    kind: _scores(part, name)
                    for kind, part in by_prompt.items()
                    if part.arms[name].rows
                },
            )
        )
    arms.sort(key=lambda arm: (-round(arm.resolve_rate.value or 0, 12), arm.name))
    names = [arm.name for arm in arms]
    return Scorecard(
        source=source.name,
        scope=cautions.scope(table),
        arms=arms,
        model_comparisons=model_comparisons(source.arms[name] for name in names),
        model_or_harness=split_grid(table),
        manual_fix_seconds=source.manual_seconds,
        stopped_early=source.stop is not None,
        earlier_runs=source.earlier_runs,
        warnings=[
            *cautions.about(table, names),
            *cautions.about_coverage(table),
            *_about_ranking(arms),
        ],
    )


def _parts(
    table: ResultsTable, label: Callable[[TaskInfo], str | None]
) -> Iterator[tuple[str, ResultsTable]]:
    source = table.source
    of = {name: label(info) or UNCATEGORISED for name, info in source.tasks.items()}
    if not 1 < len(names := sorted(set(of.values()))) <= MAX_CATEGORIES:
        return
    rows: dict[str, list[Trial]] = defaultdict(list)
    for trial in source.trials:
        rows[of[trial.task]].append(trial)
    for name in names:
        tasks = {task: info for task, info in source.tasks.items() if of[task] == name}
        yield name, ResultsTable(replace(source, tasks=tasks, trials=rows[name], weights={}))


def _ranks(table: ResultsTable) -> list[Rank]:
    counts = [arm.counts for arm in table.arms.values()]
    gaps, p_values = np.zeros((len(counts),) * 2), np.ones((len(counts),) * 2)
    # Arms that ran the same tasks are compared all at once.
    alike: dict[bytes, list[int]] = defaultdict(list)
    for place, found in enumerate(counts):
        alike[found.tasks.tobytes()].append(place)
    groups = [
        (places, counts[places[0]].tasks, np.array([counts[p].shares for p in places]))
        for places in alike.values()
    ]
    for (left, ours, a), (right, theirs, b) in itertools.combinations_with_replacement(groups, 2):
        shared, i, j = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        if len(shared):
            gap, p = all_pairs(a[:, i], b[:, j], table.design(shared))
            gaps[np.ix_(left, right)], gaps[np.ix_(right, left)] = gap, -gap.T
            p_values[np.ix_(left, right)], p_values[np.ix_(right, left)] = p, p.T
    return [Rank(*interval) for interval in rank_intervals(gaps, p_values, table.alpha)]


def _scores(table: ResultsTable, name: str) -> Scores:
    arm, measures = table.arms[name], Measures(table, name)
    counts, rows = arm.counts, arm.rows
    ks = range(1, min(int(counts.trials.min()), MAX_K) + 1) if rows else ()
    weights = table.design(counts.tasks).weights if rows else counts.trials
    known = [row.cost_usd for row in rows if row.cost_usd is not None]
    flipping = int(np.sum((counts.passes > 0) & (counts.passes < counts.trials)))
    flagged = sum(bool(row.flags) and row.resolved and row.is_suspect for row in rows)
    unflagged = arm.count(lambda row: row.resolved and not row.is_suspect) if flagged else counts
    return Scores(
        resolve_rate_without_flagged=rate_of(table, unflagged),
        flagged_passes=flagged,
        causes=causes(rows),
        review=reviewed(measures),
        judge=judged(measures),
        tasks=len(counts.tasks),
        trials=len(rows),
        resolve_rate=rate_of(table, counts),
        resolve_rate_without_infrastructure=rate_of(table, arm.without_infrastructure),
        regression_rate=measures.regression_rate(),
        cost_per_solve_usd=measures.cost_per_solve(),
        cost_usd=round(sum(known), 8) if known else None,
        cost_complete=bool(rows) and all(row.whole_cost is not None for row in rows),
        pass_at_k={
            str(k): round(float(weights @ any_of(counts.passes, counts.trials, k)), 12) for k in ks
        },
        pass_hat_k={
            str(k): round(float(weights @ all_of(counts.passes, counts.trials, k)), 12) for k in ks
        },
        seconds_per_solve=measures.per_solve(lambda row: row.seconds),
        median_seconds=measures.time(0.5),
        tail_seconds=measures.time(TAIL),
        tokens_per_task=measures.mean(lambda row: row.tokens),
        tool_calls=measures.mean(lambda row: row.metering.tool_calls if row.metering else None),
        retries=measures.mean(lambda row: row.metering.retries if row.metering else None),
        failure_rates={
            kind: measures.failure_rate(kind) for kind in ("agent", "policy", "infrastructure")
        },
        stops=dict(Counter(row.stop for row in rows if row.stop).most_common()),
        grades=dict(Counter(row.grade for row in rows if row.grade).most_common()),
        timeouts=dict(Counter(row.during or "unknown" for row in rows if row.stop == "timeout")),
        flipping_tasks=flipping if len(rows) > len(counts.tasks) else None,
    )


def _about_ranking(arms: Sequence[ArmScore]) -> Iterator[str]:
    """`arms` has the highest score first."""
    real = [arm for arm in arms if arm.harness not in ("reference", "noop") and arm.trials]
    for higher, lower in itertools.islice(itertools.pairwise(real), 10):
        is_higher = (higher.resolve_rate.value or 0) > (lower.resolve_rate.value or 0)
        if is_higher and (
            said := cautions.about_tokens(
                higher.name, higher.tokens_per_task, lower.name, lower.tokens_per_task
            )
        ):
            yield said
    if len(real) > 1 and (second := real[1].resolve_rate.value or 0) >= SATURATED:
        yield (
            "The suite is too saturated to rank the leaders: two or more resolve "
            f"{percent(second)} or above. Add harder tasks."
        )
    elif len(real) > 1 and (first := real[0].resolve_rate.value or 0) <= 1 - SATURATED:
        yield (
            f"The suite is too hard to rank these arms: the best resolves {percent(first)}. Read "
            "some failures with `fairtrial trials`."
        )
