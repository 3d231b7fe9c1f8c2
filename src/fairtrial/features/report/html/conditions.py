"""The page's tables of the conditions under which the arms ran."""

from dataclasses import dataclass, field

from fairtrial.features.report.overview import Overview
from fairtrial.output.format import UNKNOWN
from fairtrial.records.manifest import Manifest

MAX_ARMS = 5


@dataclass(frozen=True)
class ConditionTables:
    """Rows of a condition's name and a value for each arm, or the one value that they share."""

    arms: list[str]
    different: list[list[str]] = field(default_factory=list)
    same: list[list[str]] = field(default_factory=list)


def condition_tables(overview: Overview, redact: bool) -> ConditionTables:
    """Set the arms' conditions side by side. Of many arms, only the compared pair is shown."""
    ranked = [arm.name for arm in overview.card.arms]
    pair = overview.comparison
    names = [pair.baseline.name, pair.candidate.name] if pair else ranked[:1]
    if len(ranked) <= MAX_ARMS:
        names += ranked
    tables = ConditionTables(list(dict.fromkeys(names)))
    arms = [overview.table.source.arms[name] for name in tables.arms]
    traits = {condition.name: condition.traits for arm in arms for condition in arm.conditions.all}
    for name in traits:
        values = []
        for arm in arms:
            text = arm.conditions.text_of(name)
            absent = "unset" if arm.run else UNKNOWN
            values.append(absent if text is None else text)
        is_same = len(set(values)) == 1
        if redact and not traits[name].is_shareable:
            values = [value if value in ("unset", UNKNOWN) else "withheld" for value in values]
        if is_same:
            tables.same.append([name, values[0]])
        else:
            tables.different.append([name, *values])
    return tables


def design_rows(manifest: Manifest) -> list[list[str]]:
    """Return the rows that say when a run took place, and by what design."""
    design, totals = manifest.contract, manifest.totals
    ended = f"to {totals.ended:%Y-%m-%d %H:%M} UTC" if totals.ended else "UTC, and has not ended"
    return [
        ["ran", f"{totals.started:%Y-%m-%d %H:%M} {ended}"],
        ["question", design.estimand],
        ["metric", design.metric],
        ["trials", f"{design.trials} of each arm at each task, with seed {design.seed}"],
        ["order", design.order],
        ["retries", design.retries],
        ["stopping", "early, once the result is settled" if design.stop_early else "at the end"],
        ["suite", manifest.suite.hash],
        ["revision", manifest.suite.revision or UNKNOWN],
    ]
