"""The readers of results, one for each format."""

import atexit
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairtrial.features.results.own_runs import read_bundled_run
from fairtrial.features.results.readers import (
    harbor,
    inspect,
    table,
    tau,
    terminal_bench,
    trajectories,
)
from fairtrial.features.results.readers.base import ImportedFile, InputFile, TaskSets
from fairtrial.features.results.readers.swebench import files, joining
from fairtrial.features.results.source import Source
from fairtrial.store.bundle import is_bundle, open_bundle


@dataclass(frozen=True)
class Reader:
    """One format of results.

    `read` recognises a file by its content, and returns nothing for a file in another format.
    `suffixes` are those of the files to try in a folder.

    A format that spreads a run over several files has two more steps, which each get every
    reader's files. `join` also gets the tasks of each complete source. `pool` comes later, when
    the arms have the names that the user gave them.
    """

    title: str
    read: Callable[[InputFile], Sequence[ImportedFile | Source]]
    suffixes: Sequence[str] = (".json", ".jsonl")
    join: Callable[[list[ImportedFile], TaskSets], list[ImportedFile]] | None = None
    pool: Callable[[list[ImportedFile]], None] | None = None


def _read_bundle(file: InputFile) -> list[Source]:
    """Read a bundle of ours. It stays unpacked until we exit, as its patches may be read later."""
    if not is_bundle(file.path):
        return []
    unpacked = contextlib.ExitStack()
    atexit.register(unpacked.close)
    return [read_bundled_run(unpacked.enter_context(open_bundle(file.path)))]


# The first reader that recognises a file takes it. The later steps run in this order too.
READERS = (
    Reader("a bundle", _read_bundle, suffixes=()),
    Reader("a table of arm, task and resolved", table.read, (".csv", ".tsv", ".json", ".jsonl")),
    Reader("Inspect", inspect.read, (".eval", ".json"), inspect.join),
    Reader("Harbor", harbor.read),
    Reader("Terminal-Bench", terminal_bench.read),
    Reader("tau-bench", tau.read),
    Reader("trajectories", trajectories.read, (".traj", ".json", ".jsonl"), trajectories.join),
    Reader("SWE-bench", files.read, join=joining.join, pool=joining.pool_shards),
)
