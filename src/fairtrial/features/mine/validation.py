"""Work out how a project's tests are run, and build the environment that validates a change."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial

from fairtrial.config.settings import Config, TestSettings
from fairtrial.environments.builder import Builder
from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError, FairtrialError, did_you_mean
from fairtrial.features.mine import candidates
from fairtrial.features.mine.candidates import Candidate, Change, CommitTree, Rejected
from fairtrial.files.trees import (
    Changes,
    Tree,
    folder_and_parents,
    in_folder,
    is_under,
    printable,
    read_text,
)
from fairtrial.git import Repository
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages import registry
from fairtrial.languages.base import Language
from fairtrial.languages.environment import build_environment, resolve_environment
from fairtrial.languages.generic.language import EXAMPLE_SETTINGS, GENERIC
from fairtrial.languages.installer import Checkout, EnvironmentRequest
from fairtrial.records.task import Environment, Flag, TaskFacts
from fairtrial.store.snapshots import Snapshots


def environment_template(
    repository: Repository, config: Config, folder: str, *, is_script: bool = False
) -> Environment:
    """Return the part of an environment that all of a project's tasks share.

    With `is_script`, the task is graded by a check script instead of the project's tests.
    """
    tests = config.settings.tests
    tree = CommitTree(repository, "HEAD")
    runner = _configured_runner(config)
    language = registry.language_of_runners()[runner] if runner else None
    if not runner:
        language = registry.detect_language(tree, folder)
        # A test command gets a language's environment only if the project declares one.
        is_undeclared = tests.command and not (language and _declares(tree, folder, language))
        if is_undeclared or (is_script and not language):
            language = GENERIC.name
    if language is None:
        raise _no_tests_error(repository, tree, folder)
    if is_script:
        runner = "script"
    elif tests.command:
        runner = "command"
    return Environment(
        toolchain=language,
        runner=runner,
        path=folder,
        command=None if is_script else tests.command,
        reports=tests.reports,
        test_patterns=tests.files,
    )


def _configured_runner(config: Config) -> str:
    """Return the checked value of `tests.runner`, which is empty if the config has none."""
    runner = config.settings.tests.runner or ""
    for language in registry.languages().values():
        runner = language.runner_aliases.get(runner, runner)
    key = ("tests", "runner")
    if runner and runner not in registry.language_of_runners():
        fix = did_you_mean(runner, registry.language_of_runners())
        raise config.document.error(key, f"no test runner is called '{runner}'", fix)
    if runner in GENERIC.runner.names and not config.settings.tests.command:
        raise config.document.error(key, "there is no command to run", "Add `command:`.")
    return runner


def _declares(tree: Tree, folder: str, language: str) -> bool:
    """Whether a folder, or one above it, has one of a language's project files."""
    names = registry.language_named(language).project_files
    parents = folder_and_parents(folder)
    return any(tree.get(in_folder(parent, name)) for parent in parents for name in names)


def _no_tests_error(repository: Repository, tree: Tree, folder: str) -> FairtrialError:
    languages = registry.languages().values()
    *titles, last = [language.title for language in languages if language is not GENERIC]
    examples = [
        text for name, text in EXAMPLE_SETTINGS.items() if tree.get(in_folder(folder, name))
    ]
    example = examples[0] if examples else "{command: COMMAND}"
    return FairtrialError(
        f"no tests were found in {repository.root / folder} for {', '.join(titles)} or {last}",
        "Name a command that writes JUnit XML or prints TAP in fairtrial.yaml: "
        f"`tests: {example}`.",
    )


_MAY_LACK_PACKAGE: tuple[candidates.RejectionKind, ...] = (
    "environment",
    "tests_fail",
    "no_tests_ran",
)


@dataclass(frozen=True)
class ValidatedChange:
    """A change whose fix makes its `targets` pass in `seconds`. Flaky tests are `quarantined`."""

    test_runner: TaskTestRunner
    files: Sequence[str]
    targets: list[str]
    quarantined: list[str]
    seconds: float
    bytecode_cache: bytes | None
    has_canary: bool
    prerequisites: Sequence[str] = ()

    def facts(self, task_id: str, repository: str, date: datetime) -> TaskFacts:
        """Return the facts about the task that running its tests has established."""
        test_runner = self.test_runner
        tests = [*self.targets, *self.prerequisites]
        return TaskFacts(
            id=task_id,
            repository=repository,
            base=test_runner.base.commit,
            date=date,
            flags=tuple(self._environment_flags()),
            test_files=tuple(test_runner.files_of(tests, test_runner.reference, self.files)),
            targets=tuple(self.targets),
            prerequisites=tuple(self.prerequisites),
            quarantined=tuple(self.quarantined),
            seconds=self.seconds,
            environment=test_runner.environment,
        )

    def _environment_flags(self) -> Iterator[Flag]:
        environment = self.test_runner.environment
        if packages := _added_dependencies(self.test_runner):
            yield Flag(name="adds_dependency", evidence=", ".join(packages))
        if environment.declared_runtime:
            declared = f"{environment.toolchain} {environment.declared_runtime}"
            text = f"it asks for {declared}, which is not installed; {environment.runtime} is used"
            yield Flag(name="other_runtime", evidence=text)
        for path, doubt in self.test_runner.files.doubts(self.files).items():
            yield Flag(
                name="uncertain_role", evidence=printable(f"{path} may be test data: {doubt}")
            )
        if not self.has_canary:
            risk = "a forged test report would not be noticed"
            text = f"a planted test that must fail did not run, so {risk}"
            yield Flag(name="no_canary", evidence=text)


Examine = Callable[[TaskTestRunner], ValidatedChange]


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
        return registry.language_of(self.template)

    def checkout(self, commit: str) -> Checkout:
        """Return a commit's files, from the cache of snapshots."""
        return Checkout(commit, Snapshots(self.builder.cache).files(self.repository, commit))

    def classify(self, change: Change) -> Candidate:
        """Give a role to each file that a change touches, as seen by this project."""
        if change.base is None or change.split_into:
            return Candidate(change, {}, {})
        changed = self.repository.changed_entries(change.base, change.commit.id)
        roles = candidates.roles_in_change(self.repository, self.language, change, changed)
        for path, role in roles.items():
            # Another project's tests are not ours to run, and its source alone makes no task here.
            if not is_under(path, self.template.path):
                roles[path] = "hook" if role in HIDDEN_ROLES else "other"
        return Candidate(change, changed, roles)

    def validate(
        self, base: Checkout, hidden: Changes, fix: Changes, date: datetime, examine: Examine
    ) -> ValidatedChange:
        """Build a test runner for a change, and return what `examine` finds with it.

        The packages meant for tests are tried first, and then, if one may be missing, all extras.
        If both fail, the first rejection is raised.
        """
        changes = {**fix, **hidden}
        version = partial(self._version_from_tags, base.commit)
        envelope = self.settings.envelope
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
                    self.builder.sandbox, environment, built, base, hidden, fix, envelope
                )
                return _examine_or_drop_canary(test_runner, examine)
            except (BuildError, ServiceError) as error:
                rejections.append(Rejected("environment", error.cause, error.fix))
                break
            except Rejected as rejected:
                if rejected.kind not in _MAY_LACK_PACKAGE:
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


def _examine_or_drop_canary(test_runner: TaskTestRunner, examine: Examine) -> ValidatedChange:
    try:
        return examine(test_runner)
    except Rejected as rejected:
        if rejected.kind != "no_canary":
            raise
    # We cannot write a test for every language, runner and file. The task is flagged instead.
    environment = test_runner.environment.replace(canary=False)
    return examine(dataclasses.replace(test_runner, environment=environment))


def _added_dependencies(test_runner: TaskTestRunner) -> list[str]:
    """Return the installed packages that only the fix names. They are a hint to the agent."""
    language = test_runner.language
    reference = test_runner.reference
    manifests = [path for path in test_runner.fix if language.role(path, reference) == "manifest"]

    def manifest_words(tree: Tree) -> set[str]:
        text = " ".join(read_text(tree, path) for path in manifests)
        return set(re.findall(r"[@\w][\w./-]*", text.lower().replace("_", "-")))

    pins = test_runner.environment.packages
    installed = {re.split(r"[^@\w./-]|(?<=.)@", pin.lower())[0] for pin in pins}
    syntax = language.syntax
    for path in manifests:
        installed.update(map(str.lower, syntax.dependencies(path, read_text(reference, path))))
    return sorted(installed & (manifest_words(reference) - manifest_words(test_runner.base.tree)))
