"""Two arms, paired task by task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.errors import FairtrialError
from fairtrial.features.results import warnings as cautions
from fairtrial.features.results.contrast import ComparisonKind, Contrast, contrast
from fairtrial.features.results.measures import Measures, rate_of
from fairtrial.features.results.source import ArmInfo, OtherRun
from fairtrial.features.results.table import ArmTable, Counts, ResultsTable, pair
from fairtrial.output.format import confidence, format_list, percent, plural, points, with_interval
from fairtrial.records.estimate import Estimate
from fairtrial.stats.difference import SMALL_GAP, Difference, Verdict, on_this_suite, paired


@dataclass(frozen=True)
class Side:
    name: str
    model: str | None
    harness: str | None
    resolve_rate: Estimate
    cost_per_solve_usd: Estimate


@dataclass(frozen=True)
class Comparison:
    """`claims` adds to the verdict what holds within a margin, if one was given.

    `difference_with_missing` counts a task that one arm lacks as its failure. It is given only for
    results from elsewhere, where a task may be absent because it went badly.
    """

    baseline: Side
    candidate: Side
    difference: Estimate
    difference_without_infrastructure: Estimate | None
    difference_with_missing: Estimate | None
    p_value: float | None
    verdict: Verdict
    claims: list[str]
    hypothesis: bool
    sentence: str
    scope: str
    tasks: int
    left_out: list[str]
    kind: ComparisonKind
    conditions_known: bool
    differs_in: list[str]
    differences: dict[str, tuple[str | None, str | None]]
    stopped_early: bool
    earlier_runs: Sequence[OtherRun]
    warnings: list[str]


def compare(
    table: ResultsTable,
    baseline: str,
    candidate: str,
    *,
    margin: float | None = None,
    suite_only: bool = False,
) -> Comparison:
    names = table.name_of(baseline), table.name_of(candidate)
    if names[0] == names[1]:
        raise FairtrialError(f"{names[0]} is both the baseline and the candidate", "Name two arms.")
    arms, infos = [table.arms[n] for n in names], [table.source.arms[n] for n in names]
    a, b = pair(arms[0].counts, arms[1].counts)
    if not (found := _gap(table, a, b, suite_only)):
        fix = (
            "Tasks are paired by their id, so long as their content and their dataset agree. "
            "`fairtrial trials` lists the ids."
        )
        raise FairtrialError(f"{names[0]} and {names[1]} have no task in common", fix)
    clean: Difference | None = found
    if any(row.lost_to_infrastructure for arm in arms for row in arm.rows):
        clean = _gap(table, *pair(arms[0].without_infrastructure, arms[1].without_infrastructure))
    verdict = found.verdict if clean and clean.verdict == found.verdict else "inconclusive"
    claims = [
        claim for claim in _claims(found, margin) if clean and claim in _claims(clean, margin)
    ]
    what = contrast(*infos)
    hypothesis = 0 < abs(found.value) < SMALL_GAP and not what.is_matched
    sides = [
        Side(
            info.name,
            info.model,
            info.harness,
            rate_of(table, counts),
            Measures(table, info.name).cost_per_solve(),
        )
        for info, counts in zip(infos, (a, b), strict=True)
    ]
    left_out = [
        table.tasks[place] for place in np.setxor1d(arms[0].counts.tasks, arms[1].counts.tasks)
    ]
    warnings = [
        *cautions.about(table, names, a.tasks),
        *_about_pair(table, infos, what, found, left_out, a),
    ]
    whole = None
    if left_out and not what.conditions_known:
        whole = _with_missing(table, arms[0].counts, arms[1].counts)
    if verdict != "inconclusive":
        warnings += _rests_on(table, arms, verdict, whole)

    sentence = _sentence(sides, found, verdict, len(a.tasks), margin if claims else None)
    sentence += _remarks(found, verdict, claims, margin, hypothesis)
    scope = cautions.scope(table, a.tasks)
    if suite_only:
        sentence += " This holds for exactly these tasks, and does not justify a swap."
        scope = "Intervals of the gap are for exactly these tasks."
    return Comparison(
        baseline=sides[0],
        candidate=sides[1],
        difference=found.estimate,
        difference_without_infrastructure=clean.estimate if clean else None,
        difference_with_missing=whole.estimate if whole else None,
        p_value=found.p_value,
        verdict=verdict,
        claims=claims,
        hypothesis=hypothesis,
        sentence=sentence,
        scope=scope,
        tasks=len(a.tasks),
        left_out=left_out,
        kind=what.kind,
        conditions_known=what.conditions_known,
        differs_in=[c.name for c in what.changes],
        differences={
            c.name: (c.old.text if c.old else None, c.new.text if c.new else None)
            for c in what.changes
        },
        stopped_early=table.source.stop is not None,
        earlier_runs=table.source.earlier_runs,
        warnings=warnings,
    )


def _gap(table: ResultsTable, a: Counts, b: Counts, suite_only: bool = False) -> Difference | None:
    if not len(a.tasks):
        return None
    if not suite_only:
        return paired(b.shares - a.shares, table.design(a.tasks), table.alpha)
    if table.weights or len(trials := {*a.trials, *b.trials}) > 1 or min(trials) < 2:
        cause = (
            "a verdict on exactly these tasks needs no weights, and the same two or more trials "
            "of each"
        )
        raise FairtrialError(cause, "Leave out `--suite-only`.")
    return on_this_suite(a.shares, b.shares, int(min(trials)), table.alpha)


def _with_missing(table: ResultsTable, a: Counts, b: Counts) -> Difference:
    gaps, tasks = np.zeros(len(table.tasks)), np.union1d(a.tasks, b.tasks)
    gaps[b.tasks] += b.shares
    gaps[a.tasks] -= a.shares
    return paired(gaps[tasks], table.design(tasks), table.alpha)


def _rests_on(
    table: ResultsTable, arms: Sequence[ArmTable], verdict: Verdict, whole: Difference | None
) -> Iterator[str]:
    """What a verdict would not survive. `whole` counts missing tasks as failures."""
    if whole and whole.verdict != verdict:
        yield (
            "The verdict rests on leaving tasks out: with each arm's missing tasks as failures, "
            f"the gap is {with_interval(whole.estimate, points)} points."
        )
    if any(row.flags and row.is_suspect for arm in arms for row in arm.rows):
        unflagged = (arm.count(lambda row: row.resolved and not row.is_suspect) for arm in arms)
        strict = _gap(table, *pair(*unflagged))
        if strict and strict.verdict != verdict:
            yield (
                "The verdict rests on flagged passes: "
                f"without them the gap is {with_interval(strict.estimate, points)} points."
            )


def _claims(found: Difference, margin: float | None) -> list[str]:
    if not margin or found.low <= -margin:
        return []
    return ["no_worse", "equivalent"] if found.high < margin else ["no_worse"]


def _labelled(side: Side) -> str:
    if side.harness == "simulated" and "simulated" not in side.name:
        return f"{side.name} (simulated)"
    return side.name


def _sentence(
    sides: list[Side], found: Difference, verdict: Verdict, tasks: int, within: float | None
) -> str:
    old, new = map(_labelled, sides)
    rates = f"{percent(sides[1].resolve_rate.value)} against {percent(sides[0].resolve_rate.value)}"
    interval = f"{confidence(found.alpha)} interval {points(found.low)} to {points(found.high)}"
    gap = f"a gap of {points(found.value)} points ({interval})"
    if verdict == "inconclusive" and within:
        return (
            f"{new} is not worse than {old} by {100 * within:g} points: on "
            f"{plural(tasks, 'task')} it resolved {rates}, {gap}."
        )
    if verdict == "inconclusive":
        return f"Inconclusive: on {plural(tasks, 'task')}, {new} resolved {rates} for {old}, {gap}."
    return f"{new} is {verdict} than {old}: on {plural(tasks, 'task')} it resolved {rates}, {gap}."


def _remarks(
    found: Difference, verdict: Verdict, claims: list[str], margin: float | None, hypothesis: bool
) -> str:
    remarks = []
    if verdict != found.verdict:
        remarks.append("The gap does not hold without the trials that infrastructure ended.")
    if margin and claims and verdict == "inconclusive" and "equivalent" not in claims:
        remarks.append("Which of them is better is not shown.")
    elif margin and claims:
        within = (
            "The two are within"
            if "equivalent" in claims
            else "The candidate is not worse by as much as"
        )
        remarks.append(f"{within} {100 * margin:g} points.")
    elif found.verdict == "inconclusive":
        remarks.append("That does not show them to be equal.")
    if hypothesis:
        remarks.append(
            "A gap under 3 points, with conditions unknown or unmatched, is a hypothesis."
        )
    return "".join(f" {remark}" for remark in remarks)


def _about_pair(
    table: ResultsTable,
    infos: list[ArmInfo],
    what: Contrast,
    found: Difference,
    left_out: list[str],
    shared: Counts,
) -> Iterator[str]:
    if left_out:
        yield (
            "Left out, as only one arm ran "
            f"{'it' if len(left_out) == 1 else f'these {len(left_out):,}'}: {format_list(left_out)}."
        )
    if absent := table.missing_categories(shared.tasks):
        yield (
            f"No shared task is in the weighted category {absent[0]}, so the gap is not the "
            "workload's."
        )
    if not what.conditions_known:
        yield (
            "The source does not record all of the limits, machine and grader. They are unknown, "
            "and may differ between these arms."
        )
    elif infos[0].run != infos[1].run:
        yield (
            "The arms ran in different runs, so their trials were not interleaved: the provider "
            "or the machine may have drifted."
        )
    if graders := [c.name for c in what.changes if c.kind == "grader"]:
        yield f"The graders differ ({format_list(graders)}), so some of the gap may be theirs."
    lower, higher = (info.name for info in (infos if found.value > 0 else infos[::-1]))
    tokens = [Measures(table, name).mean(lambda row: row.tokens) for name in (higher, lower)]
    if found.value and (said := cautions.about_tokens(higher, tokens[0], lower, tokens[1])):
        yield said
