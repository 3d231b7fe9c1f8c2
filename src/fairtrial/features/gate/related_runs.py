"""Other runs of the same arms on the same tasks, shown so that no rerun goes unnoticed."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.decision import decide
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.load import load_source, named_runs
from fairtrial.features.results.measures import rate_of
from fairtrial.features.results.own_runs import read_confirmations, read_run
from fairtrial.features.results.source import OtherRun, RunState, Source
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import plural
from fairtrial.project import Project
from fairtrial.records.base import flatten
from fairtrial.records.manifest import ArmEntry, Manifest
from fairtrial.store.runs import Run, Runs

_MODEL_SETTINGS = {"model", "effort", "solve_rate", "simulated_cost_usd"}


def load_with_related_runs(
    project: Project, names: Sequence[str], pair: Sequence[str] = ()
) -> Source:
    """Load a source with its `earlier_runs`, which give their verdicts on the arms in `pair`."""
    source = load_source(project, names)
    runs = named_runs(project, names)
    loaded_ids = {run.manifest.id for run in runs}
    others = {other.run: other for run in runs for other in related_runs(run, pair)}
    earlier_runs = [other for other in others.values() if other.run not in loaded_ids]
    return replace(source, earlier_runs=earlier_runs)


def same_agent(one: ArmEntry, other: ArmEntry) -> bool:
    """Return whether two arms are the same agent, whatever their names and limits."""
    model, other_model = (arm.settings.model_dump(include=_MODEL_SETTINGS) for arm in (one, other))
    return model == other_model and one.config_hash == other.config_hash


def related_runs(run: Run, pair: Sequence[str]) -> list[OtherRun]:
    """Summarise the other runs that share a task and two arms with a run (or its only arm)."""
    manifest = run.manifest
    criteria = manifest.contract.bar
    if criteria and not pair:
        pair = [criteria.baseline or "", criteria.candidate or ""]
    arms = [name for name in pair if name in manifest.arms]
    if len(arms) != 2:
        arms = list(manifest.arms)
    commits = _commits(manifest)
    summaries = []
    for other in Runs(run.root.parent).all():
        # A run that cannot be read must not stop the report on this one.
        with contextlib.suppress(FairtrialError):
            if other.manifest.id == manifest.id or commits.isdisjoint(_commits(other.manifest)):
                continue
            counterparts = _counterparts(manifest, other.manifest, arms)
            if len(counterparts) >= min(2, len(arms)):
                summaries.append(_summarise(manifest, other, counterparts))
    return summaries


def _commits(manifest: Manifest) -> set[str]:
    return {task.commit or task.hash for task in manifest.suite.tasks.values()}


def _counterparts(manifest: Manifest, other: Manifest, arms: list[str]) -> dict[str, str]:
    """Map each arm to the other run's arm of the same name, or else of the same agent."""
    taken = {name for name in arms if name in other.arms}
    counterparts = {}
    for name in arms:
        if name in other.arms:
            counterparts[name] = name
            continue
        for other_name, other_arm in other.arms.items():
            if other_name not in taken and same_agent(manifest.arms[name], other_arm):
                counterparts[name] = other_name
                taken.add(other_name)
                break
    return counterparts


def _summarise(manifest: Manifest, other: Run, counterparts: dict[str, str]) -> OtherRun:
    table = ResultsTable(read_run(other))
    criteria = other.manifest.contract.bar
    verdict = decision = None
    with contextlib.suppress(FairtrialError):
        if len(counterparts) == 2:
            baseline, candidate = counterparts.values()
            verdict = compare(table, baseline, candidate).verdict
        if criteria:
            decision = decide(table, criteria, read_confirmations(other))
    old = _shown_settings(other.manifest, counterparts)
    new = _shown_settings(manifest, {name: name for name in counterparts})
    state: RunState = "stopped early" if other.manifest.stop else "finished"
    if table.source.unfinished:
        state = "unfinished"
    rates = {
        name: rate_of(table, table.arms[counterpart].counts).value
        for name, counterpart in counterparts.items()
    }
    return OtherRun(
        run=other.manifest.id,
        state=state,
        resolve_rates=rates,
        verdict=verdict,
        gate_outcome=decision.outcome if decision else None,
        gate_candidate=decision.bar.candidate if decision else None,
        old_settings={key: old.get(key) for key in old | new if old.get(key) != new.get(key)},
    )


def _shown_settings(manifest: Manifest, arm_by_label: dict[str, str]) -> dict[str, str]:
    """Return, as text, the settings of a run whose changes are worth showing."""
    arms = {}
    for label, name in arm_by_label.items():
        arm = manifest.arms[name]
        fields = {*_MODEL_SETTINGS, "envelope", "budget"}
        arms[label] = arm.settings.model_dump(mode="json", include=fields)
        arms[label]["config"] = arm.config_hash
    fields = {"trials", "bar"}
    design = manifest.contract.model_dump(mode="json", include=fields, exclude_defaults=True)
    suite = f"{plural(len(manifest.task_names), 'task')} ({manifest.suite.hash[:6]})"
    return flatten({**arms, **design, "suite": suite, "weights": manifest.suite.weights})
