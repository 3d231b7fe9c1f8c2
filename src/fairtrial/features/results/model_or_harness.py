"""Split the variation in a complete grid of arms between the model and the harness."""

import functools
from dataclasses import dataclass

import numpy as np

from fairtrial.features.results.source import ArmInfo
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.json import json_keys
from fairtrial.stats.decomposition import Effect, split_effects

_MIN_SHARED_TASKS = 3
# The statistics import nothing of the output, so their keys are declared here.
json_keys("size variance")(Effect)


@json_keys("models harnesses tasks model harness interaction harness_to_model")
@dataclass(frozen=True)
class GridSplit:
    """The effects of the model, the harness and their interaction, on the tasks that all ran."""

    models: list[str]
    harnesses: list[str]
    tasks: int
    model: Effect
    harness: Effect
    interaction: Effect
    harness_to_model: float | None


def split_grid(table: ResultsTable) -> GridSplit | None:
    """Return the split, or None unless each model ran once under each harness."""
    arms = [arm for arm in table.source.arms.values() if arm.model and arm.harness]
    cells = {(_model_name(arm), arm.harness or ""): table.arms[arm.name].counts for arm in arms}
    models = sorted({model for model, _ in cells})
    harnesses = sorted({harness for _, harness in cells})
    is_complete = len(models) * len(harnesses) == len(cells) == len(arms)
    if min(len(models), len(harnesses)) < 2 or not is_complete:
        return None
    tasks = functools.reduce(np.intersect1d, (counts.tasks for counts in cells.values()))
    if len(tasks) < _MIN_SHARED_TASKS:
        return None
    shares = {cell: counts.shares[np.isin(counts.tasks, tasks)] for cell, counts in cells.items()}
    grid = np.array([[shares[model, harness] for harness in harnesses] for model in models])
    effects = split_effects(np.moveaxis(grid, source=2, destination=0))
    return GridSplit(
        models=models,
        harnesses=harnesses,
        tasks=len(tasks),
        model=effects.model,
        harness=effects.harness,
        interaction=effects.interaction,
        harness_to_model=effects.harness_to_model,
    )


def _model_name(arm: ArmInfo) -> str:
    """Return the model with its effort, since another effort counts as another model."""
    return " ".join(filter(None, [arm.model, arm.conditions.text_of("effort")]))
