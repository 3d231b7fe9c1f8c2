"""A source's trials gathered by arm and task, as arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.source import Source, Trial
from fairtrial.stats.core import ALPHA, Floats, Ints, Weighting, floats

UNCATEGORISED = "other"


@dataclass(frozen=True)
class Counts:
    """Passes and trials for some tasks, which are given by their sorted indices."""

    tasks: Ints
    passes: Floats
    trials: Floats

    @cached_property
    def shares(self) -> Floats:
        return self.passes / self.trials

    def only(self, keep: np.ndarray) -> Counts:
        return Counts(self.tasks[keep], self.passes[keep], self.trials[keep])


def pair(a: Counts, b: Counts) -> tuple[Counts, Counts]:
    """Both arms' counts on the tasks that both ran."""
    if len(a.tasks) == len(b.tasks) and bool((a.tasks == b.tasks).all()):
        return a, b
    _, left, right = np.intersect1d(a.tasks, b.tasks, assume_unique=True, return_indices=True)
    return a.only(left), b.only(right)


class ArmTable:
    def __init__(self, rows: Sequence[Trial], index: dict[str, int]) -> None:
        self.rows = rows
        positions = np.fromiter((index[row.task] for row in rows), np.int64, len(rows))
        self._tasks, self.cells = np.unique(positions, return_inverse=True)

    @cached_property
    def counts(self) -> Counts:
        """The headline: every trial that ended."""
        return self.count(lambda row: row.resolved)

    @cached_property
    def without_infrastructure(self) -> Counts:
        return self.count(lambda row: row.resolved, lambda row: not row.lost_to_infrastructure)

    def count(
        self, hit: Callable[[Trial], bool], among: Callable[[Trial], bool] | None = None
    ) -> Counts:
        counted = self._column(among) if among else np.ones(len(self.rows))
        counts = Counts(self._tasks, self.sums(self._column(hit) * counted), self.sums(counted))
        return counts.only(counts.trials > 0)

    def sums(self, values: Floats) -> Floats:
        return floats(np.bincount(self.cells, values, len(self._tasks)))

    def means(self, value: Callable[[Trial], float | None]) -> Floats | None:
        """Each task's mean, or None if any trial's value is unknown."""
        if (
            not self.rows
            or value(self.rows[0]) is None
            or np.isnan(column := self._column(value)).any()
        ):
            return None
        return self.sums(column) / self.counts.trials

    def _column(self, value: Callable[[Trial], float | None]) -> Floats:
        return np.fromiter(map(value, self.rows), np.float64, len(self.rows))


class ResultsTable:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.warnings = list(source.warnings)
        self.alpha = round(1 - source.stop.difference.level, 9) if source.stop else ALPHA
        category = {name: info.category or UNCATEGORISED for name, info in source.tasks.items()}
        self.weights = self._checked_weights(set(category.values()))
        self.tasks = sorted(n for n in category if not self.weights or category[n] in self.weights)
        if dropped := len(category) - len(self.tasks):
            self.warnings.append(
                f"{dropped} tasks are left out, as their categories have no weight."
            )
        self.category_names = sorted({category[name] for name in self.tasks})
        self.categories = _codes([category[name] for name in self.tasks])
        # A task with no cluster stands alone.
        self.clusters = _codes([source.tasks[name].cluster or f"\0{name}" for name in self.tasks])
        self.is_clustered = 1 < len(set(self.clusters.tolist())) < len(self.tasks)
        index = {name: place for place, name in enumerate(self.tasks)}
        rows: dict[str, list[Trial]] = {name: [] for name in source.arms}
        for trial in source.trials:
            if trial.task in index:
                rows[trial.arm].append(trial)
        self.arms = {name: ArmTable(found, index) for name, found in rows.items()}
        self._designs: dict[bytes, Weighting] = {}

    @cached_property
    def unweighted(self) -> ResultsTable:
        """With the tasks whose categories have no weight."""
        return ResultsTable(replace(self.source, weights={})) if self.weights else self

    @cached_property
    def usual(self) -> Ints:
        """The tasks that at least half of the arms have results for."""
        ran = np.concatenate([arm.counts.tasks for arm in self.arms.values()])
        return np.flatnonzero(2 * np.bincount(ran, minlength=len(self.tasks)) >= len(self.arms))

    def uneven(self, arm: str) -> tuple[list[str], list[str]]:
        """The usual tasks that an arm lacks, and the others that it has."""
        own = self.arms[arm].counts.tasks
        missing, extra = np.setdiff1d(self.usual, own, True), np.setdiff1d(own, self.usual, True)
        return [self.tasks[place] for place in missing], [self.tasks[place] for place in extra]

    def name_of(self, given: str) -> str:
        alike = [name for name in self.arms if name.lower() == given.lower()]
        if given not in self.arms and (
            variants := [n for n in self.arms if n.startswith(f"{given}@")]
        ):
            cause = f"'{given}' ran under different conditions in these sources"
            raise FairtrialError(cause, f"Name one of them: {', '.join(variants)}.")
        if given not in self.arms and len(alike) != 1:
            cause = f"{self.source.name} has no arm called '{given}'"
            raise FairtrialError(cause, did_you_mean(given, self.arms))
        return given if given in self.arms else alike[0]

    def design(self, tasks: Ints) -> Weighting:
        """Each category's weight is shared among those of its tasks that are present."""
        if (key := tasks.tobytes()) not in self._designs:
            weights = None
            if self.weights:
                codes = self.categories[tasks]
                totals = floats([self.weights[name] for name in self.category_names])
                weights = totals[codes] / np.bincount(codes)[codes]
            if len(self._designs) > 64:
                self._designs.clear()
            clusters = self.clusters[tasks] if self.is_clustered else None
            self._designs[key] = Weighting(len(tasks), weights, clusters)
        return self._designs[key]

    def missing_categories(self, tasks: Ints) -> list[str]:
        present = {self.category_names[code] for code in set(self.categories[tasks].tolist())}
        return sorted(self.weights.keys() - present)

    def _checked_weights(self, categories: set[str]) -> dict[str, float]:
        weights = {name: weight for name, weight in self.source.weights.items() if weight > 0}
        if empty := sorted(weights.keys() - categories):
            raise FairtrialError(
                f"the category '{empty[0]}' has a weight but no tasks",
                f"Weigh only categories that have tasks: {', '.join(sorted(categories))}.",
            )
        return weights


def _codes(names: Sequence[str]) -> Ints:
    code = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.fromiter((code[name] for name in names), np.int64, len(names))
