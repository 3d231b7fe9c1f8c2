"""Several files can describe one trial: a run's report, the trial's own report, its trajectory."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from fairtrial.features.results.readers.base import ImportedArm, ImportedFile, ImportedTrial
from fairtrial.features.results.readers.trajectories import work_in
from fairtrial.features.results.source import ArmInfo, TrialArtifacts
from fairtrial.output.format import format_list

_OWN_FOLDERS = ("logs", "trajs", "trajectories")
_FILLED = ("stop", "grade", "cost_usd", "tokens_in", "tokens_out")


def join(readings: Sequence[ImportedFile]) -> list[ImportedFile]:
    """Each trial once. A part that belongs to no run stands for itself."""
    runs = _one_for_each_submission([reading for reading in readings if not reading.is_part])
    parts = [reading for reading in readings if reading.is_part]
    alone: dict[Path, ImportedFile] = {}
    for report in _attach(runs, [part for part in parts if part.results[0].resolved is not None]):
        folder, system = report.home or report.path, report.results[0].system
        home = folder.parent if folder.name == "logs" else folder
        run = alone.setdefault(
            folder, ImportedFile(folder, home=home, system=system, root=report.root)
        )
        run.results += report.results
    runs += alone.values()
    return runs + _attach(runs, _whole([p for p in parts if p.results[0].resolved is None]))


def _one_for_each_submission(readings: list[ImportedFile]) -> list[ImportedFile]:
    """A submission's results.json repeats what its details say, less the unresolved tasks."""
    detailed = {r.home: r for r in readings if r.path.stem == "per_instance_details"}
    kept = []
    for reading in readings:
        is_summary = reading.path.stem == "results" and reading.system
        if is_summary and (details := detailed.get(reading.home)):
            ours, theirs = ({r.task for r in x.results if r.resolved} for x in (details, reading))
            details.published = reading.published
            details.warnings += _conflict(reading, sorted(ours ^ theirs))
        else:
            kept.append(reading)
    return kept


def _whole(trajectories: list[ImportedFile]) -> list[ImportedFile]:
    """With their continuations, and the agents that they started."""
    parents: dict[str, ImportedFile] = {name: t for t in trajectories for name in t.parts}
    by_id = {t.results[0].id: t for t in trajectories}
    paths: dict[int, list[Path]] = {}
    for part in sorted(trajectories, key=lambda t: (len(t.path.name), t.path)):
        session = part.results[0].id or ""
        parent = parents.get(str(part.path)) or parents.get(session)
        if first := re.fullmatch(r"(.+)-cont-\d+", session):
            parent = by_id.get(first[1], parent)
        if parent and parent is not part and parent.path.parent == part.path.parent:
            paths.setdefault(id(parent), [parent.path]).append(part.path)
    inner = {path for found in paths.values() for path in found[1:]}
    for whole in trajectories:
        whole.results[0].id, whole.parts = None, ()
        if found := paths.get(id(whole)):
            more = [
                p for t in trajectories if t.path in found[1:] for p in paths.get(id(t), [])[1:]
            ]
            whole.results[0].work = partial(work_in, found + more)
    return [whole for whole in trajectories if whole.path not in inner]


def _attach(runs: Sequence[ImportedFile], parts: Sequence[ImportedFile]) -> list[ImportedFile]:
    """Add each part to its run's result, and return those that have none."""
    hosts = [run for run in runs if run.system]
    by_run: dict[int, dict[str, list[ImportedFile]]] = defaultdict(lambda: defaultdict(list))
    left = []
    for part in parts:
        if run := _host(hosts, part):
            by_run[id(run)][part.results[0].task].append(part)
        else:
            left.append(part)
    for run in hosts:
        results, used, conflicts = {result.task: result for result in run.results}, [], []
        for task, found in by_run[id(run)].items():
            if run.is_open and run.system and task not in results:
                run.results.append(results.setdefault(task, ImportedTrial(run.system, task, False)))
            if found[1:] or task not in results:
                left += found
                continue
            used.append(said := found[0].results[0])
            if said.resolved not in (None, results[task].resolved):
                conflicts.append(task)
                results[task].resolved, results[task].grade = said.resolved, None
            _fill(results[task], said)
        run.warnings += _conflict(run, conflicts)
        _describe(run, [result.system.info for result in used if result.resolved is None])
    return left


def _host(runs: Sequence[ImportedFile], part: ImportedFile) -> ImportedFile | None:
    """The run that a part names, lies beside, or was given together with. It must be only one."""
    said = part.results[0]
    if part.parts:
        near = [run for run in runs if run.path.stem in part.parts]
    else:
        folder = part.path.parent.parent if part.path.parent.name == said.task else part.path.parent
        homes = (folder, folder.parent) if folder.name in _OWN_FOLDERS else (folder,)
        near = [run for run in runs if run.home in homes]
    if not near and said.resolved is None and all(run.root != part.root for run in runs):
        near = list(runs)
    return near[0] if len(near) == 1 else None


def _fill(result: ImportedTrial, part: ImportedTrial) -> None:
    for name in _FILLED:
        if getattr(result, name) is None:
            setattr(result, name, getattr(part, name))
    result.work = partial(_both, result.work, part.work) if result.work and part.work else part.work


def _both(
    first: Callable[[], TrialArtifacts], second: Callable[[], TrialArtifacts]
) -> TrialArtifacts:
    return TrialArtifacts._make(
        ours or theirs for ours, theirs in zip(first(), second(), strict=True)
    )


def _describe(run: ImportedFile, seen: Sequence[ArmInfo]) -> None:
    """Trajectories that agree say what system it was."""
    if run.system and seen and all(info == seen[0] for info in seen):
        info = run.system.info
        facts = {**seen[0].conditions, **info.conditions}
        stated = dataclasses.replace(
            info, model=facts.get("model"), harness=facts.get("harness"), conditions=facts
        )
        run.system = ImportedArm(stated, run.system.origin)
        for result in run.results:
            result.system = run.system


def _conflict(run: ImportedFile, tasks: Sequence[str]) -> list[str]:
    said = f"{run.path.name} disagrees with the trials' own records, which we use: {format_list(tasks, 3)}."
    return [said] if tasks else []
