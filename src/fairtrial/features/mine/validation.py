"""Build the environment of a fix and its hidden tests, and see what those tests show."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from fairtrial.config.settings import TestSettings
from fairtrial.environments.builder import Builder
from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError
from fairtrial.features.mine.candidates import Rejected
from fairtrial.files.trees import Changes
from fairtrial.git import Repository
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.environment import build_environment, resolve_environment
from fairtrial.languages.installer import Checkout, EnvironmentRequest
from fairtrial.records.task import Environment
from fairtrial.store.snapshots import Snapshots

Result = TypeVar("Result")


@dataclass(frozen=True)
class ChangeValidator:
    """`outline` holds the toolchain, the folder, and what the config says of the runner."""

    repository: Repository
    builder: Builder
    outline: Environment
    settings: TestSettings

    def checkout(self, commit: str) -> Checkout:
        return Checkout(commit, Snapshots(self.builder.cache).files(self.repository, commit))

    def validate(
        self,
        base: Checkout,
        hidden: Changes,
        fix: Changes,
        date: datetime,
        examine: Callable[[TaskTestRunner], Result],
    ) -> tuple[TaskTestRunner, Result]:
        """Try the packages meant for tests, and then, if something is missing, all of them."""
        first: Rejected | None = None
        tried, changes = [], {**fix, **hidden}
        for wide in (False, True):
            request = EnvironmentRequest(
                base,
                changes,
                self.outline.path,
                date,
                lambda: self._version(base.commit),
                self.settings,
                wide,
            )
            try:
                environment = resolve_environment(self.builder, self.outline, request)
                if environment in tried:
                    break
                tried.append(environment)
                built = build_environment(self.builder, environment, base, changes)
                return _examined(
                    TaskTestRunner(
                        self.builder.sandbox,
                        environment,
                        built,
                        base,
                        hidden,
                        fix,
                        self.settings.envelope,
                    ),
                    examine,
                )
            except (BuildError, ServiceError) as error:
                raise first or Rejected("environment", error.cause, error.fix) from None
            except Rejected as rejected:
                if rejected.kind not in ("environment", "tests_fail", "no_tests_ran"):
                    raise
                first = first or rejected
        assert first
        raise first

    def _version(self, commit: str) -> str:
        """What a tool that reads git tags would have called the base."""
        tag, distance = self.repository.describe(commit) or ("0.1.0", 1)
        found = re.search(r"\d+(\.\d+)*", tag)
        numbers = [*map(int, (found[0] if found else "0").split(".")), 0, 0][:3]
        if distance:
            numbers[-1] += 1
        return ".".join(map(str, numbers)) + (f".dev{distance}" if distance else "")


def _examined(
    bench: TaskTestRunner, examine: Callable[[TaskTestRunner], Result]
) -> tuple[TaskTestRunner, Result]:
    try:
        return bench, examine(bench)
    except Rejected as rejected:
        if rejected.kind != "no_canary":
            raise
    # We cannot write a test for every language, runner and file. The task is flagged instead.
    bench = dataclasses.replace(bench, environment=bench.environment.replace(canary=False))
    return bench, examine(bench)
