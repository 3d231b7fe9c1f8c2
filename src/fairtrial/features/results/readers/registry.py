"""The readers of results, one for each format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from fairtrial.features.results.readers import (
    bundle,
    harbor,
    inspect,
    swebench,
    table,
    tau,
    terminal_bench,
    trajectories,
)
from fairtrial.features.results.readers.base import ImportedFile, InputFile
from fairtrial.features.results.source import Source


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
    join: Callable[[list[ImportedFile], Sequence[Collection[str]]], list[ImportedFile]] | None = (
        None
    )
    pool: Callable[[list[ImportedFile]], None] | None = None


# The first reader that recognises a file takes it. The later steps run in this order too.
READERS = (
    Reader("a bundle", bundle.read, suffixes=()),
    Reader("a table of arm, task and resolved", table.read, (".csv", ".tsv", ".json", ".jsonl")),
    Reader("Inspect", inspect.read, (".eval", ".json")),
    Reader("Harbor", harbor.read),
    Reader("Terminal-Bench", terminal_bench.read),
    Reader("tau-bench", tau.read),
    Reader("trajectories", trajectories.read, (".traj", ".json", ".jsonl"), trajectories.join),
    Reader("SWE-bench", swebench.read, join=swebench.join, pool=swebench.pool_shards),
)
