"""The seeded order of a run. Arms take turns on each task, so drift over time hits them alike."""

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
    place: int

    @property
    def keys(self) -> list[TrialKey]:
        return [TrialKey(arm, self.task, self.trial) for arm in self.arms]


def shuffled(names: Collection[str], *seed: object) -> list[str]:
    """By hash, so that the order is the same in every version of Python."""
    return sorted(names, key=lambda name: digest(*seed, name))


def trial_groups(
    arms: Collection[str], tasks: Collection[str], trials: int, seed: int
) -> Iterator[TrialGroup]:
    places = itertools.count()
    for trial in range(1, trials + 1):
        for task in shuffled(tasks, seed, trial):
            yield TrialGroup(task, trial, tuple(shuffled(arms, seed, trial, task)), next(places))
