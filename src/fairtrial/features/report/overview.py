"""The content of a report: a source's scores, the pair of arms to compare, and any decision."""

import copy
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairtrial.features.calibrate.calibrate import calibrations_of
from fairtrial.features.calibrate.result import Calibration
from fairtrial.features.gate.decision import Decision, decide, with_swap_candidate
from fairtrial.features.gate.related_runs import load_with_related_runs
from fairtrial.features.results.comparison import Comparison, compare
from fairtrial.features.results.load import only_run
from fairtrial.features.results.own_runs import read_confirmations
from fairtrial.features.results.scorecard import Scorecard, score
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import STATE_FOLDER, Project
from fairtrial.records.gate_criteria import with_default_arms
from fairtrial.store.runs import Run


@dataclass(frozen=True)
class Overview:
    """What the page shows.

    `is_widened` is true if the two compared arms were chosen because they lead many others. Their
    interval is then wider, to allow for that choice.
    """

    table: ResultsTable
    card: Scorecard
    comparison: Comparison | None
    is_widened: bool = False
    decision: Decision | None = None
    calibrations: Sequence[Calibration] = ()


def overview(project: Project, sources: Sequence[str], pair: Sequence[str] = ()) -> Overview:
    """Gather a report that compares the given pair, or else the gate's, or else the leaders."""
    table = ResultsTable(load_with_related_runs(project, sources, pair))
    run = only_run(project, sources)
    card = score(table)
    if decision := _gate_decision(project, table, run, pair):
        content = Overview(table, card, decision.comparison, decision=decision)
    elif pair:
        content = Overview(table, card, compare(table, *pair))
    else:
        content = leaders(table, card)
    manifest = table.source.manifest
    if manifest and run and run.root.parent == project.root / STATE_FOLDER / "runs":
        return replace(content, calibrations=list(calibrations_of(project, manifest)))
    return content


def leaders(table: ResultsTable, card: Scorecard) -> Overview:
    """Return a report that compares the top two arms, allowing for any other pair having led."""
    top = _ranked_arms(card)[:2]
    tasks = [set(table.arms[name].counts.tasks) for name in top]
    if len(top) < 2 or not set.intersection(*tasks):
        return Overview(table, card, None)
    in_source_order = [name for name in table.arms if name in top]
    if len(card.arms) == 2:
        return Overview(table, card, compare(table, *in_source_order))
    # The level at which Holm's procedure stopped, so that the verdict agrees with the ranks.
    ranks = [arm.rank for arm in card.arms if arm.rank]
    undecided = math.comb(len(ranks), 2) - sum(rank.low - 1 for rank in ranks)
    strict = copy.copy(table)
    strict.alpha = table.alpha / max(undecided, 1)
    return Overview(table, card, compare(strict, *in_source_order), is_widened=undecided > 1)


def next_command(card: Scorecard, sources: Sequence[str]) -> str:
    """Return the command to try after a report: a comparison of the leaders, if there are two."""
    names = _ranked_arms(card)
    if len(names) > 1:
        pair = ["--baseline", names[1], "--candidate", names[0]]
        return shlex.join(["fairtrial", "compare", *sources, *pair])
    return shlex.join(["fairtrial", "audit" if sources and not names else "trials", *sources])


def _gate_decision(
    project: Project, table: ResultsTable, run: Run | None, pair: Sequence[str]
) -> Decision | None:
    """Apply the gate, if its arms have results and the user has asked for no other pair."""
    manifest = table.source.manifest
    frozen = manifest.contract.bar if manifest else None
    # As in `gate`, today's criteria come before the frozen ones, and are marked if they differ.
    for criteria in filter(None, (project.settings.gate, frozen)):
        criteria = with_default_arms(criteria, list(project.config.arms) if run else [])
        criteria = with_swap_candidate(table, criteria)
        names = [criteria.baseline or "", criteria.candidate or ""]
        is_requested = not pair or names == [table.find_arm(name) for name in pair]
        if is_requested and all(name in table.arms and table.arms[name].rows for name in names):
            return decide(table, criteria, read_confirmations(run) if run else None)
    return None


def _ranked_arms(card: Scorecard) -> list[str]:
    """List the arms, best first. Controls, and arms that lack most tasks, count only if needed."""
    graded = [arm for arm in card.arms if arm.trials]
    complete = [arm for arm in graded if arm.tasks - len(arm.extra_tasks) > len(arm.missing_tasks)]
    agents = [arm for arm in complete if arm.harness not in ("reference", "noop")]
    for arms in (agents, complete):
        if len(arms) > 1:
            return [arm.name for arm in arms]
    return [arm.name for arm in graded]
