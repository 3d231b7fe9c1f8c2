"""What two arms differ in, and so what a gap between them can be put down to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fairtrial.features.results.conditions import ConditionChange, ConditionKind, Conditions
from fairtrial.features.results.source import ArmInfo

ComparisonKind = Literal["model", "harness", "infrastructure", "product", "repeat", "unknown"]

# What the gateway observed follows from the settings, so it is listed but explains no gap.
_CAUSES: dict[ConditionKind, ComparisonKind] = {
    "model": "model",
    "harness": "harness",
    "limits": "infrastructure",
    "machine": "infrastructure",
    "grader": "infrastructure",
}


@dataclass(frozen=True)
class Contrast:
    """How two arms differ. They are matched if their infrastructure is known to be the same."""

    kind: ComparisonKind
    changes: list[ConditionChange]
    conditions_known: bool
    is_matched: bool


def contrast(baseline: ArmInfo, candidate: ArmInfo) -> Contrast:
    """Return the conditions in which two arms differ, and the kind of comparison that makes."""
    conditions_known = bool(baseline.run and candidate.run)
    changes = baseline.conditions.diff(candidate.conditions)
    if not conditions_known:
        # Outside our own runs, a condition that one arm lacks is unknown, not different.
        changes = [change for change in changes if change.old and change.new]
    causes = {_CAUSES[change.kind] for change in changes if change.kind in _CAUSES}
    agents_known = all(arm.model and arm.harness for arm in (baseline, candidate))
    kind: ComparisonKind = "unknown"
    if len(causes) > 1:
        kind = "product"
    elif causes and (conditions_known or agents_known):
        (kind,) = causes
    elif conditions_known:
        kind = "repeat"
    is_matched = conditions_known and "infrastructure" not in causes
    return Contrast(kind, changes, conditions_known, is_matched)


def model_comparisons(arms: Iterable[ArmInfo]) -> list[list[str]]:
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
