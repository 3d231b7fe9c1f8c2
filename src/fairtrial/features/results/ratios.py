"""The candidate's cost, tokens, time, turns and lines over the baseline's, on a typical task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.features.results.source import Trial
from fairtrial.features.results.table import ArmTable, ResultsTable, TrialAmount
from fairtrial.output.format import multiple
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import Floats, Ints
from fairtrial.stats.ratios import log_ratios, median_ratio


def _turns(trial: Trial) -> float | None:
    metering = trial.metering
    # A program that reached no model through the gateway has turns that nobody counted.
    return metering.usage.requests if metering and metering.cost_usd is not None else None


AMOUNTS: dict[str, TrialAmount] = {
    "cost": lambda trial: trial.whole_cost,
    "tokens": lambda trial: trial.tokens,
    "time": lambda trial: trial.seconds,
    "turns": _turns,
    "lines": lambda trial: trial.quality.lines if trial.quality else None,
}


@json_keys("totals tasks left_out")
@dataclass(frozen=True)
class Ratio:
    """One amount's ratio on a `typical` task, and the ratio of its `totals` on the same tasks.

    `left_out` counts the tasks for which an arm's amount is unknown.
    """

    typical: Estimate
    totals: float | None
    tasks: int
    left_out: int
    is_empty: bool = False  # Neither arm used any.

    @property
    def is_established(self) -> bool:
        """Whether its interval excludes 1."""
        low, high = self.typical.low, self.typical.high
        return low is None or low > 1 or (high is not None and high < 1)

    @property
    def disagrees(self) -> bool:
        """Whether the typical task and the totals point different ways."""
        value = self.typical.value
        return value is not None and self.totals is not None and (value - 1) * (self.totals - 1) < 0


def paired_ratios(
    table: ResultsTable, names: Sequence[str], tasks: Ints
) -> dict[str, Ratio | None]:
    """Return each ratio on some shared tasks. There is none across several repositories."""
    if table.is_clustered and len(np.unique(table.clusters[tasks])) > 1:
        return dict.fromkeys(AMOUNTS)
    arms = [table.arms[name].on_tasks(tasks) for name in names]
    ratios = {}
    for name, amount in AMOUNTS.items():
        used = [arm.only_resolved for arm in arms] if name == "lines" else arms
        shared = np.intersect1d(used[0].counts.tasks, used[1].counts.tasks)
        ratios[name] = _ratio(table, shared, *(_means(arm, shared, amount) for arm in used))
    return ratios


def _means(arm: ArmTable, tasks: Ints, amount: TrialAmount) -> Floats:
    return arm.partial_means(amount)[np.isin(arm.counts.tasks, tasks)]


def _ratio(table: ResultsTable, tasks: Ints, old: Floats, new: Floats) -> Ratio | None:
    is_known = ~np.isnan(old + new)
    old, new = old[is_known], new[is_known]
    typical = median_ratio(table.family_means(tasks[is_known], log_ratios(old, new)), table.alpha)
    if typical is None:
        return None
    is_empty = not (old.any() or new.any())
    totals = float(new.sum() / old.sum()) if old.any() else None
    return Ratio(typical, 1.0 if is_empty else totals, len(old), len(tasks) - len(old), is_empty)


def ratio_warnings(candidate: str, ratios: dict[str, Ratio | None]) -> Iterator[CodedWarning]:
    """Warn where the typical task's cost or time would mislead about the whole bill."""
    for name in ("cost", "time"):
        ratio = ratios[name]
        if ratio and ratio.disagrees and (name == "cost" or ratio.is_established):
            text = (
                f"The {name} of {candidate} is {multiple(ratio.typical.value)} the baseline's on a "
                f"typical task, but {multiple(ratio.totals)} in all: a few tasks make up the total."
            )
            yield CodedWarning(WarningCode.RATIOS_DISAGREE, text)
