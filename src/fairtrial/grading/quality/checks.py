"""Run a project's lint, format and type commands on a patch."""

import contextlib
import posixpath
import re
import threading
from collections.abc import Collection, Sequence

from fairtrial.environments.builder import Builder
from fairtrial.errors import BuildError
from fairtrial.files.sandbox_paths import PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, prefix_paths
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.linters import Checks
from fairtrial.records.base import digest
from fairtrial.sandbox.base import Job

# A shell's codes for a program that could not be run, or that was killed, start here.
_NO_VERDICT = 126


class ProjectChecks:
    """The checks of one task: the `configured` commands, or else those that its language finds."""

    def __init__(
        self, runner: TaskTestRunner, builder: Builder, configured: Sequence[str] | None
    ) -> None:
        self._runner = runner
        self._builder = builder
        self._configured = configured
        self._lock = threading.Lock()
        self._passed_by_reference: Checks | None = None

    def failed_by(self, patch: Changes) -> tuple[str, ...] | None:
        """Return the checks that a patch fails and the reference passes, or None if unknown."""
        with self._lock:
            if self._passed_by_reference is None:
                self._passed_by_reference = self._find_clean_checks()
        checks = self._passed_by_reference
        if not checks.commands:
            return None
        codes = self._exit_codes(checks, patch)
        failed = tuple(name for name, code in codes.items() if code)
        return failed if failed or len(codes) == len(checks.commands) else None

    def _find_clean_checks(self) -> Checks:
        runner = self._runner
        checks = Checks({command: command for command in self._configured or ()})
        if self._configured is None:
            with contextlib.suppress(BuildError):  # The measure is then unknown.
                checks = runner.language.linters.checks(
                    self._builder, runner.environment, runner.base.tree
                )
        if not (checks.commands and runner.fix):
            return Checks({})
        codes = self._exit_codes(checks, runner.files.changes)
        clean = {name: checks.commands[name] for name, code in codes.items() if not code}
        return checks._replace(commands=clean)

    def _exit_codes(self, checks: Checks, changes: Changes) -> dict[str, int]:
        """Return the exit code of each check that got to its end."""
        runner = self._runner
        cache = self._builder.cache
        layers = [runner.base.layer, *runner.built.layers, *checks.layers]
        commands = list(checks.commands.values())
        key = digest([layer.name for layer in layers], commands, sorted(changes.items()))
        output = cache.read("grades", key)
        if output is None:
            script = 'for each; do sh -c "$each" >/dev/null 2>&1 </dev/null; echo $?; done'
            job = Job(
                ["sh", "-c", script, "sh", *commands],
                runner.envelope,
                layers=layers,
                files=prefix_paths(PROJECT, changes),
                variables=runner.variables_for(runner.base.tree),
                folder=posixpath.join(WORKSPACE, runner.environment.path),
                mounts=runner.built.mounts,
            )
            with runner.sandbox.run(job) as finished:
                output = finished.output
            if not (finished.limit or finished.resources.memory_kills):
                cache.write("grades", key, output)
        return _verdicts(checks.commands, output)


def _verdicts(names: Collection[str], output: bytes) -> dict[str, int]:
    codes = map(int, re.findall(rb"(?m)^\d+$", output))
    return {name: code for name, code in zip(names, codes, strict=False) if code < _NO_VERDICT}
