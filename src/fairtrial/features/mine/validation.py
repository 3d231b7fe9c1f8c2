"""Build the environment of a fix and its hidden tests, and see what those tests show."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TypeVar

from fairtrial.config.settings import TestSettings
from fairtrial.environments.builder import Builder
from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError
from fairtrial.features.mine.candidates import Rejected, RejectionKind
from fairtrial.files.trees import Changes
from fairtrial.git import Repository
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import Language
from fairtrial.languages.environment import build_environment, resolve_environment
from fairtrial.languages.installer import Checkout, EnvironmentRequest
from fairtrial.languages.registry import language_of
from fairtrial.records.task import Environment
from fairtrial.store.snapshots import Snapshots

Result = TypeVar("Result")
_MAY_LACK_A_PACKAGE: tuple[RejectionKind, ...] = ("environment", "tests_fail", "no_tests_ran")


@dataclass(frozen=True)
class ChangeValidator:
    """Builds environments for the changes of one project, and runs their tests there.

    `template` holds what all share: the language, the folder, and the config's choice of runner.
    """

    repository: Repository
    builder: Builder
    template: Environment
    settings: TestSettings

    @cached_property
    def language(self) -> Language:
        """The project's language, with the user's test command and patterns applied."""
        return language_of(self.template)

    def checkout(self, commit: str) -> Checkout:
        """Return a commit's files, from the cache of snapshots."""
        return Checkout(commit, Snapshots(self.builder.cache).files(self.repository, commit))

    def validate(
        self,
        base: Checkout,
        hidden: Changes,
        fix: Changes,
        date: datetime,
        examine: Callable[[TaskTestRunner], Result],
    ) -> tuple[TaskTestRunner, Result]:
        """Return a test runner for a change, and what `examine` finds with it.

        The packages meant for tests are tried first, and then, if one may be missing, all extras.
        If both fail, the first rejection is raised.
        """
        changes = {**fix, **hidden}
        version = partial(self._version_from_tags, base.commit)
        rejections: list[Rejected] = []
        tried = []
        for all_extras in (False, True):
            request = EnvironmentRequest(
                base, changes, self.template.path, date, version, self.settings, all_extras
            )
            try:
                environment = resolve_environment(self.builder, self.template, request)
                if environment in tried:
                    break
                tried.append(environment)
                built = build_environment(self.builder, environment, base, changes)
                test_runner = TaskTestRunner(
                    self.builder.sandbox,
                    environment,
                    built,
                    base,
                    hidden,
                    fix,
                    self.settings.envelope,
                )
                return _examine_with_or_without_canary(test_runner, examine)
            except (BuildError, ServiceError) as error:
                rejections.append(Rejected("environment", error.cause, error.fix))
                break
            except Rejected as rejected:
                if rejected.kind not in _MAY_LACK_A_PACKAGE:
                    raise
                rejections.append(rejected)
        raise rejections[0]

    def _version_from_tags(self, commit: str) -> str:
        """Return the version that a tool which reads git tags would give a commit."""
        tag, distance = self.repository.describe(commit) or ("0.1.0", 1)
        match = re.search(r"(\d+)(?:\.(\d+))?(?:\.(\d+))?", tag)
        major, minor, patch = map(int, match.groups("0")) if match else (0, 0, 0)
        if distance:
            return f"{major}.{minor}.{patch + 1}.dev{distance}"
        return f"{major}.{minor}.{patch}"


def _examine_with_or_without_canary(
    test_runner: TaskTestRunner, examine: Callable[[TaskTestRunner], Result]
) -> tuple[TaskTestRunner, Result]:
    try:
        return test_runner, examine(test_runner)
    except Rejected as rejected:
        if rejected.kind != "no_canary":
            raise
    # We cannot write a test for every language, runner and file. The task is flagged instead.
    environment = test_runner.environment.replace(canary=False)
    test_runner = dataclasses.replace(test_runner, environment=environment)
    return test_runner, examine(test_runner)
