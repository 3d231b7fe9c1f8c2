"""The repository that a command works on, with its config and its stored state."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from fairtrial.config.settings import Config, Settings, load_config
from fairtrial.errors import FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.git import Repository
from fairtrial.records.base import digest
from fairtrial.records.task import Task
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
        return self.repository.root / STATE_FOLDER

    @cached_property
    def suite(self) -> Suite:
        shared = self.settings.suite
        return Suite(self.config.path(shared) if shared else self.state / "suite")

    @property
    def runs(self) -> Runs:
        return Runs(self.state / "runs")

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
        fix = "Run `git fetch`, or add a clone of it to fairtrial.yaml: `repositories: [../NAME]`."
        raise FairtrialError(cause, fix)

    def remember_location(self, repository: Repository) -> None:
        """Record where a repository is on this machine, for `repository_of`."""
        key = self._location_key(repository.name)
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

    @contextlib.contextmanager
    def lock(self, job: str) -> Iterator[None]:
        """Make the state folder, and keep a second `job` from working in it at the same time."""
        self.make_state_folder()
        lock = FileLock(self.state / f"{job}.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            cause = f"another `fairtrial {job}` is working in {self.state}"
            raise FairtrialError(cause, "Wait for it, or stop it with Ctrl-C.") from None
        try:
            yield
        finally:
            lock.release()
