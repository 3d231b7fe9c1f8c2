"""The content of a report: a source's scores, the pair of arms to compare, and any decision."""

import contextlib
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairtrial.errors import FairtrialError
from fairtrial.features.calibrate.analysis import calibrations_of
from fairtrial.features.calibrate.result import Calibration
from fairtrial.features.gate.decision import Decision, decide, with_swap_candidate
from fairtrial.features.gate.related_runs import load_with_related_runs
from fairtrial.features.history.history import History, history
from fairtrial.features.results.comparison import Comparison, compare
from fairtrial.features.results.load import only_run
from fairtrial.features.results.own_runs import read_confirmations
from fairtrial.features.results.scorecard import Scorecard, score
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import STATE_FOLDER, Project
from fairtrial.records.arm import KNOWN_RESULTS
from fairtrial.records.gate_criteria import with_default_arms
from fairtrial.store.runs import Run


@dataclass(frozen=True)
class Overview:
    """What the page shows.

    `is_widened` is true if the two compared arms were chosen because they lead many others. Their
    interval is then wider, to allow for that choice. `gate_note` says why a gate was not judged.
    """

    table: ResultsTable
    card: Scorecard
    comparison: Comparison | None
    is_widened: bool = False
    decision: Decision | None = None
    calibrations: Sequence[Calibration] = ()
    histories: Sequence[History] = ()
    gate_note: str | None = None

    @property
    def pair(self) -> list[str]:
        """The names of the baseline and the candidate, if two arms are compared."""
        pair = self.comparison
        return [pair.baseline.name, pair.candidate.name] if pair else []


class _GateNotJudged(Exception):
    """Raised with the reason why a gate cannot be applied to some results."""


def overview(project: Project, sources: Sequence[str], pair: Sequence[str] = ()) -> Overview:
    """Gather a report that compares the given pair, or else the gate's, or else the leaders."""
    table = ResultsTable(load_with_related_runs(project, sources, pair))
    run = only_run(project, sources)
    card = score(table)
    decision, gate_note = None, None
    try:
        decision = _gate_decision(project, table, run, pair)
    except _GateNotJudged as problem:
        gate_note = f"The gate could not be judged on these results: {problem}."
    # The gate's metric may be what could not be worked out.
    k = 1 if gate_note else None
    if decision:
        content = Overview(table, card, decision.comparison, decision=decision)
    elif pair:
        content = Overview(table, card, compare(table, *pair, k=k))
    else:
        content = leaders(table, card, k)
    content = replace(content, gate_note=gate_note)
    manifest = table.source.manifest
    if manifest and run and run.root.parent == project.root / STATE_FOLDER / "runs":
        histories = list(_histories(project, content.pair or [card.arms[0].name]))
        calibrations = list(calibrations_of(project, manifest))
        return replace(content, calibrations=calibrations, histories=histories)
    return content


def _histories(project: Project, arms: Sequence[str]) -> Iterator[History]:
    """Yield the history of each of some arms that has run more than once on the same tasks."""
    if len(project.runs.all()) < 2:
        return
    for arm in arms:
        with contextlib.suppress(FairtrialError):
            if len((past := history(project, arm)).runs) > 1:
                yield past


def leaders(table: ResultsTable, card: Scorecard, k: int | None = None) -> Overview:
    """Return a report that compares the top two arms, allowing for any other pair having led."""
    top = _ranked_arms(card)[:2]
    tasks = [set(table.arms[name].counts.tasks) for name in top]
    if len(top) < 2 or not set.intersection(*tasks):
        return Overview(table, card, None)
    in_source_order = [name for name in table.arms if name in top]
    if len(card.arms) == 2:
        return Overview(table, card, compare(table, *in_source_order, k=k))
    # The level at which Holm's procedure stopped, so that the verdict agrees with the ranks.
    ranks = [arm.rank for arm in card.arms if arm.rank]
    undecided = math.comb(len(ranks), 2) - sum(rank.low - 1 for rank in ranks)
    strict = table.with_alpha(table.alpha / max(undecided, 1))
    return Overview(table, card, compare(strict, *in_source_order, k=k), is_widened=undecided > 1)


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
    frozen = table.source.frozen_criteria
    missing = None
    # As in `gate`, today's criteria come before the frozen ones, and are marked if they differ.
    for criteria in filter(None, (project.settings.gate, frozen)):
        criteria = with_default_arms(criteria, list(project.config.arms) if run else [])
        criteria = with_swap_candidate(table, criteria)
        names = [criteria.baseline or "", criteria.candidate or ""]
        is_requested = not pair or names == [table.find_arm(name) for name in pair]
        absent = [name for name in names if name not in table.arms or not table.arms[name].rows]
        if is_requested and not absent:
            try:
                return decide(table, criteria, read_confirmations(run) if run else None)
            except FairtrialError as error:
                raise _GateNotJudged(error.cause.rstrip(".")) from None
        if is_requested and run and all(names):
            missing = absent[0]
    if missing:
        raise _GateNotJudged(f"they have no trial of {missing}")
    return None


def _ranked_arms(card: Scorecard) -> list[str]:
    """List the arms, best first. Controls, and arms that lack most tasks, count only if needed."""
    graded = [arm for arm in card.arms if arm.trials]
    complete = [arm for arm in graded if arm.tasks - len(arm.extra_tasks) > len(arm.missing_tasks)]
    agents = [arm for arm in complete if arm.harness not in KNOWN_RESULTS]
    for arms in (agents, complete):
        if len(arms) > 1:
            return [arm.name for arm in arms]
    return [arm.name for arm in graded]
