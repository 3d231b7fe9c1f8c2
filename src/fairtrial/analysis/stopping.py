"""The stopping rule, applied to a run's trials so far under its frozen bar."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fairtrial.analysis.gate import decide
from fairtrial.analysis.table import Table, pair
from fairtrial.records.bar import Bar
from fairtrial.records.base import now
from fairtrial.records.manifest import Look
from fairtrial.records.source import Source
from fairtrial.records.words import listed
from fairtrial.stats import stopping
from fairtrial.stats.difference import paired


def objection(table: Table, bar: Bar, rounds: int) -> str | None:
    """Why a design may not stop early: its error rate has not been simulated."""
    tasks = len(table.tasks)
    if len(table.arms) != 2:
        return f"it compares two arms, and this run has {len(table.arms)}"
    if bar.require == "nothing":
        return "the bar requires neither `better` nor `no_worse`"
    if rounds not in stopping.ROUNDS:
        return (
            f"it needs {stopping.ROUNDS[0]} to {stopping.ROUNDS[-1]} trials, and this run has "
            f"{rounds}"
        )
    if tasks < stopping.FEWEST_TASKS:
        return f"it needs {stopping.FEWEST_TASKS} tasks or more"
    if table.is_clustered:
        return "the tasks come from several repositories"
    if (
        1 / table.design(np.arange(tasks)).q
        < max(stopping.LEAST_EVEN * tasks, stopping.FEWEST_TASKS) - 1e-9
    ):
        return "a few tasks hold too much of the weight"
    return None


def take_look(source: Source, bar: Bar, blocks: int, rounds: int) -> Look:
    """`source` holds exactly the first `blocks` of the run's order."""
    table = Table(source)
    a, b = pair(
        *(table.arms[table.name_of(name or "")].counts for name in (bar.baseline, bar.candidate))
    )
    design, done = table.design(a.tasks), blocks // len(source.tasks)
    advice = stopping.look(a.passes, b.passes, done, rounds, design, bar.margin or 0.0)
    difference = paired(b.shares - a.shares, design, advice.alpha).estimate
    note = "" if advice.chance is None else f"{advice.chance:.0%} chance of a verdict"
    look = Look(blocks=blocks, time=now(), outcome=advice.outcome, difference=difference, note=note)
    if advice.outcome != "clear":
        return look
    criteria = decide(Table(replace(source, stop=look, unfinished=False)), bar).criteria
    undecided = [criterion.name for criterion in criteria if criterion.outcome == "inconclusive"]
    if undecided and criteria[0].outcome != "fail":
        return look.replace(
            outcome="continue", note=f"the gap is clear, but not {listed(undecided)}"
        )
    return look
