"""Keeps the suite and the summary of a mining in step."""

from dataclasses import dataclass, field

from fairtrial.features.mine import history
from fairtrial.features.mine.candidates import (
    Candidate,
    Rejected,
    classify,
    join_fix_and_test_commits,
)
from fairtrial.features.mine.miner import MINER_VERSION, Miner
from fairtrial.features.mine.prompt import title_of
from fairtrial.languages.registry import language_of
from fairtrial.records.base import digest
from fairtrial.records.task import Rejection, Task
from fairtrial.store.suite import Suite

# What went wrong with these may be mended outside the repository, so they are always tried again.
_TRANSIENT = ("environment", "tests_fail")


@dataclass
class MiningResult:
    """What the commits in the window gave, whether examined now or earlier.

    `kept` says why tasks that no longer validate under a changed config were left as they were.
    """

    commits: int = 0
    candidates: int = 0
    new: int = 0
    tasks: list[Task] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)

    kept: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class MiningProgress:
    def __init__(self, suite: Suite, miner: Miner, mined: MiningResult) -> None:
        self.suite, self.miner, self.mined = suite, miner, mined
        self.path = miner.workshop.outline.path
        self.basis = digest(MINER_VERSION, miner.workshop.outline, miner.workshop.settings)[:16]
        tasks = [t for t in self.suite.tasks() if t.facts.environment.path == self.path]
        self.tasks = {task.facts.commit: task for task in tasks}
        self.rejections = {r.commit: r for r in self.suite.rejections() if r.path == self.path}
        self.first_halves: list[Candidate] = []

    def sort(self, changes: list[history.Change]) -> list[Candidate]:
        """Record all that needs no test run, and return the rest."""
        repository, path = self.miner.workshop.repository, self.path
        toolchain = language_of(self.miner.workshop.outline)
        unique = {change.commit.id: change for change in changes}.values()
        candidates = [classify(repository, toolchain, change, path) for change in unique]
        joined = join_fix_and_test_commits(candidates)
        firsts = {change.inner[0].id for change in joined.values()}
        seen: dict[str, str] = {}
        waiting = []
        # Oldest first, so that of two copies of a change the original is kept.
        for candidate in reversed(candidates):
            commit = candidate.change.commit.id
            if commit in joined:
                candidate = classify(repository, toolchain, joined[commit], path)
            elif commit in firsts:
                self.first_halves.append(candidate)
                continue
            try:
                candidate.require_both()
                assert candidate.change.base
                same = repository.patch_id(
                    candidate.change.base, commit, candidate.having("source", "test", "support")
                )
                if seen.setdefault(same, commit) != commit and commit not in self.tasks:
                    raise Rejected("duplicate", f"it is the same change as {seen[same][:8]}")
            except Rejected as rejected:
                self.record(candidate, rejected)
                continue
            self.mined.candidates += 1
            known = self.rejections.get(commit)
            if commit in self.tasks and self.miner.is_current(self.tasks[commit]):
                self.mined.tasks.append(self.tasks[commit])
            elif known and known.basis == self._basis(candidate) and known.kind not in _TRANSIENT:
                self.mined.rejected.append(known)
            else:
                waiting.append(candidate)
        return waiting[::-1]

    def record(self, candidate: Candidate, result: Task | Rejected) -> None:
        commit = candidate.change.commit
        if isinstance(result, Task):
            self.suite.add(result)
            self.mined.tasks.append(result)
            self.mined.new += commit.id not in self.tasks
        elif commit.id in self.tasks:
            if not self.miner.is_current(self.tasks[commit.id]):
                self.mined.kept.append(result.reason)
            self.mined.tasks.append(self.tasks[commit.id])
        else:
            rejection = Rejection(
                commit=commit.id,
                path=self.path,
                title=title_of(candidate.change),
                date=commit.date,
                kind=result.kind,
                reason=result.reason,
                fix=result.fix,
                basis=self._basis(candidate),
            )
            if rejection != self.rejections.get(commit.id):
                self.suite.reject(rejection)
            self.mined.rejected.append(rejection)

    def settle_halves(self) -> None:
        by_base = {task.facts.base: task for task in self.mined.tasks}
        for candidate in self.first_halves:
            try:
                if task := by_base.get(candidate.change.base or ""):
                    raise Rejected("joined", f"it is the first half of task {task.id}")
                candidate.require_both()
            except Rejected as rejected:
                self.record(candidate, rejected)

    def _basis(self, candidate: Candidate) -> str:
        return f"{self.basis} {candidate.change.base}"
