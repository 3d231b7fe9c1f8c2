"""A run's trials: their order and state, and the loop that starts, retries and stops them."""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fairtrial.records.attempt import TrialKey
from fairtrial.records.base import digest


class TrialGroup(NamedTuple):
    """One trial of one task by every arm: the smallest piece of a run that can be compared."""

    task: str
    trial: int
    arms: tuple[str, ...]
    index_in_run: int

    @property
    def keys(self) -> list[TrialKey]:
        return [TrialKey(arm, self.task, self.trial) for arm in self.arms]


def _shuffled(names: Collection[str], *seed: object) -> list[str]:
    """Shuffle by hash, so that the order is the same in every version of Python."""
    return sorted(names, key=lambda name: digest(*seed, name))


def trial_groups(
    arms: Collection[str], tasks: Collection[str], trials: int, seed: int
) -> Iterator[TrialGroup]:
    """Yield a run's groups in order. Each round has one group for every task.

    Arms take turns on each task, so that drift over time hits them alike.
    """
    indexes = itertools.count()
    for trial in range(1, trials + 1):
        for task in _shuffled(tasks, seed, trial):
            arms_in_order = tuple(_shuffled(arms, seed, trial, task))
            yield TrialGroup(task, trial, arms_in_order, next(indexes))
