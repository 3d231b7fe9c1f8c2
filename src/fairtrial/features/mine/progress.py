"""Keep the suite and the result of mining in step, as each change is settled."""

from dataclasses import dataclass, field

from fairtrial.features.mine.candidates import (
    Candidate,
    Rejected,
    RejectionKind,
    classify,
    join_fix_and_test_commits,
)
from fairtrial.features.mine.history import Change
from fairtrial.features.mine.miner import MINER_VERSION, Miner
from fairtrial.features.mine.prompt import title_of
from fairtrial.output.warnings import CodedWarning, HasWarnings
from fairtrial.records.base import digest
from fairtrial.records.task import Rejection, Task
from fairtrial.store.suite import Suite

# What went wrong with these may be fixed outside the repository, so they are always tried again.
_ALWAYS_RETRIED: tuple[RejectionKind, ...] = ("environment", "tests_fail")


@dataclass
class MiningResult(HasWarnings):
    """What the commits in the window gave, whether examined now or earlier.

    `outdated_reasons` says why tasks that were left as they are fail under today's config.
    """

    commits: int = 0
    candidates: int = 0
    new: int = 0
    tasks: list[Task] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    outdated_reasons: list[str] = field(default_factory=list)
    warnings: list[CodedWarning] = field(default_factory=list)


class MiningProgress:
    """Knows what earlier mining of one project stored, and records each new outcome."""

    def __init__(self, suite: Suite, miner: Miner, result: MiningResult) -> None:
        self.suite = suite
        self.miner = miner
        self.result = result
        validator = miner.validator
        self.path = validator.template.path
        self.settings_hash = digest(MINER_VERSION, validator.template, validator.settings)[:16]
        tasks = [task for task in suite.tasks() if task.facts.environment.path == self.path]
        self.stored_tasks = {task.facts.commit: task for task in tasks}
        self.stored_rejections = {r.commit: r for r in suite.rejections() if r.path == self.path}
        self._joined_to_next: list[Candidate] = []
        self._commit_by_patch_id: dict[str, str] = {}

    def triage(self, changes: list[Change]) -> list[Candidate]:
        """Record the changes that need no test run, and return the rest, newest first."""
        unique = {change.commit.id: change for change in changes}
        candidates = [self._classify(change) for change in unique.values()]
        joined = join_fix_and_test_commits(candidates)
        first_of_pair = {change.inner[0].id for change in joined.values()}
        pending = []
        # Oldest first, so that of two copies of a change the original is kept.
        for candidate in reversed(candidates):
            commit = candidate.change.commit.id
            if commit in joined:
                candidate = self._classify(joined[commit])
            elif commit in first_of_pair:
                self._joined_to_next.append(candidate)
                continue
            try:
                candidate.require_source_and_tests()
                self._require_original(candidate)
            except Rejected as rejected:
                self.record(candidate, rejected)
                continue
            self.result.candidates += 1
            task = self.stored_tasks.get(commit)
            rejection = self.stored_rejections.get(commit)
            if task and self.miner.is_current(task):
                self.result.tasks.append(task)
            elif rejection and self._still_holds(rejection, candidate):
                self.result.rejected.append(rejection)
            else:
                pending.append(candidate)
        return pending[::-1]

    def record(self, candidate: Candidate, outcome: Task | Rejected) -> None:
        """Store an outcome and count it. A stored task is never replaced by a rejection."""
        commit = candidate.change.commit
        stored_task = self.stored_tasks.get(commit.id)
        if isinstance(outcome, Task):
            self.suite.add(outcome)
            self.result.tasks.append(outcome)
            if not stored_task:
                self.result.new += 1
        elif stored_task:
            if not self.miner.is_current(stored_task):
                self.result.outdated_reasons.append(outcome.reason)
            self.result.tasks.append(stored_task)
        else:
            rejection = Rejection(
                commit=commit.id,
                path=self.path,
                title=title_of(candidate.change),
                date=commit.date,
                kind=outcome.kind,
                reason=outcome.reason,
                fix=outcome.fix,
                basis=self._rejection_key(candidate),
            )
            if rejection != self.stored_rejections.get(commit.id):
                self.suite.reject(rejection)
            self.result.rejected.append(rejection)

    def record_joined_commits(self) -> None:
        """Account for the first commit of each joined pair, once the pair's outcome is known."""
        by_base = {task.facts.base: task for task in self.result.tasks}
        for candidate in self._joined_to_next:
            try:
                if task := by_base.get(candidate.change.base or ""):
                    raise Rejected("joined", f"it is the first half of task {task.id}")
                candidate.require_source_and_tests()
            except Rejected as rejected:
                self.record(candidate, rejected)

    def _classify(self, change: Change) -> Candidate:
        validator = self.miner.validator
        return classify(validator.repository, validator.language, change, self.path)

    def _require_original(self, candidate: Candidate) -> None:
        """Raise `Rejected` if an earlier commit made the same change."""
        assert candidate.change.base
        commit = candidate.change.commit.id
        paths = candidate.paths_with_role("source", "test", "support")
        patch_id = self.miner.validator.repository.patch_id(candidate.change.base, commit, paths)
        original = self._commit_by_patch_id.setdefault(patch_id, commit)
        if original != commit and commit not in self.stored_tasks:
            raise Rejected("duplicate", f"it is the same change as {original[:8]}")

    def _still_holds(self, rejection: Rejection, candidate: Candidate) -> bool:
        is_unchanged = rejection.basis == self._rejection_key(candidate)
        return is_unchanged and rejection.kind not in _ALWAYS_RETRIED

    def _rejection_key(self, candidate: Candidate) -> str:
        return f"{self.settings_hash} {candidate.change.base}"
