"""Open results by name: a run of this repository, or a file or folder."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from fairtrial.config.text import read_text_file
from fairtrial.errors import FairtrialError
from fairtrial.formats.merge import merge, renamed
from fairtrial.formats.run import read_run
from fairtrial.formats.table import read_table
from fairtrial.records.source import Source
from fairtrial.records.units import MIB
from fairtrial.store.runs import MANIFEST, Run
from fairtrial.workflows.project import Project
from fairtrial.workflows.reruns import other_runs

_RUN_NAME = re.compile(r"latest|\d+(-\d+-\d+)?")


def find_run(project: Project, name: str | None) -> Run:
    if name and (project.folder / name / MANIFEST).is_file():
        return Run(project.folder / name)
    return project.runs.find(name)


def only_run(project: Project, names: Sequence[str]) -> Run | None:
    """The run that `names` stands for, if it is exactly one of ours."""
    if not names:
        return project.runs.find()
    path = project.folder / names[0]
    is_run = (path / MANIFEST).is_file() or (_RUN_NAME.fullmatch(names[0]) and not path.exists())
    return find_run(project, names[0]) if is_run and len(names) == 1 else None


def load_source(project: Project, names: Sequence[str], pair: Sequence[str] = ()) -> Source:
    """`pair` names the arms whose verdicts in other runs are wanted."""
    if run := only_run(project, names):
        return dataclasses.replace(read_run(run), earlier_runs=other_runs(run, pair))
    source = merge([_load(project, name) for name in dict.fromkeys(names)])
    is_foreign = not any(info.run for info in source.arms.values())
    if is_foreign and any(info.category for info in source.tasks.values()):
        return dataclasses.replace(source, weights=project.settings.weights)
    return source


def _load(project: Project, name: str) -> Source:
    if run := only_run(project, [name]):
        return read_run(run)
    if (path := project.folder / name).exists():
        return read_table(read_text_file(path, 256 * MIB), path)
    arm, _, rest = name.partition("=")
    if arm and rest:
        return renamed(_load(project, rest), arm)
    raise FairtrialError(
        "there is no such file or folder", "Name a run by its number, or a file of results.", name
    )
