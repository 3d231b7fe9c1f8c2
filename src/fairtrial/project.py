"""The repository that a command works on, with its config and its stored state."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from fairtrial.config.settings import Config, Settings, load_config
from fairtrial.errors import FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.git import Repository
from fairtrial.records.base import digest
from fairtrial.records.task import Task
from fairtrial.store.failed_checks import FailedChecks
from fairtrial.store.runs import Runs
from fairtrial.store.suite import Suite

STATE_FOLDER = ".fairtrial"


class Project:
    """A folder's repository, config, suite and runs, each loaded when it is first used."""

    def __init__(self, folder: Path | None = None, cache: Cache | None = None) -> None:
        self.folder = folder or Path.cwd()
        self.cache = cache or Cache()

    @cached_property
    def repository(self) -> Repository:
        return Repository.containing(self.folder)

    @cached_property
    def root(self) -> Path:
        """The repository's root or, outside one, the folder: results can be analysed anywhere."""
        try:
            return self.repository.root
        except FairtrialError:
            return self.folder

    @cached_property
    def config(self) -> Config:
        return load_config(self.root)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def state(self) -> Path:
        """The folder that holds the runs and, by default, the suite."""
        if (self.root / STATE_FOLDER).is_dir():  # Tasks with their own images need no repository.
            return self.root / STATE_FOLDER
        return self.repository.root / STATE_FOLDER

    @property
    def is_repository(self) -> bool:
        with contextlib.suppress(FairtrialError):
            return bool(self.repository)
        return False

    @cached_property
    def suite(self) -> Suite:
        shared = self.settings.suite
        return Suite(self.config.path(shared) if shared else self.state / "suite")

    @property
    def runs(self) -> Runs:
        return Runs(self.state / "runs")

    @property
    def failed_checks(self) -> FailedChecks:
        return FailedChecks(self.root / STATE_FOLDER / "failed-checks")

    def tasks(self) -> list[Task]:
        """Return the suite's tasks, newest first, with one name for each repository."""
        tasks = self.suite.tasks()
        names = self.repository_names(_origins(tasks))
        return [
            replace(task, facts=task.facts.replace(repository=names[task.facts.repository]))
            for task in tasks
        ]

    def tasks_from(self, repository: Repository) -> list[Task]:
        """Return the tasks that come from one clone, whatever it was called at the time."""
        tasks = self.tasks()
        clones = self._clones_by_name(_origins(tasks))
        return [task for task in tasks if clones.get(task.facts.repository) is repository]

    def repository_names(self, origins: Mapping[str, Collection[str]]) -> dict[str, str]:
        """Return the name to use for each stored name of a repository, given its commits.

        A folder or a remote may be renamed. All the names of one clone become the first of them.
        """
        clones = {}
        if len(origins) > 1:
            with contextlib.suppress(FairtrialError):  # Results can be read outside a repository.
                clones = self._clones_by_name(origins)
        first_names: dict[tuple[Repository, str], str] = {}
        names = {name: name for name in origins}
        for name, clone in clones.items():
            # One clone may have fetched unrelated histories, which have other first commits.
            commits = sorted(clone.existing(origins[name]))[:1] or ["HEAD"]
            root = clone.text("rev-list", "--first-parent", "--max-parents=0", *commits, "--")
            names[name] = first_names.setdefault((clone, root), name)
        return names

    def _clones_by_name(self, origins: Mapping[str, Collection[str]]) -> dict[str, Repository]:
        """Return the clone that has each name, or else the one that has most of its commits."""
        clones = [self.repository, *self.other_repositories]
        found = {}
        for name, commits in origins.items():
            counts = {clone: len(clone.existing(commits)) for clone in clones}
            best = max(clones, key=lambda clone: (clone.name == name, counts[clone]))
            if best.name == name or counts[best]:
                found[name] = best
        return found

    def repository_of(self, task: Task) -> Repository:
        """Return a clone with a task's base: this one, one in the config, or where it was mined."""
        name = task.facts.repository
        base = task.facts.base
        clones = [self.repository, *self.other_repositories]
        if mined_in := self.cache.read("repositories", self._location_key(name)):
            clones.append(Repository(Path(os.fsdecode(mined_in))))
        clones = [clone for clone in clones if clone.root.is_dir()]
        if len(clones) == 1 and clones[0].name == name:
            return clones[0]
        for clone in sorted(clones, key=lambda clone: clone.name != name):
            if clone.resolve(base):
                return clone
        cause = f"task {task.id} starts from commit {base[:10]} of {name}, which is not here"
        fix = (
            "Run `git fetch`, or after a rebase `fairtrial mine`, or add a clone of it to "
            "fairtrial.yaml: `repositories: [../NAME]`."
        )
        raise FairtrialError(cause, fix)

    def remember_location(self, repository: Repository, name: str = "") -> None:
        """Record where a repository is, for `repository_of`. `name` is what its tasks call it."""
        key = self._location_key(name or repository.name)
        self.cache.write("repositories", key, os.fsencode(repository.root))

    def _location_key(self, repository_name: str) -> str:
        return digest(repository_name, str(self.suite.root))

    @cached_property
    def other_repositories(self) -> list[Repository]:
        """The other repositories that the config lists."""
        clones = []
        for path in map(self.config.path, self.settings.repositories):
            if not (path / ".git").exists():
                cause = f"{path} is not a git repository"
                fix = "Name the folder of a clone."
                raise self.config.document.error(("repositories",), cause, fix)
            clones.append(Repository(path.resolve()))
        return [clone for clone in clones if clone.root != self.repository.root]

    @property
    def private_paths(self) -> list[Path]:
        """The folders that hold the answers, which no sandbox may see."""
        if not self.is_repository:
            return [self.state.parent, self.suite.root]
        root = self.repository.root
        git_folder = root / self.repository.text("rev-parse", "--git-common-dir")
        others = [other.root for other in self.other_repositories]
        return [root, git_folder, self.suite.root, *others]

    def make_state_folder(self) -> Path:
        """Create the state folder, ignored by git, and return it."""
        state = self.root / STATE_FOLDER
        state.mkdir(exist_ok=True)
        if not (state / ".gitignore").exists():
            (state / ".gitignore").write_text("*\n")
        return state

    def is_locked(self, job: str) -> bool:
        """Return whether a `job` is working in the state folder now."""
        path = self.root / STATE_FOLDER / f"{job}.lock"
        try:
            with FileLock(path, timeout=0) if path.exists() else contextlib.nullcontext():
                return False
        except Timeout:
            return True

    @contextlib.contextmanager
    def lock(self, job: str) -> Iterator[None]:
        """Make the state folder, and keep a second `job` from working in it at the same time."""
        self.make_state_folder()
        # The short wait is for `is_locked`, which takes the lock for a moment.
        lock = FileLock(self.state / f"{job}.lock", timeout=0.2)
        try:
            lock.acquire()
        except Timeout:
            cause = f"another `fairtrial {job}` is working in {self.state}"
            raise FairtrialError(cause, "Wait for it, or stop it with Ctrl-C.") from None
        try:
            yield
        finally:
            lock.release()


def _origins(tasks: Sequence[Task]) -> dict[str, set[str]]:
    """Return the commits of tasks by their repository's name, the oldest task's name first."""
    origins: dict[str, set[str]] = {}
    for task in reversed(tasks):
        commits = filter(None, (task.facts.commit, task.facts.base))
        origins.setdefault(task.facts.repository, set()).update(commits)
    return origins
