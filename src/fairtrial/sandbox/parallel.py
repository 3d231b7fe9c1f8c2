"""Sandboxed work on several threads, which Ctrl-C ends promptly."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from fairtrial.sandbox.base import Sandbox

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def for_each(
    sandbox: Sandbox,
    jobs: int | None,
    items: Iterable[Item],
    work: Callable[[Item], Result],
    on_result: Callable[[Item, Result], None],
) -> list[Result]:
    """Call `work` on threads, and `on_result` on this one as each item finishes.

    Return the results in the order of the items. Whatever is listed or decided should follow
    that order, since the order in which items finish changes from one call to the next.
    """
    with ThreadPoolExecutor(jobs or cores()) as pool:
        try:
            futures = {pool.submit(work, item): item for item in items}
            for future in as_completed(futures):
                on_result(futures[future], future.result())
            return [future.result() for future in futures]
        except BaseException:
            sandbox.cancel()
            pool.shutdown(cancel_futures=True)
            raise
