"""Mine recent history into the suite. Each result is stored as soon as it is known."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from fairtrial.config.settings import load_config
from fairtrial.errors import FairtrialError
from fairtrial.features.mine import candidates
from fairtrial.features.mine.candidates import Candidate, Change, Rejected, RejectionKind
from fairtrial.features.mine.miner import MINER_VERSION, Miner
from fairtrial.features.mine.prompt import title_of
from fairtrial.features.mine.tickets import ticket_tracker
from fairtrial.features.mine.validation import ChangeValidator, environment_template
from fairtrial.git import SUBMODULE
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.project import Project
from fairtrial.records.base import digest
from fairtrial.records.task import Rejection, Task
from fairtrial.running.local_context import open_builder
from fairtrial.sandbox.parallel import for_each
from fairtrial.store.suite import Suite

DEFAULT_LAST = 200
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


def mine(
    project: Project,
    *,
    last: int | None = None,
    since: date | None = None,
    path: Path | None = None,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> MiningResult:
    """Mine the project's repository, and the config's other `repositories` under their configs."""
    progress = progress or Progress()
    if not last and not since:
        last = DEFAULT_LAST
    repositories = [(project.repository, project.config)]
    if path is None:
        repositories += [(other, load_config(other.root)) for other in project.other_repositories]

    # Every repository's config is checked before any slow work begins.
    plans = []
    for repository, config in repositories:
        candidates.require_history(repository)
        folder = candidates.project_folder(repository, project.folder, path)
        template = environment_template(repository, config, folder)
        tracker = ticket_tracker(repository, config, project.cache)
        plans.append((repository, template, config.settings.tests, tracker))

    result = MiningResult()
    with project.lock("mine"), open_builder(project, sandbox, progress) as builder:
        for repository, template, settings, tracker in plans:
            project.remember_location(repository)
            commits = candidates.mainline(repository, last, since, template.path)
            result.commits += len(commits)
            miner = Miner(ChangeValidator(repository, builder, template, settings), tracker)
            changes = list(candidates.changes_of(repository, commits))
            MiningProgress(project.suite, miner, result).mine(changes, jobs, progress)
            result.warnings += _warnings(miner)
    if reasons := result.outdated_reasons:
        text = f"{plural(len(reasons), 'task')} kept their earlier `tests` settings: {reasons[0]}"
        result.warnings.append(CodedWarning(WarningCode.OLD_TEST_SETTINGS, text))
    return result


def require_tasks(result: MiningResult) -> None:
    """Raise an error if mining gave no task and a broken environment is the reason."""
    broken = [rejection for rejection in result.rejected if rejection.kind == "environment"]
    if broken and not result.tasks:
        raise FairtrialError(f"no task could be validated: {broken[0].reason}", broken[0].fix)


def _warnings(miner: Miner) -> Iterator[CodedWarning]:
    for problem in miner.ticket_problems:
        text = (
            f"Some prompts come from history alone, as {problem}. Mining again adds their "
            "tickets; `tickets: {host: none}` stops asking."
        )
        yield CodedWarning(WarningCode.TICKETS_UNAVAILABLE, text)
    repository = miner.validator.repository
    entries = repository.entries("HEAD") if (repository.root / ".gitmodules").exists() else {}
    submodules = [path for path, entry in entries.items() if entry.mode == SUBMODULE]
    if empty := [path for path in submodules if not (repository.root / path / ".git").exists()]:
        text = (
            f"Submodules are empty in every task, as they are here: {format_list(empty)}. "
            "Run `git submodule update --init --recursive`."
        )
        yield CodedWarning(WarningCode.EMPTY_SUBMODULES, text)


class MiningProgress:
    """Knows what earlier mining of one project stored, and records each new outcome."""

    def __init__(self, suite: Suite, miner: Miner, result: MiningResult) -> None:
        self.suite = suite
        self.miner = miner
        self.result = result
        self.validator = miner.validator
        template = self.validator.template
        self.path = template.path
        self.settings_hash = digest(MINER_VERSION, template, self.validator.settings)[:16]
        tasks = [task for task in suite.tasks() if task.facts.environment.path == self.path]
        self.stored_tasks = {task.facts.commit: task for task in tasks}
        self.stored_rejections = {r.commit: r for r in suite.rejections() if r.path == self.path}
        self._joined_to_next: list[Candidate] = []
        self._commit_by_patch_id: dict[str, str] = {}

    def mine(self, changes: list[Change], jobs: int | None, progress: Progress) -> None:
        """Settle every change, running in parallel the tests of those that need it."""

        def record(candidate: Candidate, outcome: Task | Rejected) -> None:
            self._record(candidate, outcome)
            progress.step(plural(len(self.result.tasks), "task"))

        pending = self._triage(changes)
        progress.stage("Validating changes", len(pending))
        for_each(self.validator.builder.sandbox, jobs, pending, self._validate, record)
        self._record_joined_commits()

    def _validate(self, candidate: Candidate) -> Task | Rejected:
        try:
            return self.miner.mine(candidate, self.stored_tasks.get(candidate.change.commit.id))
        except Rejected as rejected:
            return rejected

    def _triage(self, changes: list[Change]) -> list[Candidate]:
        """Record the changes that need no test run, and return the rest, newest first."""
        unique = {change.commit.id: change for change in changes}
        classified = [self.validator.classify(change) for change in unique.values()]
        joined = candidates.join_fix_and_test_commits(classified)
        first_of_pair = {change.inner[0].id for change in joined.values()}
        pending = []
        # Oldest first, so that of two copies of a change the original is kept.
        for candidate in reversed(classified):
            commit = candidate.change.commit.id
            if commit in joined:
                candidate = self.validator.classify(joined[commit])
            elif commit in first_of_pair:
                self._joined_to_next.append(candidate)
                continue
            try:
                candidate.require_source_and_tests()
                self._require_original(candidate)
            except Rejected as rejected:
                self._record(candidate, rejected)
                continue
            self.result.candidates += 1
            task = self.stored_tasks.get(commit)
            rejection = self.stored_rejections.get(commit)
            is_final = rejection and rejection.kind not in _ALWAYS_RETRIED
            if task and self.miner.is_current(task):
                self.result.tasks.append(task)
            elif rejection and is_final and rejection.basis == self._rejection_key(candidate):
                self.result.rejected.append(rejection)
            else:
                pending.append(candidate)
        return pending[::-1]

    def _record(self, candidate: Candidate, outcome: Task | Rejected) -> None:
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

    def _record_joined_commits(self) -> None:
        """Account for the first commit of each joined pair, once the pair's outcome is known."""
        by_base = {task.facts.base: task for task in self.result.tasks}
        for candidate in self._joined_to_next:
            try:
                if task := by_base.get(candidate.change.base or ""):
                    raise Rejected("joined", f"it is the first half of task {task.id}")
                candidate.require_source_and_tests()
            except Rejected as rejected:
                self._record(candidate, rejected)

    def _require_original(self, candidate: Candidate) -> None:
        """Raise `Rejected` if an earlier commit made the same change."""
        assert candidate.change.base
        commit = candidate.change.commit.id
        paths = candidate.paths_with_role("source", "test", "support")
        patch_id = self.validator.repository.patch_id(candidate.change.base, commit, paths)
        original = self._commit_by_patch_id.setdefault(patch_id, commit)
        if original != commit and commit not in self.stored_tasks:
            raise Rejected("duplicate", f"it is the same change as {original[:8]}")

    def _rejection_key(self, candidate: Candidate) -> str:
        return f"{self.settings_hash} {candidate.change.base}"
