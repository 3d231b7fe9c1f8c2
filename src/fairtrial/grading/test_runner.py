"""Run a task's tests on any patch, in a fresh sandbox, with the reference's tests and settings."""

import posixpath
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fairtrial.environments.connections import from_env_files
from fairtrial.environments.preparation import preparation_script
from fairtrial.environments.services import run_with_services
from fairtrial.files.cache import Cache
from fairtrial.files.redaction import Redactor
from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER, WORKSPACE
from fairtrial.files.trees import ChangedTree, Changes, File, Tree, prefix_paths, text_of
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.task_files import TaskFiles
from fairtrial.languages.base import Language, TestCommand, TestSelection
from fairtrial.languages.installer import BuiltEnvironment, Checkout
from fairtrial.languages.registry import language_of
from fairtrial.records.base import digest
from fairtrial.records.envelope import Envelope
from fairtrial.records.task import Environment
from fairtrial.records.variables import redactor_for
from fairtrial.sandbox.base import FinishedJob, Job, Sandbox
from fairtrial.units import MIB

MAX_REPORT = 256 * MIB
MAX_LOG = 64 * MIB
# These are large, and a project in any language may have them.
_HOLD_NO_REPORTS = ("/node_modules", "/.git")
_REINSTALL_ERROR = f"{RUN_FOLDER}/reinstall-error"
_PREPARE_ERROR = f"{RUN_FOLDER}/prepare-error"


@dataclass(frozen=True)
class TaskTestRunner:
    """Runs one task's tests. Mining, grading and `check` all run tests through it."""

    sandbox: Sandbox
    environment: Environment
    built: BuiltEnvironment
    base: Checkout
    hidden: Changes
    fix: Changes
    envelope: Envelope

    @cached_property
    def language(self) -> Language:
        """The task's language, with the user's own test command and patterns applied."""
        return language_of(self.environment)

    @cached_property
    def files(self) -> TaskFiles:
        """The task's files, which know which edits of a patch are graded."""
        folder = self.environment.path
        return TaskFiles(self.language.rules, folder, self.base.tree, self.hidden, self.fix)

    @cached_property
    def _redactor(self) -> Redactor:
        from_files, _ = from_env_files(self.environment, self.reference)
        return redactor_for({**from_files, **self.environment.variables})

    def variables_for(self, tree: Tree) -> dict[str, str]:
        """Return the project's variables, with those that its `env_files` have in a tree."""
        from_files, _ = from_env_files(self.environment, tree)
        return from_files | dict(self.built.variables)

    @property
    def reference(self) -> Tree:
        """The base with the reference fix and the hidden tests applied."""
        return self.files.reference

    @property
    def selects_files(self) -> bool:
        """Whether it can run only some of the test files."""
        return self.language.runner.ids_name_files or "TEST_FILES" in (
            self.environment.command or ""
        )

    def canary_seed(self, cache: Cache) -> str:
        """Return the seed of this task's canaries on this machine, which no agent can know."""
        secret = cache.get_or_compute("secrets", "canary", lambda: secrets.token_hex().encode())
        return digest(secret, self.base.commit)

    def files_of(
        self, tests: Collection[str], tree: Tree, otherwise: Sequence[str] = ()
    ) -> list[str]:
        """Return the files that hold some tests, or `otherwise` if the runner cannot tell."""
        paths = {self.language.runner.file_of(test, tree) for test in tests}
        candidates = otherwise if None in paths else filter(None, paths)
        return sorted(path for path in candidates if tree.get(path))

    def run(
        self,
        patch: Changes,
        selection: TestSelection,
        timeout: float,
        *,
        own_tests: bool = False,
        compiled: bytes | None = None,
    ) -> TestReport:
        """Run tests on the graded part of a patch, and return their report.

        With `own_tests`, the base's own tests run in place of the hidden ones.
        """
        changes = patch if own_tests else self.files.with_hidden_tests(patch)
        patched = ChangedTree(self.base.tree, changes)
        if not self.environment.canary:
            selection = replace(selection, canary=None)
        reference = patched if own_tests else self.reference
        tests = self.language.runner.command(self.environment, reference, patched, selection)
        files = prefix_paths(PROJECT, changes) | dict(tests.files)
        if tests.cache_file and compiled:
            files[tests.cache_file] = File(compiled)
        services = self.built.services
        timeout += tests.build_seconds + sum(service.timeout for service in services.values())
        job = Job(
            self.after_builds(tests, changes),
            self.envelope.replace(timeout=min(timeout, self.envelope.timeout)),
            layers=[self.base.layer, *self.built.layers],
            files=files,
            variables={**self.variables_for(patched), **tests.variables},
            folder=posixpath.join(WORKSPACE, self.environment.path),
            mounts=self.built.mounts,
            max_output_kept=MAX_LOG,
        )
        with run_with_services(self.sandbox, job, services) as finished:
            output = _JobOutput(job, finished)
            report = tests.reader.read(output)
            report.reinstall_error = text_of(output.read(_REINSTALL_ERROR)) or None
            prepare_error = text_of(output.read(_PREPARE_ERROR))
            if tests.cache_file:
                report.compiled = output.read(tests.cache_file) or None
        report.seconds = finished.seconds
        report.limit = finished.limit
        redactor = self._redactor
        report.log = redactor.text(output.log)
        report.messages = {test: redactor.text(text) for test, text in report.messages.items()}
        report.broken = {path: redactor.text(text) for path, text in report.broken.items()}
        report.fault, report.reinstall_error = redactor.within(
            (report.fault, report.reinstall_error)
        )
        report.prepare_error = redactor.text(prepare_error) or None
        report.canaries = tests.canaries
        report.add_families(selection.only or ())
        return report

    def after_builds(self, tests: TestCommand, changes: Changes | None = None) -> Sequence[str]:
        """Return a test command with the builds that some changes need, and `prepare`, in front.

        With no `changes` given, these are the builds that any patch may need.
        """
        needs_rebuild = changes is None or any(map(tests.needs_rebuild, changes))
        # If one fails, as when a patch asks for a new build tool, the tests use the old install.
        keep_error = f'mkdir -p {HOME}/{RUN_FOLDER}; echo "$said" >>{HOME}/{_REINSTALL_ERROR}'
        builds: list[str | None] = [
            f"said=$( ({reinstall.command}) 2>&1) || ({keep_error})"
            for reinstall in self.built.reinstalls
            if changes is None or reinstall.is_needed(changes)
        ]
        builds += [tests.rebuild if needs_rebuild else None, self.environment.build]
        script = "".join(f"( {build}) >&2\n" for build in builds if build)
        script += preparation_script(self.environment.prepare, f"{HOME}/{_PREPARE_ERROR}")
        wrapper = ["sh", "-ec", f'{script}exec "$@"', "sh"] if script else []
        return [*wrapper, *tests.command]


class _JobOutput:
    """What a finished job left behind, for a report reader."""

    def __init__(self, job: Job, finished: FinishedJob) -> None:
        self.log = finished.log
        self.exit_code = finished.exit_code
        self._inputs = job.files
        self._disk = finished.disk

    def read(self, path: str) -> bytes:
        file = self._disk.read_written(path, MAX_REPORT)
        return file.data if file else b""

    def written(self) -> Sequence[str]:
        touched = self._disk.touched_paths("", lambda path, _: path.endswith(_HOLD_NO_REPORTS))
        return [path for path, size in touched if size and not self._is_unchanged_input(path)]

    def _is_unchanged_input(self, path: str) -> bool:
        inputs = self._inputs
        return path in inputs and inputs[path] == self._disk.read_written(path, MAX_REPORT)
