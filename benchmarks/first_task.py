"""How soon mining gives its first task, and how long it takes over each candidate, with two jobs.

    python benchmarks/first_task.py REPOSITORY [--last 100]

A search for the set-up comes first and is not timed: it downloads the packages, and nothing else
of it is kept.
"""

from __future__ import annotations

import argparse
import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from peers import FAIRTRIAL, cache_with_downloads, clone, measure

from fairtrial.features.mine.mine import mine
from fairtrial.files.cache import Cache
from fairtrial.output.progress import Progress
from fairtrial.project import Project


class Clock(Progress):
    """Times each candidate, and notes when the suite first holds a task."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.started = time.perf_counter()
        self.first_task: float | None = None
        self.candidates: list[float] = []

    @contextlib.contextmanager
    def doing(self, what: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            if what.startswith("commit "):
                self.candidates.append(time.perf_counter() - started)

    def step(self, status: str = "") -> None:
        if self.first_task is None and self.project.suite.tasks():
            self.first_task = time.perf_counter() - self.started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--last", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        variables = {"FAIRTRIAL_CACHE": cache_with_downloads("first-task")}
        measure([FAIRTRIAL, "init"], clone(options.repository, Path(scratch, "first")), variables)
        work = clone(options.repository, Path(scratch, "timed"))
        project = Project(work, Cache(cache_with_downloads("first-task")))
        clock = Clock(project)
        tasks = mine(project, last=options.last, jobs=2, progress=clock).tasks
    median = statistics.median(clock.candidates)
    print(f"{len(tasks)} tasks from {len(clock.candidates)} candidates")
    print(f"first task after {clock.first_task or 0:.0f} s; median candidate {median:.1f} s")


if __name__ == "__main__":
    main()
