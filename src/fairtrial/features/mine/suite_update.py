"""Bring the suite up to date with one project's changes, storing each outcome when it is known."""

import dataclasses
from collections.abc import Collection, Iterator

from fairtrial.features.mine import candidates
from fairtrial.features.mine.candidates import Candidate, Change, Rejected, RejectionKind
from fairtrial.features.mine.corrections import Correction, changed_parts
from fairtrial.features.mine.edits import ChangeContent, is_same_change
from fairtrial.features.mine.miner import MINER_VERSION, Miner, is_from_older_miner
from fairtrial.features.mine.prompts.prompt import title_of
from fairtrial.features.mine.result import MiningResult
from fairtrial.features.mine.reverts import REVERT_FLAGS, revert_flags
from fairtrial.features.mine.working_setup import find_working_setup, is_worth_searching
from fairtrial.output.format import plural
from fairtrial.output.progress import Progress
from fairtrial.records.base import digest
from fairtrial.records.task import Rejection, Task
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.size import size_name
from fairtrial.store.suite import Suite

# What went wrong with these may be fixed outside the repository, so they are always tried again.
ALWAYS_RETRIED: tuple[RejectionKind, ...] = ("environment", "tests_fail", "lfs_missing")
# These do not show that a stored task is unsound.
_INCONCLUSIVE: tuple[RejectionKind, ...] = (*ALWAYS_RETRIED, "no_tests_ran", "edited")


class SuiteUpdate:
    """Mines one project, given `stored`, the suite's tasks from the same repository.

    With `sizes`, it makes no new task of another size.
    """

    def __init__(
        self,
        suite: Suite,
        stored: list[Task],
        miner: Miner,
        result: MiningResult,
        sizes: Collection[str] = (),
    ) -> None:
        self.sizes = sizes
        # All the changes that were read, newest first.
        self.changes_read: list[Candidate] = []
        self.suite = suite
        self.miner = miner
        self.result = result
        self.validator = miner.validator
        self.repository = self.validator.repository
        template = self.validator.template
        self.path = template.path
        self.settings_hash = digest(MINER_VERSION, template, self.validator.settings)[:16]
        self.rejections = {r.commit: r for r in suite.rejections() if r.path == self.path}
        # Tasks by id, oldest first: as they were when mining began, and as they are now.
        self.before = {
            task.id: task
            for task in reversed(stored)
            if task.facts.commit and task.facts.environment.path == self.path
            if not task.facts.derived
        }
        self.tasks = dict(self.before)
        self._contents = {id: ChangeContent.of_task(task) for id, task in self.before.items()}
        self._id_by_commit = {task.facts.commit: id for id, task in self.before.items()}
        self._commits_here = self.repository.existing(filter(None, self._id_by_commit))
        self._rejected: list[Rejection] = []
        self._window: set[str] = set()
        self._ids_in_window: set[str] = set()
        # The first commit of each joined pair, and the base of that commit.
        self._first_halves: dict[str, str | None] = {}
        self._seen_outside_window: set[str] = set()
        self.no_setup: Rejected | None = None
        self.has_searched = False

    def mine(self, changes: list[Change], jobs: int | None, progress: Progress) -> None:
        """Make tasks of some changes, running in parallel the tests of those that need it."""
        self.settle(self.triage(changes), jobs, progress)

    def settle(self, waiting: list[Candidate], jobs: int | None, progress: Progress) -> None:
        """Validate some candidates, which come oldest first."""

        def record(candidate: Candidate, outcome: Task | Rejected) -> None:
            self.record(candidate, outcome)
            progress.step(plural(len(self.result.tasks) + len(self._ids_in_window), "task"))

        while waiting:
            pending, waiting = self.without_copies(waiting)
            pending = self.after_finding_setup(pending, progress)
            progress.stage("Validating changes", len(pending))
            for_each(self.validator.builder.sandbox, jobs, pending[::-1], self.validate, record)

    def finish(self) -> None:
        """Do what needs the outcome of every change, and add the tasks to the result."""
        self._record_joined_commits()
        self.flag_reverts()
        self._report()

    def after_finding_setup(
        self, pending: list[Candidate], progress: Progress, more_to_come: int = 0
    ) -> list[Candidate]:
        """Find a set-up that works at HEAD, and return the candidates that are worth a try."""
        new = [candidate for candidate in pending if not self.stored_task(candidate)]
        if (
            new
            and not self.has_searched
            and is_worth_searching(self.validator, len(new) + more_to_come)
        ):
            self.find_setup(new[-1], progress)
        if not self.no_setup:
            return pending
        for candidate in new:
            self.record(candidate, self.no_setup)
        return [candidate for candidate in pending if candidate not in new]

    def find_setup(self, newest: Candidate, progress: Progress) -> None:
        """Search for a set-up that works, and note it for the candidates to come."""
        self.has_searched = True
        # HEAD may happen to be broken, so the newest candidate is asked too.
        commits = [*self.repository.log("-1", "HEAD", "--"), newest.change.commit]
        progress.stage("Finding a set-up that works", 1)
        try:
            with progress.doing("the search"):
                working = find_working_setup(self.validator, commits)
        except Rejected as rejected:
            self.no_setup, working = rejected, None
        progress.step()
        if working:
            self.validator.known = working.for_other_commits
            self.result.setups.append(working)
            progress.note(working.description)

    def owns(self, task: Task) -> bool:
        """Return whether a task comes from one of the changes that were read for this project."""
        return self.has_read(task.facts.commit) and task.facts.environment.path == self.path

    def has_read(self, commit: str | None) -> bool:
        """Return whether a commit's change was read for this project."""
        return commit in self._window

    def stored_task(self, candidate: Candidate) -> Task | None:
        """Return the task that was mined from a candidate before, if there is one."""
        return self.tasks.get(self._id_by_commit.get(candidate.change.commit.id, ""))

    def validate(self, candidate: Candidate) -> Task | Rejected:
        """Return a candidate's task or its rejection. Several threads may call this."""
        try:
            with self.validator.builder.progress.doing(f"commit {candidate.change.commit.id[:8]}"):
                return self.miner.mine(candidate, self.stored_task(candidate))
        except Rejected as rejected:
            return rejected

    def triage(self, changes: list[Change]) -> list[Candidate]:
        """Record the changes that need no test run, and return the rest, oldest first."""
        self._window |= {change.commit.id for change in changes}
        self._retire_stored_copies()
        unique = {change.commit.id: change for change in changes}
        classified = [self.validator.classify(change) for change in unique.values()]
        self.changes_read += classified
        joined = candidates.join_fix_and_test_commits(classified)
        self._first_halves |= {change.inner[0].id: change.base for change in joined.values()}
        pending = []
        for candidate in [*self._outdated_outside_window(), *reversed(classified)]:
            commit = candidate.change.commit.id
            task = self.stored_task(candidate)
            if task and task.facts.base != candidate.change.base:
                # Its first half may lie outside this window.
                candidate = self._candidate_of(task)
            elif commit in joined:
                candidate = self.validator.classify(joined[commit])
            try:
                candidate.require_source_and_tests()
            except Rejected as rejected:
                self.record(candidate, rejected)
                continue
            self.result.candidates += commit in self._window
            if task and self.miner.is_current(task):
                self._ids_in_window.add(task.id)
                if not _is_live(task):  # It may have been retired in favour of another version.
                    versions = self._versions_of(self._contents[task.id])
                    self._ids_in_window.update(other.id for other in versions if _is_live(other))
            elif task or self.has_wanted_size(candidate):
                pending.append(candidate)
            else:
                self.result.of_other_sizes += 1
        return pending

    def has_wanted_size(self, candidate: Candidate) -> bool:
        """Return whether a change's fix is of a size that was asked for."""
        return not self.sizes or size_name(candidate.lines_of_code(self.repository)) in self.sizes

    def _outdated_outside_window(self) -> Iterator[Candidate]:
        outside = self._commits_here - self._window - self._seen_outside_window
        self._seen_outside_window |= outside
        for task in self.tasks.values():
            if is_from_older_miner(task) and task.facts.commit in outside:
                yield self._candidate_of(task)

    def _candidate_of(self, task: Task) -> Candidate:
        """Return the change that a stored task was mined from."""
        base = task.facts.base
        commit, *others = self.repository.log("--topo-order", f"{base}..{task.facts.commit}", "--")
        inner = tuple(other for other in reversed(others) if len(other.parents) == 1)
        return self.validator.classify(Change(commit, base, inner))

    def without_copies(self, waiting: list[Candidate]) -> tuple[list[Candidate], list[Candidate]]:
        """Return the candidates to validate now, and their copies, which wait for the outcome."""
        pending, copies = [], []
        contents: list[ChangeContent] = []
        for candidate in waiting:
            if self.stored_task(candidate):
                pending.append(candidate)
                continue
            change = candidate.change
            content = ChangeContent.of_candidate(self.repository, candidate, title_of(change))
            if versions := self._versions_of(content):
                if self._settle_copy(candidate, versions):
                    pending.append(candidate)
            elif self.recall_rejection(candidate):
                continue
            elif any(is_same_change(self.repository, content, other) for other in contents):
                copies.append(candidate)
            else:
                pending.append(candidate)
                contents.append(content)
        return pending, copies

    def _versions_of(self, content: ChangeContent) -> list[Task]:
        """Return the tasks that hold the same change, with any retired ones last."""
        tasks = [
            self.tasks[id]
            for id, other in self._contents.items()
            # A person's task may span many changes, each of which can still be mined.
            if self.tasks[id].facts.mined.settings or content.fix == other.fix
            if is_same_change(self.repository, content, other)
        ]
        return sorted(tasks, key=lambda task: bool(task.facts.retired))

    def _settle_copy(self, candidate: Candidate, versions: list[Task]) -> bool:
        """Account for a change that is a task already. Return whether to mine it in its place.

        That is needed only once git has dropped the task's commit. Until then it keeps its hash.
        """
        task = versions[0]
        unseen = [other for other in versions if other.facts.commit not in self._window]
        if task not in unseen or task.id in self._ids_in_window:
            self.record(candidate, Rejected("duplicate", f"it is the same change as {task.id}"))
            return False
        self._ids_in_window.update(other.id for other in unseen if other is task or _is_live(other))
        live = filter(_is_live, versions)
        is_lost = not any(other.facts.commit in self._commits_here for other in live)
        if is_lost and _is_live(task) and task.facts.mined.settings:
            self._id_by_commit[candidate.change.commit.id] = task.id
            return True
        return False

    def _retire_stored_copies(self) -> None:
        """Retire the second task for one change, which an older miner could store."""
        outdated = [task for task in reversed(self.tasks.values()) if is_from_older_miner(task)]
        # Keep the one that a person worked on, or else the one in history, or else the first.
        outdated.sort(key=lambda task: (_has_edits(task), task.facts.commit in self._window))
        for task in outdated:
            others = self._versions_of(self._contents[task.id])
            if kept := [other for other in others if other.id != task.id and _is_live(other)]:
                self._retire(task, f"it is the same change as {kept[0].id}")

    def _retire_squashed_into(self, task: Task) -> None:
        """Retire the other tasks whose changes are part of the commit that a task has moved to."""
        for other in self._versions_of(self._contents[task.id]):
            if other.id != task.id and _is_live(other):
                self._retire(other, f"it was squashed into {task.id}")

    def _retire(self, task: Task, reason: str) -> None:
        # With today's version, the task stays in use if a person undoes this.
        mined = task.facts.mined.replace(miner=MINER_VERSION)
        facts = task.facts.replace(retired=reason, mined=mined)
        self._store(dataclasses.replace(task, facts=facts))

    def _store(self, task: Task) -> None:
        earlier = self.before.get(task.id)
        if earlier and changed_parts(earlier, task):
            self.suite.keep_earlier_version(earlier)
        self.suite.add(task)
        self.tasks[task.id] = task
        self._contents[task.id] = ChangeContent.of_task(task)

    def record(self, candidate: Candidate, outcome: Task | Rejected) -> None:
        """Store an outcome and count it."""
        task = self.stored_task(candidate)
        if isinstance(outcome, Task):
            self._store(outcome)
            self._commits_here.add(candidate.change.commit.id)
            if task and task.facts.commit != outcome.facts.commit:
                self._retire_squashed_into(outcome)
            task = outcome
        elif task:
            self._record_failure(task, outcome)
        else:
            self._record_rejection(candidate, outcome)
        if task and candidate.change.commit.id in self._window:
            self._ids_in_window.add(task.id)

    def _record_failure(self, task: Task, rejected: Rejected) -> None:
        """Deal with a stored task whose change is now rejected. It is never deleted."""
        if task.facts.mined.settings != self.miner.provenance.settings:
            if not self.miner.is_current(task):
                self.result.outdated_reasons.append(rejected.reason)
        elif is_from_older_miner(task) and rejected.kind in _INCONCLUSIVE:
            self.result.not_reexamined[task.id] = rejected.reason
        elif is_from_older_miner(task):
            self._retire(task, rejected.reason)

    def _record_rejection(self, candidate: Candidate, rejected: Rejected) -> None:
        commit = candidate.change.commit
        rejection = Rejection(
            commit=commit.id,
            path=self.path,
            title=title_of(candidate.change),
            date=commit.date,
            kind=rejected.kind,
            reason=rejected.reason,
            fix=rejected.fix,
            basis=self._rejection_key(candidate),
        )
        if rejection != self.rejections.get(commit.id):
            self.suite.reject(rejection)
        self._rejected.append(rejection)

    def recall_rejection(self, candidate: Candidate) -> bool:
        """Count a candidate's stored rejection, unless a new try may differ. Say if it counted."""
        rejection = self.rejections.get(candidate.change.commit.id)
        if not rejection or rejection.kind in (*ALWAYS_RETRIED, "duplicate"):
            return False
        if rejection.basis != self._rejection_key(candidate):
            return False
        self._rejected.append(rejection)
        return True

    def _rejection_key(self, candidate: Candidate) -> str:
        return f"{self.settings_hash} {candidate.change.base}"

    def _record_joined_commits(self) -> None:
        """Give a rejected commit the reason `joined` if it is the first half of a task."""
        by_base = {self.tasks[id].facts.base: id for id in sorted(self._ids_in_window)}
        for index, rejection in enumerate(self._rejected):
            if id := by_base.get(self._first_halves.get(rejection.commit) or ""):
                reason = f"it is the first half of task {id}"
                joined = rejection.replace(kind="joined", reason=reason, fix=None)
                self._rejected[index] = joined
                self.suite.reject(joined)

    def flag_reverts(self) -> None:
        """Flag old tasks as well as new ones, since a change may be reverted at any time."""
        tasks = [task for task in self.tasks.values() if _is_live(task)]
        for id, found in revert_flags(self.repository, tasks).items():
            task = self.tasks[id]
            stored = {flag.name: flag for flag in task.facts.flags}
            if stored.keys() & REVERT_FLAGS < {flag.name for flag in found}:
                flags = tuple((stored | {flag.name: flag for flag in found}).values())
                self._store(dataclasses.replace(task, facts=task.facts.replace(flags=flags)))

    def with_revert_flags(self, task: Task) -> Task:
        """Return a derived task with the flags that history gives it."""
        found = revert_flags(self.repository, [task]).get(task.id, ())
        flags = tuple(dict.fromkeys([*task.facts.flags, *found]))
        return dataclasses.replace(task, facts=task.facts.replace(flags=flags))

    def _report(self) -> None:
        """Add to the result, in an order that does not depend on which change finished first."""
        result = self.result
        age = {each.change.commit.id: index for index, each in enumerate(self.changes_read)}
        new = [task for id, task in self.tasks.items() if id not in self.before]
        new.sort(key=lambda task: age[task.facts.commit or ""])
        tasks = [*(self.tasks[id] for id in self.before), *new]
        result.new += len(new)
        result.tasks += [task for task in tasks if task.id in self._ids_in_window]
        result.rejected += sorted(self._rejected, key=lambda each: age[each.commit], reverse=True)
        result.outdated_reasons.sort()
        result.not_reexamined = dict(sorted(result.not_reexamined.items()))
        for id, earlier in self.before.items():
            task = self.tasks[id]
            if changed := changed_parts(earlier, task):
                result.corrected.append(Correction(earlier, task, changed))
            if is_from_older_miner(task) and task.facts.commit not in self._commits_here:
                result.not_reexamined.setdefault(id, "its commit is not in this clone")
            result.reexamined += is_from_older_miner(earlier) and not is_from_older_miner(task)


def _is_live(task: Task) -> bool:
    return not task.facts.retired


def _has_edits(task: Task) -> bool:
    facts = task.facts
    return task.has_own_prompt or facts.accepted or facts.held_out
