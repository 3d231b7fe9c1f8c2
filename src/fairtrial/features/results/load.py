"""Open results by name: a run of this repository, or a file or folder."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.related_runs import related_runs
from fairtrial.features.results.merge import merge, renamed
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.readers.assemble import assemble
from fairtrial.features.results.readers.search import ScanResult, search
from fairtrial.features.results.source import Source
from fairtrial.output.format import format_list
from fairtrial.project import Project
from fairtrial.records.gate_criteria import GateCriteria, with_default_arms
from fairtrial.store.runs import MANIFEST, Run

_RUN_NAME = re.compile(r"latest|\d+(-\d+-\d+)?")


def find_run(project: Project, name: str | None) -> Run:
    if name and (project.folder / name / MANIFEST).is_file():
        return Run(project.folder / name)
    return project.runs.find(name)


def only_run(project: Project, names: Sequence[str]) -> Run | None:
    """The run that `names` stands for, if it is exactly one of ours."""
    if not names:
        return project.runs.find()
    if names[1:] and len({_place(project, name) for name in names}) == 1:
        names = names[:1]
    path = project.folder / names[0]
    is_run = (path / MANIFEST).is_file() or (_RUN_NAME.fullmatch(names[0]) and not path.exists())
    return find_run(project, names[0]) if is_run and len(names) == 1 else None


def choose_pair(
    project: Project, names: Sequence[str], baseline: str | None, candidate: str | None
) -> tuple[str, str]:
    """The arms that a run's bar names, or its only two. The order of a file's rows chooses none."""
    run = only_run(project, names)
    frozen = run.manifest.contract.bar if run and not (baseline or candidate) else None
    bar = frozen or GateCriteria().replace(baseline=baseline, candidate=candidate)
    arms = list(run.manifest.arms if run else load_source(project, names).arms)
    bar = with_default_arms(bar, arms) if run or baseline or candidate else bar
    if not (bar.baseline and bar.candidate):
        fix = f"Pass `--baseline ARM --candidate ARM`, from: {format_list(arms, 12)}."
        raise FairtrialError("it is not clear which two arms to compare", fix)
    return bar.baseline, bar.candidate


def load_source(project: Project, names: Sequence[str], pair: Sequence[str] = ()) -> Source:
    """`pair` names the arms whose verdicts in other runs are wanted."""
    # One source named in two ways must not count twice.
    unique = {_place(project, name): name for name in names}
    runs = [
        run
        for name in unique.values() or ["latest"]
        if (run := only_run(project, [_split(project, name)[1]]))
    ]
    source = merge(_load(project, unique.values() or ["latest"]))
    given = {run.manifest.id for run in runs}
    others = {
        other.run: other
        for run in runs
        for other in related_runs(run, pair)
        if other.run not in given
    }
    source = dataclasses.replace(
        source, earlier_runs=list(others.values()), manual_seconds=project.settings.manual_fix_time
    )
    if runs[1:] and (frozen := [run.manifest.id for run in runs if run.manifest.contract.bar]):
        said = f"A bar was frozen in {format_list(frozen)}; `fairtrial gate` on one run alone applies it."
        source = dataclasses.replace(source, warnings=[*source.warnings, said])
    if runs or not (weights := project.settings.weights):
        return source
    if any(info.category for info in source.tasks.values()):
        return dataclasses.replace(source, weights=weights)
    said = "The config's weights are not used, as these tasks have no categories."
    return dataclasses.replace(source, warnings=[*source.warnings, said])


def _place(project: Project, name: str) -> Path:
    run = only_run(project, [name])
    return (run.root if run else project.folder / name).resolve()


def _load(project: Project, names: Iterable[str]) -> list[Source]:
    """Other tools' files are read together, as several may describe one run."""
    sources, elsewhere, taken = list[Source](), list[ScanResult](), dict[Path, str | None]()
    # A path with a name goes before a folder that holds it.
    for arm, name in sorted((_split(project, given) for given in names), key=lambda n: not n[0]):
        if run := only_run(project, [name]):
            own, taken[run.root.resolve()] = [read_run(run)], arm
        elif (path := project.folder / name).exists():
            found = search(Path(os.path.abspath(path)), arm, taken)
            own = found.sources
            if found.readings:
                elsewhere.append(found)
        else:
            fix = "Name a run by its number, or a file or folder of results."
            raise FairtrialError("there is no such file or folder", fix, name)
        sources += [renamed(merge(own), arm)] if arm and own else own
    if elsewhere:
        sources.append(assemble(elsewhere, [source.tasks for source in sources]))
    return sources


def _split(project: Project, given: str) -> tuple[str | None, str]:
    """NAME=PATH, unless a file is called that."""
    arm, _, rest = given.partition("=")
    is_named = arm and rest and not (project.folder / given).exists()
    return (arm, os.path.expanduser(rest)) if is_named else (None, given)
