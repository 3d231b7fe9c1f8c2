"""Draw runs from real results, for the benchmarks that replay them."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fairtrial.features.results.load import load_source
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project
from fairtrial.stats.core import Floats

TRIALS = 5


def read_results(path: Path) -> ResultsTable:
    return ResultsTable(load_source(Project(), [str(path)]))


def complete_arms(path: Path) -> Floats:
    """The passes, by arm and task, of the arms that have five trials of every task."""
    table = read_results(path)
    counts = [arm.counts for arm in table.arms.values()]
    tasks = len(table.tasks)
    return np.array(
        [c.passes for c in counts if len(c.tasks) == tasks and (c.trials == TRIALS).all()]
    )


def shuffled_rounds(passes: Floats, draw: np.random.Generator) -> Floats:
    """From one arm's passes on each task: its passes so far, by round and task."""
    trials = np.arange(TRIALS)[:, None] < passes
    return np.cumsum(draw.permuted(trials, axis=0), axis=0, dtype=float)
