"""The repository that a command works on, with its config and its stored state."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from fairtrial.config.settings import Config, Settings, load_config
from fairtrial.errors import FairtrialError
from fairtrial.git import Repository
from fairtrial.records.task import Task
from fairtrial.sandbox.cache import Cache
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
        return self.repository

    @property
    def private(self) -> list[Path]:
        """What holds the answers, and so must be out of every sandbox's sight."""
        common = self.repository.text("rev-parse", "--git-common-dir")
        return [self.repository.root, self.repository.root / common, self.suite.root]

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
