"""Tasks that must not regress: screen them, then confirm with fresh trials where there are any."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass, field

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import UNCATEGORISED, ResultsTable, pair
from fairtrial.records.estimate import Estimate
from fairtrial.records.gate_criteria import ProtectedTasks
from fairtrial.stats.core import ALPHA
from fairtrial.stats.difference import paired
from fairtrial.stats.regressions import (
    CONFIRMING_TRIALS,
    Cell,
    fisher,
    is_confirmed,
    min_p_adjusted,
)


@dataclass
class Screening:
    """`suspects` lost many passes; `open` are those of them that nothing has settled."""

    cells: dict[str, Cell]
    unrun: list[str]
    suspects: list[str]
    regressed: list[str] = field(default_factory=list)
    open: list[str] = field(default_factory=list)
    can_fire: bool = True
    loss: Estimate | None = None


def protected_tasks(protected: ProtectedTasks, categories: Mapping[str, str | None]) -> list[str]:
    """A name that matches nothing is an error, or the bar would protect nothing in silence."""
    kinds, chosen = {task: kind or UNCATEGORISED for task, kind in categories.items()}, set()
    for pattern in protected.tasks:
        if not (found := [pattern] if pattern in kinds else fnmatch.filter(kinds, pattern)):
            raise FairtrialError(
                f"must_not_regress: no task matches '{pattern}'", did_you_mean(pattern, kinds)
            )
        chosen.update(found)
    for category in protected.categories:
        if not (found := [task for task, kind in kinds.items() if kind == category]):
            cause = f"must_not_regress: no task is in the category '{category}'"
            raise FairtrialError(cause, did_you_mean(category, sorted(set(kinds.values()))))
        chosen.update(found)
    return sorted(chosen)


def screen(
    table: ResultsTable, names: tuple[str, str], protected: ProtectedTasks, fresh: Source | None
) -> Screening:
    tasks = protected_tasks(
        protected, {name: info.category for name, info in table.source.tasks.items()}
    )
    whole = table.unweighted
    every, clean = _cells(whole, names), _cells(whole, names, without_infrastructure=True)
    cells = {task: every[task] for task in tasks if task in every}
    found = Screening(
        cells,
        [t for t in tasks if t not in every],
        [t for t, cell in cells.items() if cell.is_suspect],
    )
    again = (
        _cells(ResultsTable(fresh).unweighted, names)
        if fresh and fresh.arms.keys() >= {*names}
        else {}
    )
    kept = {task: clean[task] for task in cells if task in clean}
    for task in cells:
        if (
            task in found.suspects
            and (cell := again.get(task))
            and min(cell.a_trials, cell.b_trials) >= CONFIRMING_TRIALS
        ):
            if is_confirmed(cell, len(found.suspects)):
                found.regressed.append(task)
        elif (
            task in kept
            and (p := fisher(kept[task])) <= ALPHA
            and min_p_adjusted(p, list(kept.values())) <= ALPHA
        ):
            found.regressed.append(task)
        elif task in found.suspects:
            found.open.append(task)
    # Many small losses make no suspect, and are a regression all the same.
    gaps = [cell.b / cell.b_trials - cell.a / cell.a_trials for cell in kept.values()]
    if gaps and (together := paired(gaps, alpha=table.alpha)).verdict == "worse":
        found.loss = together.estimate
    found.can_fire = any(
        fisher(cell._replace(a=cell.a_trials, b=0)) < ALPHA for cell in cells.values()
    )
    return found


def _cells(
    table: ResultsTable, names: tuple[str, str], *, without_infrastructure: bool = False
) -> dict[str, Cell]:
    a, b = pair(
        *(
            arm.without_infrastructure if without_infrastructure else arm.counts
            for arm in map(table.arms.__getitem__, names)
        )
    )
    columns = zip(a.tasks, a.passes, a.trials, b.passes, b.trials, strict=True)
    return {table.tasks[task]: Cell(*map(int, counts)) for task, *counts in columns}
