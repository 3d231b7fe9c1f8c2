"""Other runs of the same arms on the same tasks, so that no rerun is a quiet one."""

import contextlib
from collections.abc import Sequence

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.criteria import decide
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.measures import rate_of
from fairtrial.features.results.own_runs import read_confirmations, read_run
from fairtrial.features.results.source import OtherRun
from fairtrial.features.results.table import ResultsTable
from fairtrial.records.base import flatten
from fairtrial.records.manifest import ArmEntry, Manifest
from fairtrial.store.runs import Run, Runs


def same_agent(one: ArmEntry, other: ArmEntry) -> bool:
    """Limits aside, and whatever the arms are called."""
    chosen = {"model", "effort", "solve_rate"}
    is_alike = one.settings.model_dump(include=chosen) == other.settings.model_dump(include=chosen)
    return is_alike and one.config_hash == other.config_hash


def related_runs(run: Run, pair: Sequence[str]) -> list[OtherRun]:
    ours, found = run.manifest, []
    bar = ours.contract.bar
    wanted = [
        name
        for name in pair or ([bar.baseline or "", bar.candidate or ""] if bar else ())
        if name in ours.arms
    ]
    wanted = wanted if len(wanted) == 2 else list(ours.arms)
    commits = {entry.commit or entry.hash for entry in ours.suite.tasks.values()}
    for other in Runs(run.root.parent).all():
        with contextlib.suppress(FairtrialError):
            theirs = other.manifest
            names = _counterparts(ours, theirs, wanted)
            overlap = any(
                (entry.commit or entry.hash) in commits for entry in theirs.suite.tasks.values()
            )
            if theirs.id != ours.id and overlap and len(names) >= min(2, len(wanted)):
                found.append(_summary(ours, other, names))
    return found


def _counterparts(ours: Manifest, theirs: Manifest, wanted: list[str]) -> dict[str, str]:
    names = {name: name for name in wanted if name in theirs.arms}
    for name in wanted:
        free = (
            n
            for n, arm in theirs.arms.items()
            if n not in names.values() and same_agent(ours.arms[name], arm)
        )
        if name not in names and (twin := next(free, None)):
            names[name] = twin
    return {name: names[name] for name in wanted if name in names}


def _summary(ours: Manifest, other: Run, names: dict[str, str]) -> OtherRun:
    table, theirs = ResultsTable(read_run(other)), other.manifest
    verdict: str | None = None
    gate = None
    with contextlib.suppress(FairtrialError):
        if len(names) == 2:
            verdict = compare(table, *names.values()).verdict
            verdict = verdict if verdict == "inconclusive" else f"{list(names)[1]} {verdict}"
        if theirs.contract.bar:
            gate = (
                decide(table, theirs.contract.bar, read_confirmations(other)).outcome
                + f" for {theirs.contract.bar.candidate}"
            )
    old, new = (
        _limits(theirs, {v: k for k, v in names.items()}),
        _limits(ours, {k: k for k in names}),
    )
    changed = [
        f"{key} was {old.get(key, 'unset')}"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]
    state = "stopped early" if theirs.stop else "finished"
    if table.source.unfinished:
        state = "unfinished"
    rates = {name: rate_of(table, table.arms[twin].counts).value for name, twin in names.items()}
    return OtherRun(theirs.id, state, rates, verdict, gate, changed)


def _limits(manifest: Manifest, names: dict[str, str]) -> dict[str, str]:
    shown = {"model", "effort", "solve_rate", "envelope", "budget"}
    arms = {
        ours: manifest.arms[name].settings.model_dump(mode="json", include=shown)
        | {"config": manifest.arms[name].config_hash}
        for name, ours in names.items()
    }
    contract = manifest.contract.model_dump(
        mode="json", include={"trials", "bar"}, exclude_defaults=True
    )
    suite = f"{len(manifest.task_names)} tasks ({manifest.suite.hash[:6]})"
    return flatten({**arms, **contract, "suite": suite, "weights": manifest.suite.weights})
