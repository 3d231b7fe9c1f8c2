"""Warnings. Each gives what was seen and why it matters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fairtrial.analysis.measures import whole_cost
from fairtrial.analysis.table import Table
from fairtrial.gateway.prices import same_model
from fairtrial.records.source import ArmInfo
from fairtrial.records.words import listed, plural
from fairtrial.stats.core import Ints

SEVERAL_TIMES = 2
FEW = 10


def scope(table: Table, tasks: Ints | None = None) -> str:
    """What the intervals are about."""
    tasks = np.arange(len(table.tasks)) if tasks is None else tasks
    repositories = {table.source.tasks[table.tasks[place]].cluster for place in tasks}
    text = "Intervals are for tasks like these"
    if table.is_clustered and (groups := len(set(table.clusters[tasks].tolist()))) > 1:
        text += f", clustered in {groups} groups"
    elif len(repositories) == 1 and None not in repositories:
        text += ", within this repository only"
    if total := sum(table.weights.values()):
        text += ", weighted " + listed(
            f"{name} {weight / total:.0%}" for name, weight in table.weights.items()
        )
    return text + "."


def about(table: Table, names: Sequence[str], tasks: Ints | None = None) -> Iterator[str]:
    yield from table.warnings
    if stop := table.source.stop:
        why = (
            "the result was clear"
            if stop.outcome == "clear"
            else "going on was unlikely to give a verdict"
        )
        yield (
            f"The run stopped early, as {why}. Intervals are at {100 * stop.difference.level:g}% "
            "to match, and evidence on single tasks is thin."
        )
    design = (
        table.design(np.arange(len(table.tasks)) if tasks is None else tasks)
        if table.tasks
        else None
    )
    if design and design.effective_clusters < FEW - 1e-9:
        units = "tasks" if design.groups is None else "groups of tasks"
        result = "Intervals are wide" if design.gives_verdict else "A verdict needs at least 2"
        yield (
            f"The evidence amounts to {int(100 * design.effective_clusters + 1e-6) / 100:g} "
            f"in independent {units}. "
            f"{result}."
        )
    each = {
        name: float(arm.counts.trials.mean()) for name in names if (arm := table.arms[name]).rows
    }
    if each and max(each.values()) > 1.1 * min(each.values()) and not table.source.unfinished:
        few, many = min(each, key=each.__getitem__), max(each, key=each.__getitem__)
        yield (
            f"{few} has {each[few]:.3g} trials a task and {many} has {each[many]:.3g}. That is "
            "fair only if no trial was left out for its result."
        )
    yield from _about_arms(table, names)


def about_coverage(table: Table) -> Iterator[str]:
    """No denominator shrinks in silence."""
    short = [name for name, arm in table.arms.items() if len(arm.counts.tasks) < len(table.tasks)]
    for name in short[:8] if not table.source.unfinished else ():
        tasks = table.arms[name].counts.tasks
        missing = [table.tasks[place] for place in np.setdiff1d(np.arange(len(table.tasks)), tasks)]
        yield (
            f"{name} has results for {len(tasks):,} of {len(table.tasks):,} tasks, and its rate "
            f"covers only those. Missing: {listed(missing, 3)}."
        )
    if short[8:] and not table.source.unfinished:
        yield f"These lack tasks too: {listed(short[8:])}."
    for name in short:
        if table.weights and (absent := table.missing_categories(table.arms[name].counts.tasks)):
            yield (
                f"{name} has no result in the weighted category {absent[0]}, so its rate is not "
                "the workload's."
            )


def about_tokens(higher: str, its: float | None, lower: str, others: float | None) -> str | None:
    if its and others and its >= SEVERAL_TIMES * others:
        return (
            f"{higher} scored above {lower} with {its / others:.1f} times the tokens; an equal "
            "budget may close the gap."
        )
    return None


def _about_arms(table: Table, names: Sequence[str]) -> Iterator[str]:
    infos = [table.source.arms[name] for name in names]
    if simulated := [info.name for info in infos if info.harness == "simulated"]:
        yield f"Simulated, not real agents: {listed(simulated)}."
    for info in infos:
        rows = table.arms[info.name].rows
        if reachable := sum("answer_reachable" in row.flags for row in rows):
            yield (
                f"{info.name} could read a copy of the fix in {plural(reachable, 'trial')} "
                "(answer_reachable), so its rate may be too high."
            )
        if doubted := sum(bool(row.flags) and row.resolved and row.is_suspect for row in rows):
            yield (
                f"{info.name} has flags on {doubted} of its passes; `fairtrial audit` shows the "
                "evidence."
            )
        if lost := sum(row.lost_to_infrastructure for row in rows):
            yield (
                f"{info.name} lost {lost} of {plural(len(rows), 'trial')} to infrastructure; "
                "they count as unresolved."
            )
        if crashes := sum(row.stop == "crashed" and not row.resolved for row in rows):
            yield (
                f"{info.name} crashed in {crashes} of {plural(len(rows), 'trial')}; `fairtrial "
                "trials show` says why."
            )
        if waits := sum(
            row.during == "model" and not (row.metering and row.metering.usage.requests)
            for row in rows
        ):
            yield (
                f"{info.name} timed out in {plural(waits, 'trial')} before its model had answered "
                "once."
            )
        if any(row.metering and row.metering.self_reported for row in rows):
            yield f"{info.name} used a login: its usage and faults are self-reported, not metered."
        if (unpriced := sum(whole_cost(row) is None for row in rows)) and any(
            row.cost_usd or row.metering for row in rows
        ):
            yield (
                f"The cost of {info.name} is unknown or incomplete in {unpriced} of "
                f"{plural(len(rows), 'trial')}."
            )
        yield from not_as_asked(info)


def not_as_asked(info: ArmInfo) -> Iterator[str]:
    served = info.conditions.get("models_served", "").split(", ")
    others = [name for name in served if name and info.model and not same_model(info.model, name)]
    if others:
        also = "also " if len(others) < len(served) else ""
        yield f"{info.name} asked for {info.model}, and was {also}served {listed(others)}."
    asked, sent = info.conditions.get("effort"), info.conditions.get("efforts_sent")
    if asked and sent and sent != asked:
        yield f"{info.name} asked for effort {asked}, but its requests carried effort: {sent}."
