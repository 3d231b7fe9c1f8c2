"""Build the environment that validates a change, trying one set-up after another."""

import dataclasses
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial

from fairtrial.config.settings import TestSettings
from fairtrial.environments.builder import Builder
from fairtrial.environments.env_files import read_env_files
from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError
from fairtrial.features.mine import candidates
from fairtrial.features.mine.candidates import Candidate, Change, Rejected
from fairtrial.features.mine.hints.setups import Hints
from fairtrial.features.mine.tries import Tries, Try
from fairtrial.files.trees import (
    Changes,
    Tree,
    is_under,
    printable,
    read_text,
)
from fairtrial.git import Repository
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages import registry
from fairtrial.languages.base import Language
from fairtrial.languages.environment import build_what_installs, resolve_environment
from fairtrial.languages.generic.core import USER_RUNNERS
from fairtrial.languages.installer import Checkout, EnvironmentRequest
from fairtrial.records.task import Environment, Flag, TaskFacts
from fairtrial.store.snapshots import Snapshots

_MAY_BE_SETUP: tuple[candidates.RejectionKind, ...] = (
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
    errors: str = ""  # What was printed about the tests that fail even with the fix.
    tests_tried: Sequence[str] = ()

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
            tests_tried=tuple(self.tests_tried),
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


@dataclass
class ChangeValidator:
    """Builds environments for the changes of one project, and runs their tests there.

    `template` holds what all share: the language, the folder, and the config's choice of runner.
    `known` is a way to set the project up that has worked. With `has_neighbours`, the whole
    repository is mined, and the folders in `inner_projects` belong to other projects.
    """

    repository: Repository
    builder: Builder
    template: Environment
    settings: TestSettings
    known: Try | None = None
    has_neighbours: bool = False
    inner_projects: Sequence[str] = ()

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
        extensions = tuple(self.language.extensions)
        for path, role in roles.items():
            # A project's tests may well cover another package of its workspace.
            is_shared = self.has_neighbours and role == "source" and path.endswith(extensions)
            # Another project's tests are not ours to run, and its source alone makes no task here.
            if not (self.owns(path) or is_shared):
                roles[path] = "hook" if role in HIDDEN_ROLES else "other"
        return Candidate(change, changed, roles).with_split_files(self.repository, self.language)

    def owns(self, path: str) -> bool:
        """Return whether a file is in this project's folder, and in no other project inside it."""
        is_in_other = any(is_under(path, folder) for folder in self.inner_projects)
        return is_under(path, self.template.path) and not is_in_other

    def validate(
        self, base: Checkout, hidden: Changes, fix: Changes, date: datetime, examine: Examine
    ) -> ValidatedChange:
        """Build a test runner for a change, and return what `examine` finds with it.

        While the set-up may be at fault, the next one is tried. If all fail, the first rejection
        is raised.
        """
        runners = RunnerBuilder(self, base, hidden, fix, date)
        tries = runners.tries()
        rejections: list[Rejected] = []
        # Raised only as a last resort: a try lacked something, or adding a package to it failed.
        superseded: list[Rejected] = []
        validated = None
        for way in tries:
            try:
                if test_runner := runners.test_runner(way):
                    with self.builder.progress.doing("running its tests"):
                        validated = _examine_or_drop_canary(test_runner, examine)
                    if tries.add_what_is_missing(way, validated.errors):
                        continue
            except (BuildError, ServiceError) as error:
                rejected = Rejected("environment", error.cause, error.fix)
                if way.has_new_packages:
                    superseded.append(rejected)
                elif way.needs:
                    rejections.insert(0, rejected)
                    break
                else:
                    rejections.append(rejected)
            except Rejected as rejected:
                may_be_skipped = rejected.kind in ("already_passes", "no_tests_ran")
                code = runners.new_test_code if may_be_skipped else ""
                if validated or tries.add_what_is_missing(way, rejected.errors, code):
                    superseded.append(rejected)
                elif rejected.kind in _MAY_BE_SETUP:
                    rejections.append(rejected)
                else:
                    raise
            if validated:
                break
        if validated:
            return validated
        raise (rejections or superseded)[0]

    def version_from_tags(self, commit: str) -> str:
        """Return the version that a tool which reads git tags would give a commit."""
        tag, distance = self.repository.describe(commit) or ("0.1.0", 1)
        match = re.search(r"(\d+)(?:\.(\d+))?(?:\.(\d+))?", tag)
        major, minor, patch = map(int, match.groups("0")) if match else (0, 0, 0)
        if distance:
            return f"{major}.{minor}.{patch + 1}.dev{distance}"
        return f"{major}.{minor}.{patch}"


class RunnerBuilder:
    """Builds test runners for one change, a different way each time."""

    def __init__(
        self,
        validator: ChangeValidator,
        base: Checkout,
        hidden: Changes,
        fix: Changes,
        date: datetime,
    ) -> None:
        self.base = base
        self._validator = validator
        self._hidden = hidden
        self._fix = fix
        folder = validator.template.path
        version = partial(validator.version_from_tags, base.commit)
        self._request = EnvironmentRequest(
            base, {**fix, **hidden}, folder, date, version, validator.settings
        )
        self._hints = Hints(self._request.reference, folder, validator.language)
        self._tried: list[Environment] = []

    def tries(self) -> Tries:
        """Return the ways to set it up, likeliest first."""
        settings = self._validator.settings
        is_own_check = self._validator.template.runner in USER_RUNNERS
        # Even an empty `services` says that the user has chosen them.
        like_ci = not ("services" in settings.model_fields_set or is_own_check)
        return Tries(self._hints, self._validator.known, like_ci=like_ci)

    def test_runner(self, way: Try) -> TaskTestRunner | None:
        """Build a test runner, or return None if an earlier try gave the same environment."""
        builder = self._validator.builder
        if way.setup.services and not builder.sandbox.isolation.isolated:
            cause = f"its tests need {', '.join(way.setup.services)}, and services need a sandbox"
            raise BuildError(cause, "Leave out `--sandbox none`.")
        from_files = read_env_files(self._request.reference, way.setup.env_files)
        settings = self._request.settings
        request = dataclasses.replace(
            self._request,
            settings=settings.replace(packages=(*settings.packages, *way.packages)),
            all_extras=way.all_extras,
            installed_runtime=way.installed_runtime,
            tested_versions=() if way.installed_runtime else self._hints.versions,
            test_command=self._hints.test_command,
            install_commands=self._hints.install_commands,
            variables=from_files | dict(way.setup.variables),
            skipped_before=way.skipped,
        )
        template = self._validator.template.replace(
            services=dict(way.setup.services),
            learned_variables=dict(way.setup.variables),
            env_files=way.setup.env_files,
            prepare=tuple(filter(self._can_run_on_base, way.setup.prepare)),
        )
        environment = resolve_environment(builder, template, request)
        if environment in self._tried:
            return None
        self._tried.append(environment)
        environment, built = build_what_installs(builder, environment, request)
        envelope = self._validator.settings.envelope
        return TaskTestRunner(
            builder.sandbox, environment, built, self.base, self._hidden, self._fix, envelope
        )

    def _can_run_on_base(self, step: str) -> bool:
        """Return whether a step names no file that the fix adds. No agent could know that name."""
        added = (path for path, file in self._fix.items() if file and not self.base.tree.get(path))
        names = {posixpath.basename(word) for word in step.split()}
        return names.isdisjoint(map(posixpath.basename, added))

    @property
    def new_test_code(self) -> str:
        """The names of the hidden tests' files, and the tests that the change adds or alters."""
        parts = []
        for path in self._hidden:
            parts += [path, *changed_tests(path, self.base.tree, self._request.reference).values()]
        return "\n".join(parts)


def changed_tests(path: str, base: Tree, reference: Tree) -> dict[str, str]:
    """Return the text of each test that a change adds to a file or alters there, by its name."""
    syntax = registry.language_of_file(path).syntax
    old = syntax.tests(path, read_text(base, path))
    new = syntax.tests(path, read_text(reference, path))
    return {name: text for name, text in new.items() if text != old.get(name)}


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
