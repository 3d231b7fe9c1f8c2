"""What differs between two arms, and so what a comparison of them is about."""

from typing import Literal

from fairtrial.features.results.conditions import SENT_SETTINGS, ConditionKind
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


class Contrast:
    """The conditions that differ between two arms, and the kind of comparison that this makes."""

    def __init__(self, baseline: ArmInfo, candidate: ArmInfo) -> None:
        self.conditions_known = bool(baseline.run and candidate.run)
        self.changes = baseline.conditions.diff(candidate.conditions)
        if not self.conditions_known:
            # Outside our own runs, a condition that one arm lacks is unknown, not different.
            self.changes = [change for change in self.changes if None not in change.texts]
        # A run of the first release did not record what was sent, so that is unknown too.
        self.changes = [
            change
            for change in self.changes
            if change.name not in SENT_SETTINGS or None not in change.texts
        ]
        causes = {_CAUSES[change.kind] for change in self.changes if change.kind in _CAUSES}
        self.same_infrastructure = self.conditions_known and "infrastructure" not in causes
        agents_known = all(arm.model and arm.harness for arm in (baseline, candidate))
        self.kind: ComparisonKind = "repeat" if self.conditions_known else "unknown"
        if len(causes) > 1:
            self.kind = "product"
        elif causes and (self.conditions_known or agents_known):
            self.kind = causes.pop()
