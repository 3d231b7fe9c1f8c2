"""Open results by name: a run of this repository, or a file or folder."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.merge import merge, rename_arms
from fairtrial.features.results.own_runs import read_run, with_one_name_per_repository
from fairtrial.features.results.readers.assemble import assemble
from fairtrial.features.results.readers.collect import ScanResult, scan_path
from fairtrial.features.results.source import Source
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.store.runs import MANIFEST, Run

_RUN_NAME = re.compile(r"latest|\d+(-\d+-\d+)?")


def find_run(project: Project, name: str | None) -> Run:
    """Return the run with this folder, number or id; the latest run by default."""
    if name and (project.folder / name / MANIFEST).is_file():
        return Run(project.folder / name)
    return project.runs.find(name)


def only_run(project: Project, names: Sequence[str]) -> Run | None:
    """Return the run that the names stand for, if they all stand for one run of ours."""
    if not names:
        return project.runs.find()
    if len(names) > 1 and len({_location(project, name) for name in names}) > 1:
        return None
    path = project.folder / names[0]
    if (path / MANIFEST).is_file() or (_RUN_NAME.fullmatch(names[0]) and not path.exists()):
        return find_run(project, names[0])
    return None


def named_runs(project: Project, names: Sequence[str]) -> list[Run]:
    """Return those of the named sources that are runs of ours."""
    paths = [_split_arm_name(project, name)[1] for name in _distinct_names(project, names)]
    runs = [only_run(project, [path]) for path in paths]
    return [run for run in runs if run]


def load_source(project: Project, names: Sequence[str]) -> Source:
    """Read the named runs, files and folders as one source; the latest run by default."""
    runs = named_runs(project, names)
    source = merge(_read_sources(project, _distinct_names(project, names)))
    if len(runs) > 1:
        source = with_one_name_per_repository(source, runs, project)
    warnings = list(source.warnings)
    runs_with_criteria = [run.manifest.id for run in runs if run.manifest.contract.bar]
    if len(runs) > 1 and runs_with_criteria:
        text = f"Gate criteria were recorded in {format_list(runs_with_criteria)}"
        advice = "`fairtrial gate` on one run alone applies them"
        warnings.append(CodedWarning(WarningCode.CRITERIA_NOT_APPLIED, f"{text}; {advice}."))
    if project.settings.weights and not runs:
        if any(task.category for task in source.tasks.values()):
            source = replace(source, weights=project.settings.weights)
        else:
            text = "The config's weights are not used, as these tasks have no categories."
            warnings.append(CodedWarning(WarningCode.WEIGHTS_UNUSED, text))
    return replace(source, warnings=warnings, manual_seconds=project.settings.manual_fix_time)


def _distinct_names(project: Project, names: Sequence[str]) -> list[str]:
    """Return one name for each source, so that a source named in two ways counts once."""
    by_location = {_location(project, name): name for name in names}
    return list(by_location.values()) or ["latest"]


def _location(project: Project, name: str) -> Path:
    run = only_run(project, [name])
    return (run.root if run else project.folder / name).resolve()


def _read_sources(project: Project, names: Iterable[str]) -> list[Source]:
    """Read each name. Other tools' files are read together, as several may describe one run."""
    sources: list[Source] = []
    scans: list[ScanResult] = []
    arm_by_path: dict[Path, str | None] = {}
    arms_and_paths = [_split_arm_name(project, name) for name in names]
    # A path with an arm's name goes first, or a folder that holds it would claim its files.
    for arm, path in sorted(arms_and_paths, key=lambda entry: entry[0] is None):
        if run := only_run(project, [path]):
            complete_sources = [read_run(run)]
            arm_by_path[run.root.resolve()] = arm
        elif (project.folder / path).exists():
            scan = scan_path(Path(os.path.abspath(project.folder / path)), arm, arm_by_path)
            complete_sources = scan.sources
            if scan.files:
                scans.append(scan)
        else:
            fix = "Name a run by its number, or a file or folder of results."
            raise FairtrialError("there is no such file or folder", fix, path)
        if arm and complete_sources:
            complete_sources = [rename_arms(merge(complete_sources), arm)]
        sources += complete_sources
    if scans:
        sources.append(assemble(scans, [source.tasks for source in sources]))
    return sources


def _split_arm_name(project: Project, name: str) -> tuple[str | None, str]:
    """Split NAME=PATH in two, unless a file is called that."""
    arm, _, path = name.partition("=")
    if arm and path and not (project.folder / name).exists():
        return arm, os.path.expanduser(path)
    return None, name
