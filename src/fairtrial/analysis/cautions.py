"""Warnings about arms. Each gives what was seen and why it matters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fairtrial.analysis.table import Table
from fairtrial.gateway.prices import same_model
from fairtrial.records.source import ArmInfo
from fairtrial.records.words import listed, plural


def about_arms(table: Table, names: Sequence[str]) -> Iterator[str]:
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
        if lost := sum(row.lost_to_infrastructure for row in rows):
            yield (
                f"{info.name} lost {lost} of {plural(len(rows), 'trial')} to infrastructure; "
                "they count as unresolved."
            )
        if any(row.metering and row.metering.self_reported for row in rows):
            yield f"{info.name} used a login: its usage and faults are self-reported, not metered."
        yield from _not_as_asked(info)


def _not_as_asked(info: ArmInfo) -> Iterator[str]:
    served = info.conditions.get("models_served", "").split(", ")
    others = [name for name in served if name and info.model and not same_model(info.model, name)]
    if others:
        also = "also " if len(others) < len(served) else ""
        yield f"{info.name} asked for {info.model}, and was {also}served {listed(others)}."
    asked, sent = info.conditions.get("effort"), info.conditions.get("efforts_sent")
    if asked and sent and sent != asked:
        yield f"{info.name} asked for effort {asked}, but its requests carried effort: {sent}."
