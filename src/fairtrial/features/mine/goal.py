"""`mine --want`: validate the newest changes of all projects, until enough tasks would run."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from fairtrial.features.mine.candidates import Candidate, Change, Rejected, may_be_one_change
from fairtrial.features.mine.suite_update import ALWAYS_RETRIED, SuiteUpdate
from fairtrial.git import Commit
from fairtrial.output.progress import Progress
from fairtrial.records.task import Task
from fairtrial.sandbox.parallel import cores, for_each
from fairtrial.selection.fairness import is_unfair, runs_by_default
from fairtrial.selection.size import lines_of, size_name

COMMITS_IN_PORTION = 100
# Old history often cannot be built any more, and all of it would be tried.
MOST_LOST_IN_A_ROW = 20


class _Waiting(NamedTuple):
    update: SuiteUpdate
    candidate: Candidate


def count_ready(tasks: Iterable[Task], sizes: Collection[str]) -> int:
    """Return how many tasks a run would use. With `sizes`, only tasks of those sizes count."""
    ready = filter(runs_by_default, tasks)
    return sum(not sizes or size_name(lines_of(task)) in sizes for task in ready)


class Goal:
    """Mines until the suite, which began with `stored`, has `wanted` tasks that would run."""

    def __init__(
        self,
        wanted: int,
        stored: Sequence[Task],
        updates: Sequence[SuiteUpdate],
        jobs: int | None,
        progress: Progress,
    ) -> None:
        self.wanted = wanted
        self._passed_over = 0
        self._stored = {task.id: task for task in stored}
        self._updates = updates
        self._sizes = updates[0].sizes
        self._jobs = jobs or cores()
        self._progress = progress
        self._waiting: list[_Waiting] = []
        self._lost_in_a_row = Counter[SuiteUpdate]()
        self._is_shown = False  # Whether the progress display is still at this goal's stage.
        self._has_noted_flags = False

    @property
    def ready(self) -> int:
        """How many tasks would run now."""
        mined = {id: task for update in self._updates for id, task in update.tasks.items()}
        return count_ready((self._stored | mined).values(), self._sizes)

    @property
    def missing(self) -> int:
        """How many more are wanted."""
        return max(0, self.wanted - self.ready)

    def has_given_up(self, update: SuiteUpdate) -> bool:
        """Return whether a project's set-up has stopped working, or never did."""
        return bool(update.no_setup) or self._lost_in_a_row[update] >= MOST_LOST_IN_A_ROW

    def add(self, update: SuiteUpdate, changes: list[Change]) -> None:
        """Queue a project's changes. Stored tasks count, so they are brought up to date."""
        candidates = update.triage(changes)
        outdated = [each for each in candidates if update.stored_task(each)]
        update.settle(outdated, self._jobs, self._progress)
        if outdated:
            self._is_shown = False
        new = [each for each in reversed(candidates) if each not in outdated]
        self._waiting += [_Waiting(update, candidate) for candidate in new]

    def work(self) -> None:
        """Validate the queue, newest first, and never more at once than tasks are missing."""
        self._waiting.sort(key=lambda each: each.candidate.change.commit.date, reverse=True)
        while self._waiting and (missing := self.missing):
            size = min(missing, max(MOST_LOST_IN_A_ROW, 4 * self._jobs))
            now, self._waiting = self._waiting[:size], self._waiting[size:]
            self._validate(self._worth_validating(now, missing - size))
            if not self.missing:
                for update in self._updates:
                    update.flag_reverts()  # One of these flags keeps a task out of runs.

    def finish(self) -> None:
        """Count as rejected the changes left in the queue that an earlier call has examined."""
        waiting = self._waiting
        self._waiting = [
            each for each in waiting if not each.update.recall_rejection(each.candidate)
        ]

    @property
    def unexamined(self) -> int:
        """How many changes were read and not examined."""
        return self._passed_over + len(self._waiting)

    def _worth_validating(self, batch: list[_Waiting], more_to_come: int) -> list[_Waiting]:
        chosen = []
        for update in self._updates:
            own = [each.candidate for each in reversed(batch) if each.update is update]
            if self.has_given_up(update):
                self._passed_over += len(own)
                continue
            pending, copies = update.without_copies(own)
            self._waiting[:0] = [_Waiting(update, copy) for copy in copies]
            had_searched = update.has_searched
            pending = update.after_finding_setup(pending, self._progress, more_to_come)
            if update.has_searched != had_searched:
                self._is_shown = False
            chosen += [_Waiting(update, candidate) for candidate in reversed(pending)]
        return chosen

    def _validate(self, batch: list[_Waiting]) -> None:
        def record(each: _Waiting, outcome: Task | Rejected) -> None:
            each.update.record(each.candidate, outcome)
            if isinstance(outcome, Task) and count_ready([outcome], self._sizes):
                self._progress.step(f"back to {outcome.facts.date:%Y-%m-%d}")
            elif isinstance(outcome, Task) and is_unfair(outcome) and not self._has_noted_flags:
                self._has_noted_flags = True
                self._progress.note(
                    f"Tasks whose prompts seem unfair, such as {outcome.id}, are kept but do not "
                    "count. You can stop with Ctrl-C, and read them with `fairtrial tasks`."
                )

        if not batch:
            return
        if not self._is_shown:
            self._progress.stage("Finding tasks that would run", self.missing)
            self._is_shown = True
        sandbox = batch[0].update.validator.builder.sandbox
        outcomes = for_each(
            sandbox, self._jobs, batch, lambda each: each.update.validate(each.candidate), record
        )
        for each, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Rejected) and outcome.kind in ALWAYS_RETRIED:
                self._lost_in_a_row[each.update] += 1
            else:
                self._lost_in_a_row[each.update] = 0


def portions(commits: Sequence[Commit]) -> Iterator[list[Commit]]:
    """Split history, newest first, without parting two commits that may make one change."""
    portion: list[Commit] = []
    for commit in commits:
        is_full = len(portion) >= COMMITS_IN_PORTION
        # One person's unbroken work can be the whole of a history.
        if is_full and (
            len(portion) >= 5 * COMMITS_IN_PORTION or not may_be_one_change(commit, portion[-1])
        ):
            yield portion
            portion = []
        portion.append(commit)
    yield portion
