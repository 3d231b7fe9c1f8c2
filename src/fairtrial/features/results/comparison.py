"""Compare two arms, paired task by task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairtrial.errors import FairtrialError
from fairtrial.features.results.choice import (
    Bet,
    LargerRun,
    better_bet,
    cheaper_for_each_solve,
    larger_run,
)
from fairtrial.features.results.comparison_warnings import (
    condition_warnings,
    picking_warning,
    task_warnings,
    verdict_warnings,
)
from fairtrial.features.results.contrast import ComparisonKind, Contrast
from fairtrial.features.results.lead import Lead, explain_lead
from fairtrial.features.results.measures import Measures, rate_of
from fairtrial.features.results.quality import PairedRate, paired_quality
from fairtrial.features.results.ranks import Ranking
from fairtrial.features.results.ratios import Ratio, paired_ratios, ratio_warnings
from fairtrial.features.results.setup_use import (
    ArmSetupUse,
    arm_setup_use,
    same_requests_warning,
    sent_the_same,
)
from fairtrial.features.results.source import OtherRun
from fairtrial.features.results.summary import Summary, summarise
from fairtrial.features.results.table import Counts, ResultsTable, on_shared_tasks
from fairtrial.features.results.warnings import evidence_warnings
from fairtrial.output.format import confidence, percent, plural, points
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings
from fairtrial.records.arm import KNOWN_RESULTS
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA
from fairtrial.stats.difference import SMALL_GAP, Difference, Verdict, suite_difference


@json_keys("name model harness resolve_rate cost_per_solve_usd")
@dataclass(frozen=True)
class ComparedArm:
    """One of the two arms. Its rate and its cost are on the tasks that both ran.

    Without `cost_complete`, any cost is only a lower bound.
    """

    name: str
    model: str | None
    harness: str | None
    resolve_rate: Estimate
    cost_per_solve_usd: Estimate
    cost_per_trial_usd: float | None
    cost_complete: bool


@json_keys(
    """baseline candidate difference difference_without_infrastructure difference_with_missing
    p_value verdict claims hypothesis sentence scope tasks left_out kind conditions_known
    differs_in differences stopped_early earlier_runs warnings warning_codes metric unfinished
    survives_holm ratios ratio_details bet cheaper larger_run quality lead summary
    setup_use""",
    ratios="typical_ratios",
    ratio_details="ratios",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class Comparison(HasWarnings):
    """The gap between two arms, with the verdict on it and the conditions that differ.

    `claims` adds what holds within a margin, if one was given. `hypothesis` marks a small gap
    under unknown or unmatched conditions. `difference_with_missing` counts a task that one arm
    lacks as its failure; it is given only for imported results, where a task may be absent
    because it went badly. `survives_holm` is given only for a pair picked from more arms.
    """

    baseline: ComparedArm
    candidate: ComparedArm
    difference: Estimate
    difference_without_infrastructure: Estimate | None
    difference_with_missing: Estimate | None
    p_value: float | None
    verdict: Verdict
    claims: list[str]
    hypothesis: bool
    headline: str
    remarks: Sequence[str]
    scope: str
    tasks: int
    left_out: list[str]
    kind: ComparisonKind
    conditions_known: bool
    differs_in: list[str]
    differences: dict[str, tuple[str | None, str | None]]
    stopped_early: bool
    earlier_runs: Sequence[OtherRun]
    warnings: Sequence[CodedWarning]
    metric: str
    unfinished: bool
    is_for_suite_only: bool
    survives_holm: bool | None
    ratios: dict[str, Ratio | None]
    bet: Bet | None
    cheaper: str | None
    larger_run: LargerRun | None
    quality: dict[str, PairedRate]
    lead: Lead
    setup_use: dict[str, ArmSetupUse | None]
    sent_the_same: bool

    @property
    def typical_ratios(self) -> dict[str, Estimate | None]:
        """The candidate's amounts over the baseline's, on a typical task."""
        return {name: ratio.typical if ratio else None for name, ratio in self.ratios.items()}

    @property
    def summary(self) -> Summary:
        """What is established and what is not, what to do, and what more would cost."""
        return summarise(self)

    @property
    def sentence(self) -> str:
        """The headline, which gives the verdict and its interval, and then the remarks on it."""
        return " ".join([self.headline, *self.remarks])


def compare(
    table: ResultsTable,
    baseline: str,
    candidate: str,
    *,
    margin: float | None = None,
    suite_only: bool = False,
    k: int | None = None,
) -> Comparison:
    """Compare two arms on tasks like those that both ran, or with `suite_only` on just those.

    They are compared by pass^k: by default as the run's criteria say, and otherwise with k = 1.
    """
    names = table.find_arm(baseline), table.find_arm(candidate)
    if names[0] == names[1]:
        raise FairtrialError(f"{names[0]} is both the baseline and the candidate", "Name two arms.")
    table = table.for_claims_on(names)
    frozen = table.source.frozen_criteria
    k = k or (frozen.compared_k if frozen and not suite_only else 1)
    old, new = (table.arms[name] for name in names)
    old_counts, new_counts = on_shared_tasks(old.counts.all_of(k), new.counts.all_of(k))
    tasks = old_counts.tasks
    if k > 1 and not len(tasks):
        cause = f"no task has {k} trials of both {names[0]} and {names[1]}, which pass^{k} needs"
        raise FairtrialError(cause, "Finish the run, or choose a smaller `metric`.")
    # Every check of the verdict uses the verdict's own kind of interval.
    gap_between = partial(_gap, table, suite_only=suite_only, k=k)
    gap = gap_between(old.counts, new.counts)
    if not gap:
        cause = f"{names[0]} and {names[1]} have no task in common"
        rule = "Tasks are paired by their id, so long as their content and their dataset agree."
        raise FairtrialError(cause, f"{rule} `fairtrial trials` lists the ids.")
    if suite_only:
        _require_even_design(table, old_counts, new_counts)
    # A verdict or a claim must also hold without the trials that infrastructure ended.
    clean_gap: Difference | None = gap
    if any(row.lost_to_infrastructure for arm in (old, new) for row in arm.rows):
        clean_gap = gap_between(old.without_infrastructure, new.without_infrastructure)
    verdict = gap.verdict if clean_gap and clean_gap.verdict == gap.verdict else "inconclusive"
    claims = [claim for claim in _claims(gap, margin) if claim in _claims(clean_gap, margin)]

    contrast = Contrast(*(table.source.arms[name] for name in names))
    hypothesis = 0 < abs(gap.value) < SMALL_GAP and not contrast.same_infrastructure
    left_out = [table.tasks[index] for index in np.setxor1d(old.counts.tasks, new.counts.tasks)]
    gap_with_missing = None
    if left_out and not contrast.conditions_known:
        gap_with_missing = gap_between(*_with_missing_as_failures(old.counts, new.counts))
    rivals = _picked_from(table, names)
    holds_for_any_pair = None
    is_corrected = _level_allows_for_choice(table, names)
    if rivals and verdict != "inconclusive" and k == 1 and not (suite_only or is_corrected):
        holds_for_any_pair = Ranking(table, rivals).tells_apart(names)
    ratios = paired_ratios(table, names, tasks)
    is_same = sent_the_same(table, names)
    warnings = [
        *([same_requests_warning(names)] if is_same else []),
        *evidence_warnings(table, names, tasks),
        *task_warnings(table, tasks, left_out),
        *condition_warnings(table, names, contrast, gap),
        *verdict_warnings(table, names, verdict, gap_with_missing, gap_between),
        *picking_warning(rivals, holds_for_any_pair),
        *ratio_warnings(names[1], ratios),
    ]

    arms = _compared_arm(table, names[0], old_counts), _compared_arm(table, names[1], new_counts)
    remarks = list(_remarks(gap, verdict, claims, margin, hypothesis))
    if verdict != gap.verdict and (faulty := _only_arm_with_faults(table, names)):
        remarks.append(f"All of those faults fell on {faulty}, which may itself be their cause.")
    headline = _verdict_sentence(arms, gap, verdict, len(tasks), margin if claims else None, k)
    if table.source.unfinished:
        headline = f"So far, {headline.replace('Inconclusive:', 'inconclusive:', 1)}"
    gaps = new_counts.shares - old_counts.shares
    is_open = verdict == "inconclusive" and not suite_only
    may_bet = is_open and gap.verdict == "inconclusive" and not rivals and k == 1
    scope = table.describe_scope(tasks)
    if suite_only:
        remarks.append("This holds for exactly these tasks, and does not justify switching.")
        scope = "Intervals of the gap are for exactly these tasks."
    return Comparison(
        baseline=arms[0],
        candidate=arms[1],
        difference=gap.estimate,
        difference_without_infrastructure=clean_gap.estimate if clean_gap else None,
        difference_with_missing=gap_with_missing.estimate if gap_with_missing else None,
        p_value=gap.p_value,
        verdict=verdict,
        claims=claims,
        hypothesis=hypothesis,
        headline=headline,
        remarks=remarks,
        scope=scope,
        tasks=len(tasks),
        left_out=left_out,
        kind=contrast.kind,
        conditions_known=contrast.conditions_known,
        differs_in=[change.name for change in contrast.changes],
        differences={change.name: change.texts for change in contrast.changes},
        stopped_early=table.source.early_stop is not None,
        earlier_runs=table.source.earlier_runs,
        warnings=warnings,
        metric="pass@1" if k == 1 else f"pass^{k}",
        unfinished=table.source.unfinished,
        is_for_suite_only=suite_only,
        survives_holm=holds_for_any_pair,
        ratios=ratios,
        bet=better_bet(table, names, tasks, gaps, gap) if may_bet else None,
        cheaper=cheaper_for_each_solve(table, names, tasks),
        larger_run=larger_run(table, names, tasks, gaps) if is_open and k == 1 else None,
        quality=paired_quality(table, names),
        lead=explain_lead(table, names, tasks),
        setup_use={name: arm_setup_use(table, name) for name in names},
        sent_the_same=is_same,
    )


def _level_allows_for_choice(table: ResultsTable, names: Sequence[str]) -> bool:
    """Return whether the table's level is already strict enough for a pair out of many arms."""
    source = table.source
    if source.level is None:
        # The caller has made it stricter, unless that came from stopping early.
        return table.alpha < ALPHA and not source.early_stop
    # A run's own level covers the comparison of each arm with its baseline, and no other.
    return bool(source.manifest and source.manifest.contract.baseline in names)


def _picked_from(table: ResultsTable, names: Sequence[str]) -> list[str]:
    """Return the arms from which a pair was picked, or none if it was named before the run."""
    source = table.source
    frozen = source.frozen_criteria
    if frozen and {frozen.baseline, frozen.candidate} == set(names):
        return []
    agents = [name for name, arm in source.arms.items() if arm.harness not in KNOWN_RESULTS]
    rivals = list(dict.fromkeys([*agents, *names]))
    return rivals if len(rivals) > 2 and set(names) <= set(agents) else []


def _only_arm_with_faults(table: ResultsTable, names: Sequence[str]) -> str | None:
    faulty = [n for n in names if any(row.lost_to_infrastructure for row in table.arms[n].rows)]
    return faulty[0] if len(faulty) == 1 else None


def _compared_arm(table: ResultsTable, name: str, counts: Counts) -> ComparedArm:
    arm = table.source.arms[name]
    measures = Measures(table, name, counts.tasks)
    return ComparedArm(
        name=name,
        model=arm.model,
        harness=arm.harness,
        resolve_rate=rate_of(table, counts),
        cost_per_solve_usd=measures.cost_per_solve(),
        cost_per_trial_usd=measures.cost_per_trial().value,
        cost_complete=measures.is_cost_complete(),
    )


def _gap(
    table: ResultsTable, old: Counts, new: Counts, suite_only: bool, k: int
) -> Difference | None:
    """Return the candidate's lead in pass^k on the shared tasks, or None if there are none."""
    old, new = on_shared_tasks(old.all_of(k), new.all_of(k))
    if suite_only and len(old.tasks):
        return suite_difference(old.shares, new.shares, [old.trials, new.trials], table.alpha)
    return table.paired_gap(old, new)


def _require_even_design(table: ResultsTable, old: Counts, new: Counts) -> None:
    """Refuse a verdict on exactly these tasks, unless they all have the same weight and trials."""
    trials = {*old.trials, *new.trials}
    if table.weights or len(trials) > 1 or min(trials) < 2:
        needs = "no weights, and the same two or more trials of each"
        cause = f"a verdict on exactly these tasks needs {needs}"
        raise FairtrialError(cause, "Leave out `--suite-only`.")


def _with_missing_as_failures(old: Counts, new: Counts) -> Iterator[Counts]:
    """Yield each arm's counts on the tasks of both, with every trial of a missing task failed."""
    tasks = np.union1d(old.tasks, new.tasks)
    for counts in (old, new):
        passes = np.zeros(len(tasks))
        trials = np.full(len(tasks), counts.trials.max())
        present = np.searchsorted(tasks, counts.tasks)
        passes[present] = counts.passes
        trials[present] = counts.trials
        yield Counts(tasks, passes, trials)


def _claims(gap: Difference | None, margin: float | None) -> list[str]:
    if not gap or not margin or gap.low <= -margin:
        return []
    return ["no_worse", "equivalent"] if gap.high < margin else ["no_worse"]


def _label(arm: ComparedArm) -> str:
    is_unmarked = arm.harness == "simulated" and "simulated" not in arm.name
    return f"{arm.name} (simulated)" if is_unmarked else arm.name


def _verdict_sentence(
    arms: Sequence[ComparedArm],
    gap: Difference,
    verdict: Verdict,
    tasks: int,
    within: float | None,
    k: int,
) -> str:
    resolved = "resolved" if k == 1 else f"passed {k} trials in a row on"
    old, new = map(_label, arms)
    rates = f"{percent(arms[1].resolve_rate.value)} against {percent(arms[0].resolve_rate.value)}"
    level, bounds = confidence(gap.alpha), f"{points(gap.low)} to {points(gap.high)}"
    interval = f"{level} interval {bounds}"
    if not level[0].isdigit():
        interval = f"between {bounds.replace(' to ', ' and ')}, with {level} confidence"
    size = f"a gap of {points(gap.value)} points ({interval})"
    evidence = f"on {plural(tasks, 'task')} it {resolved} {rates}, {size}"
    if verdict != "inconclusive":
        return f"{new} is {verdict} than {old}: {evidence}."
    if within:
        return f"{new} is not worse than {old} by {100 * within:g} points: {evidence}."
    return f"Inconclusive: on {plural(tasks, 'task')}, {new} {resolved} {rates} for {old}, {size}."


def _remarks(
    gap: Difference, verdict: Verdict, claims: list[str], margin: float | None, hypothesis: bool
) -> Iterator[str]:
    if verdict != gap.verdict:
        yield "The gap does not hold without the trials that infrastructure ended."
    if margin and "equivalent" in claims:
        yield f"The two are within {100 * margin:g} points."
    elif claims and verdict == "inconclusive":
        yield "Which of them is better is not shown."
    elif margin and claims:
        yield f"The candidate is not worse by as much as {100 * margin:g} points."
    elif gap.verdict == "inconclusive":
        yield "That does not show them to be equal."
    if hypothesis:
        yield "A gap under 3 points, with conditions unknown or unmatched, is a hypothesis."
