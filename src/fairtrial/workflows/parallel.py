"""Sandboxed work on several threads, which Ctrl-C ends promptly."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from fairtrial.records.progress import Progress
from fairtrial.running.machine import cores
from fairtrial.sandbox.base import Sandbox
from fairtrial.sandbox.choose import Wish, open_sandbox
from fairtrial.sandbox.container.images import Image, default_image
from fairtrial.toolchains.builder import Builder
from fairtrial.workflows.project import Project

Item = TypeVar("Item")
Result = TypeVar("Result")


def wish_of(project: Project, kind: str | None) -> Wish:
    settings, tests = project.settings, project.settings.tests
    image = Image(settings.container.image)
    if name := settings.container.dockerfile:
        if not (path := project.config.path(name)).is_file():
            raise project.config.document.error(
                ("container", "dockerfile"), f"{path} is not a file", "Correct its path."
            )
        image = Image(dockerfile=path)
    elif not image.name:
        is_go = (project.root / "go.mod").exists() or any(project.root.glob("*.go")) or tests.go
        python = tests.python or f"3.{sys.version_info.minor}"
        image = default_image("go" if is_go else None, python, tests.node, tests.go)
    return Wish(kind or settings.sandbox, image, project.private)


@contextlib.contextmanager
def open_builder(project: Project, kind: str | None, progress: Progress) -> Iterator[Builder]:
    sandbox = open_sandbox(wish_of(project, kind), project.cache, progress.note)
    with contextlib.closing(sandbox):
        yield Builder(sandbox, project.cache, project.settings.tests.build_env)


def for_each(
    sandbox: Sandbox,
    jobs: int | None,
    items: Iterable[Item],
    work: Callable[[Item], Result],
    done: Callable[[Item, Result], None],
) -> None:
    """Call `work` on threads, and `done` on this one as each item finishes."""
    with ThreadPoolExecutor(jobs or cores()) as pool:
        try:
            futures = {pool.submit(work, item): item for item in items}
            for future in as_completed(futures):
                done(futures.pop(future), future.result())
        except BaseException:
            sandbox.cancel()
            pool.shutdown(cancel_futures=True)
            raise
