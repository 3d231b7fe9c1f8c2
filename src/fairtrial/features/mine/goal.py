"""What `mine --want` aims for, and the portions in which it reads back through history."""

from collections.abc import Iterable, Iterator, Sequence

from fairtrial.features.mine.candidates import MAX_GAP_BETWEEN_JOINED
from fairtrial.git import Commit
from fairtrial.output.progress import Progress
from fairtrial.records.task import Task
from fairtrial.selection.fairness import runs_by_default

COMMITS_IN_PORTION = 100


class Goal:
    """The number of tasks that would run which the suite is to have, and its progress."""

    def __init__(self, wanted: int, stored: Iterable[Task], progress: Progress) -> None:
        self.wanted = wanted
        self._ready = {task.id for task in stored if runs_by_default(task)}
        self._progress = progress
        self.is_shown = False

    @property
    def ready(self) -> int:
        """How many tasks would run now."""
        return len(self._ready)

    @property
    def missing(self) -> int:
        """How many more are wanted."""
        return max(0, self.wanted - self.ready)

    def show(self) -> None:
        """Make this the current stage of progress, unless it is already."""
        if not self.is_shown:
            self._progress.stage("Finding tasks that would run", self.missing)
            self.is_shown = True

    def count(self, task: Task) -> None:
        """Take note of a task that was stored or changed."""
        if not runs_by_default(task):
            self._ready.discard(task.id)
        elif task.id not in self._ready:
            self._ready.add(task.id)
            if self.is_shown:
                self._progress.step(f"back to {task.facts.date:%Y-%m-%d}")


def portions(commits: Sequence[Commit]) -> Iterator[list[Commit]]:
    """Split history, newest first, without parting two commits that may make one change."""
    portion: list[Commit] = []
    for commit in commits:
        is_full = len(portion) >= COMMITS_IN_PORTION
        # One person's unbroken work can be the whole of a history.
        if is_full and (
            len(portion) >= 5 * COMMITS_IN_PORTION or not _is_pair(commit, portion[-1])
        ):
            yield portion
            portion = []
        portion.append(commit)
    yield portion


def _is_pair(first: Commit, second: Commit) -> bool:
    return first.author == second.author and abs(second.date - first.date) <= MAX_GAP_BETWEEN_JOINED
