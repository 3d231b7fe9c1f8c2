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

STATE = ".fairtrial"


class Project:
    def __init__(self, folder: Path | None = None, cache: Cache | None = None) -> None:
        self.folder = folder or Path.cwd()
        self.cache = cache or Cache()

    @cached_property
    def repository(self) -> Repository:
        return Repository.containing(self.folder)

    @cached_property
    def root(self) -> Path:
        """Results from elsewhere can be analysed in any folder."""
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
        return self.repository.root / STATE

    @cached_property
    def suite(self) -> Suite:
        shared = self.settings.suite
        return Suite(self.config.path(shared) if shared else self.state / "suite")

    @property
    def runs(self) -> Runs:
        return Runs(self.state / "runs")

    def repository_of(self, task: Task) -> Repository:
        """This one, one under `repositories`, or wherever the task was mined on this machine."""
        name, commit = task.facts.repository, task.facts.base
        known = [self.repository, *self.others]
        if mined_in := self.cache.read("repositories", digest(name, str(self.suite.root))):
            known.append(Repository(Path(os.fsdecode(mined_in))))
        named = sorted(
            (r for r in known if r.root.is_dir()), key=lambda repository: repository.name != name
        )
        if len(named) == 1 and named[0].name == name:
            return named[0]
        for repository in named:
            if repository.resolve(commit):
                return repository
        cause = f"task {task.id} starts from commit {commit[:10]} of {name}, which is not here"
        raise FairtrialError(
            cause,
            "Run `git fetch`, or add a clone of it to fairtrial.yaml: `repositories: [../NAME]`.",
        )

    def remember(self, repository: Repository) -> None:
        self.cache.write(
            "repositories",
            digest(repository.name, str(self.suite.root)),
            os.fsencode(repository.root),
        )

    @cached_property
    def others(self) -> list[Repository]:
        found = []
        for name in self.settings.repositories:
            if not ((path := self.config.path(name)) / ".git").exists():
                raise self.config.document.error(
                    ("repositories",),
                    f"{path} is not a git repository",
                    "Name the folder of a clone.",
                )
            found.append(Repository(path.resolve()))
        return [repository for repository in found if repository.root != self.repository.root]

    @property
    def private(self) -> list[Path]:
        """What holds the answers, and so must be out of every sandbox's sight."""
        common = self.repository.text("rev-parse", "--git-common-dir")
        return [
            self.repository.root,
            self.repository.root / common,
            self.suite.root,
            *(other.root for other in self.others),
        ]

    def make_state(self) -> Path:
        state = self.root / STATE
        state.mkdir(exist_ok=True)
        if not (state / ".gitignore").exists():
            (state / ".gitignore").write_text("*\n")
        return state

    @contextlib.contextmanager
    def exclusively(self, job: str) -> Iterator[None]:
        """Make the state folder, and keep a second `job` from working in it at the same time."""
        self.make_state()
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
