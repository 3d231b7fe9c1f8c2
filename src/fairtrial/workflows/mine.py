"""Mine recent history into the suite. Each result is stored as soon as it is known."""

from __future__ import annotations

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.git import Repository
from fairtrial.mining import history
from fairtrial.mining.candidates import Candidate, CommitTree, Rejected, classify, halves
from fairtrial.mining.miner import MINER_VERSION, Miner
from fairtrial.mining.prompt import title_of
from fairtrial.records.base import digest, nearest
from fairtrial.records.files import is_under
from fairtrial.records.progress import Progress
from fairtrial.records.task import Rejection, Task
from fairtrial.toolchains.registry import detect, runners, toolchain_named
from fairtrial.workflows.parallel import for_each, open_builder
from fairtrial.workflows.project import Project

DEFAULT_LAST = 200
# What went wrong with these may be mended outside the repository, so they are always tried again.
_TRANSIENT = ("environment", "tests_fail")


@dataclass
class Mined:
    """What the commits in the window gave, whether examined now or earlier."""

    commits: int
    candidates: int = 0
    new: int = 0
    tasks: list[Task] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)

    @property
    def reasons(self) -> dict[str, int]:
        return dict(Counter(rejection.kind for rejection in self.rejected).most_common())


def mine(
    project: Project,
    *,
    last: int | None = None,
    since: date | None = None,
    path: Path | None = None,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> Mined:
    repository, progress = project.repository, progress or Progress()
    _require_history(repository)
    folder = _folder(project, path)
    toolchain = choose_toolchain(project, folder)
    start = f"{since.isoformat()} 00:00:00" if since else None
    commits = history.mainline(repository, last or (None if since else DEFAULT_LAST), start, folder)
    with project.exclusively("mine"), open_builder(project, sandbox) as builder:
        miner = Miner(repository, builder, toolchain, project.settings.tests, folder)
        book = _Book(project, miner, Mined(len(commits)))
        waiting = book.sort(list(history.changes(repository, commits)))
        progress.stage("Validating changes", len(waiting))

        def work(candidate: Candidate) -> Task | Rejected:
            try:
                return miner.mine(candidate)
            except Rejected as rejected:
                return rejected

        def done(candidate: Candidate, result: Task | Rejected) -> None:
            book.record(candidate, result)
            progress.step(f"{len(book.mined.tasks)} tasks")

        for_each(builder.sandbox, jobs, waiting, work, done)
        book.settle_halves()
    return book.mined


def _require_history(repository: Repository) -> None:
    if repository.is_shallow:
        raise FairtrialError(
            "this is a shallow clone, and mining needs the history",
            "Run `git fetch --unshallow`. In GitHub Actions, check out with `fetch-depth: 0`.",
        )
    if not repository.resolve("HEAD"):
        raise FairtrialError("this repository has no commits", "Run fairtrial in one with history.")


def _folder(project: Project, path: Path | None) -> str:
    if path is None:
        return ""
    root = project.repository.root.resolve()
    paths = CommitTree(project.repository, "HEAD").paths
    for start in (project.folder, root):
        with contextlib.suppress(ValueError):
            folder = "/".join((start / path).resolve().relative_to(root).parts)
            if folder not in paths and any(is_under(found, folder) for found in paths):
                return folder
    raise FairtrialError(f"{path} is not a folder of this repository", "Check `--path`.")


def choose_toolchain(project: Project, folder: str) -> str:
    if runner := project.settings.tests.runner:
        if runner not in runners():
            cause = f"no test runner is called '{runner}'"
            raise project.config.document.error(
                ("tests", "runner"), cause, nearest(runner, runners())
            )
        return runners()[runner]
    if found := detect(CommitTree(project.repository, "HEAD"), folder):
        return found
    raise FairtrialError(
        f"no tests were found in {project.repository.root / folder}",
        "Tasks come from commits that change both code and tests, such as tests/test_*.py.",
    )


class _Book:
    """Keeps the suite and the summary in step."""

    def __init__(self, project: Project, miner: Miner, mined: Mined) -> None:
        self.suite, self.miner, self.mined = project.suite, miner, mined
        self.basis = digest(MINER_VERSION, miner.toolchain, miner.settings)[:16]
        tasks = [t for t in self.suite.tasks() if t.facts.environment.path == miner.path]
        self.tasks = {task.facts.commit: task for task in tasks}
        self.rejections = {r.commit: r for r in self.suite.rejections() if r.path == miner.path}
        self.first_halves: list[Candidate] = []

    def sort(self, changes: list[history.Change]) -> list[Candidate]:
        """Record all that needs no test run, and return the rest."""
        repository, path = self.miner.repository, self.miner.path
        toolchain = toolchain_named(self.miner.toolchain)
        unique = {change.commit.id: change for change in changes}.values()
        candidates = [classify(repository, toolchain, change, path) for change in unique]
        joined = halves(candidates)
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
            if commit in self.tasks:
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
            self.mined.new += 1
        elif commit.id in self.tasks:
            self.mined.tasks.append(self.tasks[commit.id])
        else:
            rejection = Rejection(
                commit=commit.id,
                path=self.miner.path,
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


def require_tasks(mined: Mined) -> None:
    """Finding no task is a failure when a broken environment is the reason."""
    broken = [rejection for rejection in mined.rejected if rejection.kind == "environment"]
    if broken and not mined.tasks:
        raise FairtrialError(f"no task could be validated: {broken[0].reason}", broken[0].fix)
