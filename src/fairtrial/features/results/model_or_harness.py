"""Model or harness? The split of a complete grid of arms."""

import functools
from dataclasses import dataclass

import numpy as np

from fairtrial.features.results.source import ArmInfo
from fairtrial.features.results.table import ResultsTable
from fairtrial.stats.decomposition import Effect, split


@dataclass(frozen=True)
class GridSplit:
    models: list[str]
    harnesses: list[str]
    tasks: int
    model: Effect
    harness: Effect
    interaction: Effect
    harness_to_model: float | None


def split_grid(table: ResultsTable) -> GridSplit | None:
    """None unless each model ran once under each harness. An effort is a part of its model."""
    infos = [info for info in table.source.arms.values() if info.model and info.harness]
    cells = {(_model_of(info), info.harness or ""): table.arms[info.name].counts for info in infos}
    models, harnesses = sorted({m for m, _ in cells}), sorted({h for _, h in cells})
    is_complete = len(models) * len(harnesses) == len(cells) == len(infos)
    if min(len(models), len(harnesses)) < 2 or not is_complete:
        return None
    shared = functools.reduce(np.intersect1d, (counts.tasks for counts in cells.values()))
    if len(shared) < 3:
        return None
    rows = [
        [cells[m, h].shares[np.isin(cells[m, h].tasks, shared)] for h in harnesses] for m in models
    ]
    found = split(np.moveaxis(np.array(rows), 2, 0))
    return GridSplit(
        models=models,
        harnesses=harnesses,
        tasks=len(shared),
        model=found.model,
        harness=found.harness,
        interaction=found.interaction,
        harness_to_model=found.harness_to_model,
    )


def _model_of(info: ArmInfo) -> str:
    return " ".join(filter(None, [info.model, info.conditions.get("effort")]))
