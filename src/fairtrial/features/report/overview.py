"""All that can be said of a source, for the one page that says it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairtrial.features.calibrate.analysis import CalibrationResult
from fairtrial.features.calibrate.calibrate import calibrations_of
from fairtrial.features.gate.criteria import Decision, decide
from fairtrial.features.results.comparison import Comparison, compare
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import read_confirmations
from fairtrial.features.results.scorecard import Scorecard, score
from fairtrial.features.results.table import ResultsTable, pair
from fairtrial.project import STATE, Project
from fairtrial.records.gate_criteria import with_default_arms


@dataclass(frozen=True)
class Overview:
    """`is_picked` means that the two arms compared were chosen by their scores."""

    table: ResultsTable
    card: Scorecard
    comparison: Comparison | None
    is_picked: bool = False
    decision: Decision | None = None
    calibrations: Sequence[CalibrationResult] = ()


def ranked_arms(card: Scorecard) -> list[str]:
    """Highest first. Controls, and arms that lack most tasks, count only for want of others."""
    ranked = [arm for arm in card.arms if arm.trials]
    whole = [arm for arm in ranked if arm.tasks - len(arm.extra_tasks) > len(arm.missing_tasks)]
    real = [arm for arm in whole if arm.harness not in ("reference", "noop")]
    return [arm.name for arm in next((arms for arms in (real, whole) if arms[1:]), ranked)]


def leaders(table: ResultsTable, card: Scorecard) -> Overview:
    """With no pair named, compare the top two. Any pair might have led, so each is allowed for."""
    names = ranked_arms(card)
    if len(names) < 2 or not len(pair(*(table.arms[name].counts for name in names[:2]))[0].tasks):
        return Overview(table, card, None)
    listed_first = [name for name in table.arms if name in names[:2]]
    if len(card.arms) == 2:
        return Overview(table, card, compare(table, *listed_first))
    # The level at which Holm's procedure stopped, so that the verdict agrees with the ranks.
    undecided = math.comb(len(card.arms), 2) - sum(arm.rank.low - 1 for arm in card.arms)
    strict = copy.copy(table)
    strict.alpha = table.alpha / max(undecided, 1)
    return Overview(
        table, card, compare(strict, *listed_first), is_picked=strict.alpha < table.alpha
    )


def overview(project: Project, sources: Sequence[str], pair: Sequence[str] = ()) -> Overview:
    """`pair` is a baseline and a candidate. Without it, the bar's are used, or else the leaders."""
    table, run = ResultsTable(load_source(project, sources, pair)), only_run(project, sources)
    card, manifest, decision = score(table), table.source.manifest, None
    # As in `gate`, today's bar comes before the frozen one, and is marked if it differs.
    for bar in filter(None, (project.settings.gate, manifest.contract.bar if manifest else None)):
        bar = with_default_arms(bar, list(project.config.arms if run else ()))
        named = [bar.baseline or "", bar.candidate or ""]
        is_wanted = not pair or named == [table.name_of(name) for name in pair]
        if is_wanted and all(name in table.arms and table.arms[name].rows for name in named):
            decision = decide(table, bar, read_confirmations(run) if run else None)
            break
    if decision:
        found = Overview(table, card, decision.comparison, decision=decision)
    else:
        found = Overview(table, card, compare(table, *pair)) if pair else leaders(table, card)
    is_here = run and run.root.parent == project.root / STATE / "runs"
    return replace(
        found, calibrations=[*calibrations_of(project, manifest)] if is_here and manifest else ()
    )
