"""Each arm's numbers with their uncertainty, and how far models and harnesses explain them."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.measures import JudgeScores, Measures, ReviewScores, rate_of
from fairtrial.features.results.quality import PatchSize, patch_size, quality_rates
from fairtrial.features.results.ranks import Rank, Ranking
from fairtrial.features.results.setup_use import (
    ArmSetupUse,
    arm_setup_use,
    same_requests_warning,
    sent_the_same,
)
from fairtrial.features.results.source import ArmInfo, FailureKind, OtherRun, TaskInfo, Trial
from fairtrial.features.results.table import UNCATEGORISED, Counts, ResultsTable
from fairtrial.features.results.warnings import (
    coverage_warnings,
    evidence_warnings,
    request_warnings,
    token_warning,
)
from fairtrial.output.format import UNKNOWN, percent
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.records.arm import KNOWN_RESULTS
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import floats
from fairtrial.stats.decomposition import Effect, Split, split_effects
from fairtrial.stats.estimates import chance_all_pass, chance_any_passes

_MIN_SHARED_TASKS = 3
_MAX_CATEGORIES = 50
_MAX_TOKEN_WARNINGS = 10
_MAX_SAME_PAIRS = 3
SATURATED_RATE = 0.9
_SCORES_KEYS = """
    tasks trials resolve_rate resolve_rate_without_infrastructure resolve_rate_without_flagged
    flagged_passes regression_rate cost_per_solve_usd cost_usd cost_complete pass_at_k pass_hat_k
    seconds_per_solve median_seconds tail_seconds tokens_per_task tool_calls retries failure_rates
    stops grades timeouts flipping_tasks causes review judge
"""
# The statistics import nothing of the output, so their keys are declared here.
json_keys("size variance")(Effect)


@json_keys("models harnesses tasks model harness interaction harness_to_model")
@dataclass(frozen=True)
class GridSplit(Split):
    """The effects of the model, the harness and their interaction, on the tasks that all ran."""

    models: list[str]
    harnesses: list[str]
    tasks: int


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
    f"{_SCORES_KEYS} name model harness rank missing_tasks extra_tasks categories prompt_kinds "
    "sizes quality patch_size setup_use"
)
@dataclass(frozen=True)
class ArmScore(Scores):
    """An arm's numbers on all its tasks, with its rank and its numbers on parts of the suite.

    An arm that the stopping rule dropped has no rank.
    """

    name: str
    model: str | None
    harness: str | None
    rank: Rank | None
    quality: dict[str, Estimate]
    patch_size: PatchSize | None
    setup_use: ArmSetupUse | None
    missing_tasks: list[str]
    extra_tasks: list[str]
    categories: dict[str, Scores]
    prompt_kinds: dict[str, Scores]
    sizes: dict[str, Scores]


@json_keys(
    "source scope arms model_comparisons model_or_harness manual_fix_seconds "
    "reference_acceptance_rate stopped_early earlier_runs warnings warning_codes",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class Scorecard(HasWarnings):
    """Every arm's scores, highest first.

    Each list in `model_comparisons` names arms that differ only in their model.
    """

    source: str
    scope: str
    arms: list[ArmScore]
    ranking: Ranking = field(compare=False, repr=False)
    model_comparisons: list[list[str]]
    model_or_harness: GridSplit | None
    manual_fix_seconds: float | None
    reference_acceptance_rate: Estimate | None
    stopped_early: bool
    earlier_runs: Sequence[OtherRun]
    warnings: Sequence[CodedWarning]


def score(table: ResultsTable) -> Scorecard:
    """Return the scorecard of every arm in a table."""
    source = table.source
    by_category = _split_table(table, lambda task: task.category)
    by_prompt = _split_table(table, lambda task: task.prompt)
    by_size = _split_table(table, lambda task: task.size)
    arms = []
    ranking = Ranking(table, [name for name in table.arms if name not in source.dropped])
    rank_of = ranking.ranks()
    for name, arm in source.arms.items():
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
            rank=rank_of.get(name),
            quality=quality_rates(table, name),
            patch_size=patch_size(table.arms[name].rows),
            setup_use=arm_setup_use(table, name),
            missing_tasks=missing,
            extra_tasks=extra,
            categories=_scores_by_part(by_category, name),
            prompt_kinds=_scores_by_part(by_prompt, name),
            sizes=_scores_by_part(by_size, name),
        )
        arms.append(arm_score)
    arms.sort(key=lambda arm: (not arm.rank, -round(arm.resolve_rate.value or 0, 12), arm.name))
    names = [arm.name for arm in arms]
    all_tasks = np.arange(len(table.tasks))
    model_comparisons = _model_comparisons(source.arms[name] for name in names)
    groups = [[source.arms[name] for name in group] for group in model_comparisons]
    return Scorecard(
        source=source.name,
        scope=table.describe_scope(all_tasks),
        arms=arms,
        ranking=ranking,
        model_comparisons=model_comparisons,
        model_or_harness=_split_grid(table),
        manual_fix_seconds=source.manual_seconds,
        reference_acceptance_rate=_reference_acceptance(table),
        stopped_early=source.early_stop is not None,
        earlier_runs=source.earlier_runs,
        warnings=[
            *evidence_warnings(table, names, all_tasks),
            *coverage_warnings(table),
            *_same_requests_warnings(table),
            *itertools.chain.from_iterable(map(request_warnings, groups)),
            *_ranking_warnings(table, arms),
        ],
    )


def _same_requests_warnings(table: ResultsTable) -> Iterator[CodedWarning]:
    """Warn of the first few pairs of arms whose difference never reached a model."""
    metered = [name for name, arm in table.arms.items() if any(row.setup_use for row in arm.rows)]
    same = (pair for pair in itertools.combinations(metered, 2) if sent_the_same(table, pair))
    return map(same_requests_warning, itertools.islice(same, _MAX_SAME_PAIRS))


def _reference_acceptance(table: ResultsTable) -> Estimate | None:
    """Return the share of reference fixes that a reviewer accepted, if any was reviewed."""
    reviews = table.source.reference_reviews
    tasks = np.flatnonzero([name in reviews for name in table.tasks])
    accepted = floats([reviews[table.tasks[index]] for index in tasks])
    return rate_of(table, Counts(tasks, accepted, np.ones(len(tasks)))) if len(tasks) else None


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
        cost_complete=measures.is_cost_complete(),
        pass_at_k=measures.rates_by_k(chance_any_passes),
        pass_hat_k=measures.rates_by_k(chance_all_pass),
        seconds_per_solve=measures.per_solve(lambda row: row.seconds),
        median_seconds=measures.time_quantile(0.5),
        tail_seconds=measures.tail_seconds(),
        tokens_per_task=measures.mean(lambda row: row.tokens),
        tool_calls=measures.mean(lambda row: row.metering.tool_calls if row.metering else None),
        retries=measures.mean(lambda row: row.metering.retries if row.metering else None),
        failure_rates={kind: measures.failure_rate(kind) for kind in get_args(FailureKind)},
        stops=dict(Counter(row.stop for row in rows if row.stop).most_common()),
        grades=dict(Counter(row.grade for row in rows if row.grade).most_common()),
        timeouts=dict(Counter(row.during or "unknown" for row in rows if row.stop == "timeout")),
        flipping_tasks=flipping if len(rows) > len(counts.tasks) else None,
        causes=_failure_causes(rows),
        review=measures.review_scores(),
        judge=measures.judge_scores(),
    )


def _failure_causes(rows: Sequence[Trial]) -> dict[str, int]:
    """Count the failures by cause, the most common first. It is empty if no cause is known."""
    counts = Counter(row.cause for row in rows if not row.resolved)
    return dict(counts.most_common()) if counts.keys() - {UNKNOWN} else {}


def _model_comparisons(arms: Iterable[ArmInfo]) -> list[list[str]]:
    """Return the groups of arms that differ in their model and in no other recorded condition."""
    groups: dict[Conditions, list[ArmInfo]] = defaultdict(list)
    for arm in arms:
        if arm.harness and (arm.model or arm.run):
            groups[arm.conditions.of_kind("harness", "limits", "machine", "grader")].append(arm)
    return [
        [arm.name for arm in group]
        for group in groups.values()
        if len({arm.conditions.of_kind("model") for arm in group}) > 1
    ]


def _split_grid(table: ResultsTable) -> GridSplit | None:
    """Return the split, or None unless each model ran once under each harness."""
    arms = [arm for arm in table.source.arms.values() if arm.model and arm.harness]
    cells = {(_model_name(arm), arm.harness or ""): table.arms[arm.name].counts for arm in arms}
    models = sorted({model for model, _ in cells})
    harnesses = sorted({harness for _, harness in cells})
    is_complete = len(models) * len(harnesses) == len(cells) == len(arms)
    if min(len(models), len(harnesses)) < 2 or not is_complete:
        return None
    tasks = functools.reduce(np.intersect1d, (counts.tasks for counts in cells.values()))
    if len(tasks) < _MIN_SHARED_TASKS:
        return None
    shares = {cell: counts.shares[np.isin(counts.tasks, tasks)] for cell, counts in cells.items()}
    grid = np.array([[shares[model, harness] for harness in harnesses] for model in models])
    units = table.family_means(tasks, np.moveaxis(grid, source=2, destination=0))
    if len(units) < _MIN_SHARED_TASKS:
        return None
    effects = split_effects(units)
    return GridSplit(**vars(effects), models=models, harnesses=harnesses, tasks=len(tasks))


def _model_name(arm: ArmInfo) -> str:
    """Return the model with its effort, since another effort counts as another model."""
    return " ".join(filter(None, [arm.model, arm.conditions.text_of("effort")]))


def _ranking_warnings(
    table: ResultsTable, ranked_arms: Sequence[ArmScore]
) -> Iterator[CodedWarning]:
    agents = [arm for arm in ranked_arms if arm.harness not in KNOWN_RESULTS]
    agents = [arm for arm in agents if arm.trials and arm.rank]
    if len(agents) < 2:
        return
    for higher, lower in itertools.islice(itertools.pairwise(agents), _MAX_TOKEN_WARNINGS):
        if (higher.resolve_rate.value or 0) > (lower.resolve_rate.value or 0):
            yield from token_warning(table, higher.name, lower.name)
    best, second_best = (arm.resolve_rate.value or 0 for arm in agents[:2])
    if second_best >= SATURATED_RATE:
        leaders = f"even the second best resolves {percent(second_best)}"
        text = f"The suite is too saturated to rank the leaders: {leaders}. Add harder tasks."
        yield CodedWarning(WarningCode.SUITE_SATURATED, text)
    elif best <= 1 - SATURATED_RATE:
        text = f"The suite is too hard to rank these arms: the best resolves {percent(best)}."
        advice = "Read some failures with `fairtrial trials`."
        yield CodedWarning(WarningCode.SUITE_TOO_HARD, f"{text} {advice}")
