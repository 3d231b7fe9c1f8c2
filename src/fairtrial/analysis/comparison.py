"""Two arms, paired task by task."""

from __future__ import annotations

from dataclasses import dataclass

from fairtrial.analysis import cautions
from fairtrial.analysis.scorecard import rate_of
from fairtrial.analysis.table import Table, pair
from fairtrial.errors import FairtrialError
from fairtrial.records.estimate import Estimate
from fairtrial.records.words import percent, plural, points
from fairtrial.stats.difference import Difference, Verdict, paired


@dataclass(frozen=True)
class Side:
    name: str
    model: str | None
    harness: str | None
    resolve_rate: Estimate


@dataclass(frozen=True)
class Comparison:
    baseline: Side
    candidate: Side
    difference: Estimate
    p_value: float | None
    verdict: Verdict
    sentence: str
    tasks: int
    differs_in: list[str]
    warnings: list[str]


def compare(table: Table, baseline: str, candidate: str) -> Comparison:
    names = table.name_of(baseline), table.name_of(candidate)
    arms, infos = [table.arms[n] for n in names], [table.source.arms[n] for n in names]
    a, b = pair(arms[0].counts, arms[1].counts)
    if not len(a.tasks):
        raise FairtrialError(f"{names[0]} and {names[1]} have no task in common")
    found = paired(b.shares - a.shares, table.design(a.tasks))
    verdict, warnings = found.verdict, [*table.warnings, *cautions.about_arms(table, names)]
    clean = pair(arms[0].without_infrastructure, arms[1].without_infrastructure)
    if (
        not len(clean[0].tasks)
        or paired(clean[1].shares - clean[0].shares, table.design(clean[0].tasks)).verdict
        != verdict
    ):
        verdict = "inconclusive"
    sides = [
        Side(i.name, i.model, i.harness, rate_of(table, c))
        for i, c in zip(infos, (a, b), strict=True)
    ]
    old, new = infos[0].conditions, infos[1].conditions
    differs = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    sentence = _sentence(sides, found, verdict, len(a.tasks))
    return Comparison(
        sides[0],
        sides[1],
        found.estimate,
        found.p_value,
        verdict,
        sentence,
        len(a.tasks),
        differs,
        warnings,
    )


def _sentence(sides: list[Side], found: Difference, verdict: Verdict, tasks: int) -> str:
    old, new = sides
    rates = f"{percent(new.resolve_rate.value)} against {percent(old.resolve_rate.value)}"
    gap = (
        f"{points(found.value)} points ({1 - found.alpha:.0%} interval {points(found.low)} to "
        f"{points(found.high)})"
    )
    if verdict == "inconclusive":
        return (
            f"Inconclusive: on {plural(tasks, 'task')}, {new.name} resolved {rates} for "
            f"{old.name}, a gap of {gap}."
        )
    return (
        f"{new.name} is {verdict} than {old.name}: on {plural(tasks, 'task')} it resolved "
        f"{rates}, a gap of {gap}."
    )
