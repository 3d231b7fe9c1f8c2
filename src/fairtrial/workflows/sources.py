"""Open results by name: a run of this repository, or a file or folder."""

from __future__ import annotations

from collections.abc import Sequence

from fairtrial.formats.run import read_run
from fairtrial.records.source import Source
from fairtrial.store.runs import MANIFEST, Run
from fairtrial.workflows.project import Project


def find_run(project: Project, name: str | None) -> Run:
    if name and (project.folder / name / MANIFEST).is_file():
        return Run(project.folder / name)
    return project.runs.find(name)


def load_source(project: Project, names: Sequence[str]) -> Source:
    return read_run(find_run(project, names[0] if names else None))
