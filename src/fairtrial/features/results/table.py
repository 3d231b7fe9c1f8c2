"""A source's trials gathered by arm and task, as arrays."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.source import Source, Trial
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.stats.core import ALPHA, Floats, Ints, Weighting, family_shares, floats
from fairtrial.stats.difference import Difference, paired_difference
from fairtrial.stats.estimates import chance_all_pass

UNCATEGORISED = "other"
_MAX_CACHED_WEIGHTINGS = 64
TrialTest = Callable[[Trial], bool]
TrialAmount = Callable[[Trial], float | None]


@dataclass(frozen=True)
class Counts:
    """Passes and trials for some tasks, which are given by their sorted indices."""

    tasks: Ints
    passes: Floats
    trials: Floats

    @cached_property
    def shares(self) -> Floats:
        """The share of each task's trials that passed."""
        return self.passes / self.trials

    def all_of(self, k: int) -> "Counts":
        """Return the counts whose shares are pass^k, for the tasks that have k trials or more."""
        if k == 1:
            return self
        enough = self.select(self.trials >= k)
        groups = enough.trials // k
        return Counts(
            enough.tasks, groups * chance_all_pass(enough.passes, enough.trials, k), groups
        )

    def select(self, selector: np.ndarray) -> "Counts":
        """Return the counts at these positions, or where this mask is true."""
        return Counts(self.tasks[selector], self.passes[selector], self.trials[selector])


def on_shared_tasks(a: Counts, b: Counts) -> tuple[Counts, Counts]:
    """Return both arms' counts on the tasks that both ran."""
    if np.array_equal(a.tasks, b.tasks):
        return a, b
    _, in_a, in_b = np.intersect1d(a.tasks, b.tasks, assume_unique=True, return_indices=True)
    return a.select(in_a), b.select(in_b)


class ArmTable:
    """One arm's trials, in `rows`. `row_tasks` gives each row's position in the arm's tasks."""

    def __init__(self, rows: Sequence[Trial], task_index: dict[str, int]) -> None:
        self.rows = rows
        self._task_index = task_index
        indices = np.fromiter((task_index[row.task] for row in rows), np.int64, len(rows))
        self._tasks, self.row_tasks = np.unique(indices, return_inverse=True)

    @cached_property
    def counts(self) -> Counts:
        """The counts behind the headline rate: every trial that ended."""
        return self.count(lambda row: row.resolved)

    @cached_property
    def without_infrastructure(self) -> Counts:
        return self.count(lambda row: row.resolved, lambda row: not row.lost_to_infrastructure)

    @cached_property
    def flagged_passes(self) -> int:
        """The number of resolved trials on which a flag casts doubt."""
        return sum(1 for row in self.rows if row.flags and row.resolved and row.is_suspect)

    @cached_property
    def without_flagged(self) -> Counts:
        """The counts with flagged passes taken as failures."""
        if not self.flagged_passes:
            return self.counts
        return self.count(lambda row: row.resolved and not row.is_suspect)

    def count(self, hit: TrialTest, among: TrialTest | None = None) -> Counts:
        """Count each task's hits, among all its trials or those that pass a test."""
        counted = self._column(among) if among else np.ones(len(self.rows))
        counts = Counts(self._tasks, self.sums(self._column(hit) * counted), self.sums(counted))
        return counts.select(counts.trials > 0)

    @cached_property
    def only_resolved(self) -> "ArmTable":
        """Its resolved trials that have a measured patch."""
        return ArmTable(
            [row for row in self.rows if row.resolved and row.quality], self._task_index
        )

    def on_tasks(self, tasks: Ints) -> "ArmTable":
        """Return its trials of some tasks alone."""
        if np.array_equal(tasks, self._tasks):
            return self
        is_kept = np.isin(self._tasks, tasks)[self.row_tasks]
        return ArmTable(list(itertools.compress(self.rows, is_kept)), self._task_index)

    def partial_means(self, amount: TrialAmount) -> Floats:
        """Return each task's mean, which is not a number where any trial's amount is unknown."""
        return self.sums(self._column(amount)) / self.counts.trials

    def sums(self, values: Floats) -> Floats:
        """Return each task's sum, given a value for each row."""
        return floats(np.bincount(self.row_tasks, values, len(self._tasks)))

    def means(self, amount: TrialAmount) -> Floats | None:
        """Return each task's mean, or None if any trial's amount is unknown."""
        if not self.rows or amount(self.rows[0]) is None:
            return None
        means = self.partial_means(amount)
        return None if np.isnan(means).any() else means

    def _column(self, amount: TrialAmount) -> Floats:
        return np.fromiter(map(amount, self.rows), np.float64, len(self.rows))


class ResultsTable:
    """A source, indexed for analysis. Arrays refer to a task by its position in `tasks`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.warnings: list[CodedWarning] = list(source.warnings)
        stop = source.early_stop
        level = stop.difference.level if stop else source.level
        self.alpha = round(1 - level, 9) if level else ALPHA
        category = {name: task.category or UNCATEGORISED for name, task in source.tasks.items()}
        self.weights = {name: weight for name, weight in source.weights.items() if weight > 0}
        if empty := sorted(self.weights.keys() - category.values()):
            names = ", ".join(sorted(set(category.values())))
            fix = f"Weigh only categories that have tasks: {names}."
            raise FairtrialError(f"the category '{empty[0]}' has a weight but no tasks", fix)
        self.tasks = sorted(t for t in category if not self.weights or category[t] in self.weights)
        if dropped := len(category) - len(self.tasks):
            text = f"Left out: {plural(dropped, 'task')} whose category has no weight."
            self.warnings.append(CodedWarning(WarningCode.TASKS_LEFT_OUT, text))
        self.category_names = sorted({category[name] for name in self.tasks})
        self.categories = _codes([category[name] for name in self.tasks])
        # A task with no cluster stands alone, under a name that no cluster can have.
        self.clusters = _codes([source.tasks[name].cluster or f"\0{name}" for name in self.tasks])
        self.is_clustered = 1 < len(set(self.clusters.tolist())) < len(self.tasks)
        self.families = _codes([source.tasks[name].family or f"\0{name}" for name in self.tasks])
        self.has_families = len(set(self.families.tolist())) < len(self.tasks)
        task_index = {name: index for index, name in enumerate(self.tasks)}
        rows_by_arm: dict[str, list[Trial]] = {name: [] for name in source.arms}
        for trial in source.trials:
            if trial.task in task_index:
                rows_by_arm[trial.arm].append(trial)
        self.arms = {name: ArmTable(rows, task_index) for name, rows in rows_by_arm.items()}
        self._weightings: dict[bytes, Weighting] = {}

    @cached_property
    def unweighted(self) -> "ResultsTable":
        """The table without weights, which also has the tasks whose categories have none."""
        return ResultsTable(replace(self.source, weights={})) if self.weights else self

    @cached_property
    def common_tasks(self) -> Ints:
        """The tasks that at least half of the arms have results for."""
        tasks = np.concatenate([arm.counts.tasks for arm in self.arms.values()])
        return np.flatnonzero(2 * np.bincount(tasks, minlength=len(self.tasks)) >= len(self.arms))

    def missing_and_extra_tasks(self, arm: str) -> tuple[list[str], list[str]]:
        """Return the common tasks that an arm lacks, and the other tasks that it has."""
        tasks = self.arms[arm].counts.tasks
        missing = np.setdiff1d(self.common_tasks, tasks, assume_unique=True)
        extra = np.setdiff1d(tasks, self.common_tasks, assume_unique=True)
        return [self.tasks[index] for index in missing], [self.tasks[index] for index in extra]

    def find_arm(self, typed_name: str) -> str:
        """Return the name of the arm that the user means, in whatever letter case it was typed."""
        if typed_name in self.arms:
            return typed_name
        if variants := [name for name in self.arms if name.startswith(f"{typed_name}@")]:
            cause = f"'{typed_name}' ran under different conditions in these sources"
            raise FairtrialError(cause, f"Name one of them: {', '.join(variants)}.")
        matches = [name for name in self.arms if name.lower() == typed_name.lower()]
        if len(matches) != 1:
            cause = f"{self.source.name} has no arm called '{typed_name}'"
            other_run = " To read another run, give its number." if self.source.manifest else ""
            raise FairtrialError(cause, did_you_mean(typed_name, self.arms) + other_run)
        return matches[0]

    def for_claims_on(self, names: Sequence[str]) -> "ResultsTable":
        """Return this table at the level that some arms need: stricter, if one was dropped."""
        alphas = (self.source.arms[name].alpha_if_dropped for name in names)
        return self.with_alpha(min([self.alpha, *filter(None, alphas)]))

    def with_alpha(self, alpha: float) -> "ResultsTable":
        """Return a copy of this table whose intervals are at the level 1 - `alpha`."""
        table = copy.copy(self)
        table.alpha = alpha
        return table

    def paired_gap(self, old: Counts, new: Counts) -> Difference | None:
        """Return the new rate minus the old on the tasks that both have, or None without any."""
        old, new = on_shared_tasks(old, new)
        if not len(old.tasks):
            return None
        return paired_difference(new.shares - old.shares, self.weighting(old.tasks), self.alpha)

    def weighting(self, tasks: Ints) -> Weighting:
        """Return these tasks' weights and clusters. A category's tasks share its weight."""
        key = tasks.tobytes()
        if key not in self._weightings:
            families = self.families[tasks] if self.has_families else None
            weights = None
            if self.weights:
                codes = self.categories[tasks]
                totals = floats([self.weights[name] for name in self.category_names])
                shares = family_shares(len(tasks), families)
                weights = totals[codes] * shares / np.bincount(codes, shares)[codes]
            if len(self._weightings) > _MAX_CACHED_WEIGHTINGS:
                self._weightings.clear()
            clusters = self.clusters[tasks] if self.is_clustered else None
            self._weightings[key] = Weighting(len(tasks), weights, clusters, families)
        return self._weightings[key]

    def count_units(self, tasks: Ints) -> int:
        """Return how many of some tasks there are, with each family counted once."""
        return len(np.unique(self.families[tasks]))

    def family_means(self, tasks: Ints, values: Floats) -> Floats:
        """Return values for some tasks, with those of each family replaced by their one mean."""
        if not self.has_families:
            return values
        families = self.families[tasks]
        return floats([values[families == each].mean(axis=0) for each in np.unique(families)])

    def missing_categories(self, tasks: Ints) -> list[str]:
        """Return the weighted categories that none of these tasks is in."""
        present = {self.category_names[code] for code in set(self.categories[tasks].tolist())}
        return sorted(self.weights.keys() - present)

    def describe_scope(self, tasks: Ints) -> str:
        """Return a sentence that says what intervals on these tasks are about."""
        repositories = {self.source.tasks[self.tasks[index]].cluster for index in tasks}
        clusters = len(set(self.clusters[tasks].tolist()))
        text = "Intervals are for tasks like these"
        if self.is_clustered and clusters > 1:
            text += f", clustered in {clusters} groups"
        elif len(repositories) == 1 and None not in repositories:
            text += ", within this repository only"
        if (units := self.count_units(tasks)) < len(tasks):
            text += f", and count related tasks as one, which leaves {units}"
        if total := sum(self.weights.values()):
            shares = [f"{name} {weight / total:.0%}" for name, weight in self.weights.items()]
            text += f", weighted {format_list(shares)}"
        return text + "."


def _codes(names: Sequence[str]) -> Ints:
    """Number the distinct names in sorted order, and return the number of each name."""
    code = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.fromiter((code[name] for name in names), np.int64, len(names))
