"""Tasks that must not regress: screen them, then confirm with fresh trials where there are any."""

import fnmatch
from collections.abc import Mapping, Sequence

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import UNCATEGORISED, ResultsTable, on_shared_tasks
from fairtrial.records.estimate import Estimate
from fairtrial.records.gate_criteria import ProtectedTasks
from fairtrial.stats import regressions
from fairtrial.stats.core import ALPHA
from fairtrial.stats.difference import paired_difference
from fairtrial.stats.regressions import CONFIRMING_TRIALS, TaskCounts


class Screening:
    """The protected tasks, each tested for a regression, and all of them together.

    `suspects` lost many passes, and those `unsettled` are neither confirmed nor cleared.
    `has_enough_trials` says whether even losing every pass could show a task to have regressed.
    """

    def __init__(
        self, table: ResultsTable, arms: Sequence[str], tasks: list[str], fresh: Source | None
    ) -> None:
        counts = _task_counts(table, arms, tasks)
        clean_counts = _task_counts(table, arms, tasks, without_infrastructure=True)
        self.tasks = tasks
        self.fewest_trials = min((min(c.a_trials, c.b_trials) for c in counts.values()), default=1)
        self.not_run = [task for task in tasks if task not in counts]
        left_out = table.source.manifest.suite.left_out if table.source.manifest else {}
        self.set_aside = [task for task in self.not_run if task in left_out]
        self.suspects = [task for task in counts if counts[task].is_suspect]
        self.combined_loss = _combined_loss(clean_counts, table.alpha)
        worst_cases = [cell._replace(a=cell.a_trials, b=0) for cell in counts.values()]
        self.has_enough_trials = any(regressions.fisher_p_value(c) < ALPHA for c in worst_cases)
        fresh_counts = {}
        if fresh and all(arm in fresh.arms for arm in arms):
            fresh_counts = _task_counts(ResultsTable(fresh), arms, self.suspects)
        self.regressed: list[str] = []
        self.unsettled: list[str] = []
        for task in counts:
            cell = fresh_counts.get(task)
            if cell and min(cell.a_trials, cell.b_trials) >= CONFIRMING_TRIALS:
                if regressions.is_confirmed(cell, len(self.suspects)):
                    self.regressed.append(task)
            elif task in clean_counts and _has_regressed(task, clean_counts):
                self.regressed.append(task)
            elif task in self.suspects:
                self.unsettled.append(task)

    @property
    def tasks_to_confirm(self) -> list[str]:
        """The suspects, if fresh trials of them could still change the outcome."""
        has_failed = self.regressed or self.combined_loss
        return self.suspects if self.unsettled and not has_failed else []


def protected_tasks(protected: ProtectedTasks, categories: Mapping[str, str | None]) -> list[str]:
    """Return the protected tasks. A name that matches none is an error, since it protects none."""
    category_of = {task: category or UNCATEGORISED for task, category in categories.items()}
    tasks = set()
    for pattern in protected.tasks:
        matches = [pattern] if pattern in categories else fnmatch.filter(categories, pattern)
        if not matches:
            cause = f"must_not_regress: no task matches '{pattern}'"
            raise FairtrialError(cause, did_you_mean(pattern, categories))
        tasks.update(matches)
    for category in protected.categories:
        matches = [task for task in categories if category_of[task] == category]
        if not matches:
            cause = f"must_not_regress: no task is in the category '{category}'"
            raise FairtrialError(cause, did_you_mean(category, sorted(set(category_of.values()))))
        tasks.update(matches)
    return sorted(tasks)


def _has_regressed(task: str, counts: dict[str, TaskCounts]) -> bool:
    """Return whether a task's loss is significant, allowing for the number of tasks tested."""
    p_value = regressions.fisher_p_value(counts[task])
    return p_value <= ALPHA and regressions.min_p_adjusted(p_value, list(counts.values())) <= ALPHA


def _combined_loss(counts: dict[str, TaskCounts], alpha: float) -> Estimate | None:
    """Return the loss over all tasks, if it is significant: many small losses make no suspect."""
    if not counts:
        return None
    gaps = [cell.b / cell.b_trials - cell.a / cell.a_trials for cell in counts.values()]
    gap = paired_difference(gaps, alpha=alpha)
    return gap.estimate if gap.verdict == "worse" else None


def _task_counts(
    table: ResultsTable, arms: Sequence[str], tasks: list[str], without_infrastructure: bool = False
) -> dict[str, TaskCounts]:
    """Return both arms' passes and trials, for those of the tasks that both ran."""
    table = table.unweighted
    both = [table.arms[name] for name in arms]
    a, b = on_shared_tasks(
        *(arm.without_infrastructure if without_infrastructure else arm.counts for arm in both)
    )
    rows = zip(a.tasks, a.passes, a.trials, b.passes, b.trials, strict=True)
    cells = {table.tasks[index]: TaskCounts(*map(int, counts)) for index, *counts in rows}
    return {task: cells[task] for task in tasks if task in cells}
