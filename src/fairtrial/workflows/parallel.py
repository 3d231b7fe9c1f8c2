"""Sandboxed work on several threads, which Ctrl-C ends promptly."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from fairtrial.running.machine import cores
from fairtrial.sandbox.base import Sandbox
from fairtrial.sandbox.choose import open_sandbox
from fairtrial.toolchains.builder import Builder
from fairtrial.workflows.project import Project

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextlib.contextmanager
def open_builder(project: Project, kind: str | None) -> Iterator[Builder]:
    sandbox = open_sandbox(kind or project.settings.sandbox, project.cache, project.private)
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
