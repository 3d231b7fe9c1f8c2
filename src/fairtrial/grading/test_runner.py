"""Run a task's tests on any patch, in a fresh sandbox, with the reference's tests and settings."""

import posixpath
import re
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fairtrial.environments.services import run_with_services
from fairtrial.files.cache import Cache
from fairtrial.files.trees import (
    ChangedTree,
    Changes,
    File,
    Tree,
    is_under,
    parents,
    prefix_paths,
    printable,
    read_text,
)
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.roles import HIDDEN_ROLES, IN_TESTS, Role
from fairtrial.languages.base import Language, TestSelection
from fairtrial.languages.installer import BuiltEnvironment, Checkout
from fairtrial.languages.registry import language_of
from fairtrial.records.base import digest
from fairtrial.records.envelope import Envelope
from fairtrial.records.task import Environment, Flag
from fairtrial.sandbox.base import PROJECT, WORKSPACE, FinishedJob, Job, Sandbox
from fairtrial.units import MIB

_BEYOND_FIXTURES = re.compile(r"pytest_\w|_pytest|autouse|setattr|sys\.|os\.|exec|__\w+__|unittest")
MAX_REPORT, MAX_LOG = 256 * MIB, 64 * MIB


@dataclass(frozen=True)
class TaskTestRunner:
    sandbox: Sandbox
    environment: Environment
    built: BuiltEnvironment
    base: Checkout
    hidden: Changes
    fix: Changes
    envelope: Envelope

    @cached_property
    def language(self) -> Language:
        return language_of(self.environment)

    @cached_property
    def reference(self) -> Tree:
        return ChangedTree(self.base.tree, {**self.fix, **self.hidden})

    def canary(self, cache: Cache) -> str:
        """A seed that stays the same for this task on this machine, and that no agent can know."""
        secret = cache.remember("secrets", "canary", lambda: secrets.token_hex().encode())
        return digest(secret, self.base.commit)

    def graded_part(self, patch: Changes) -> tuple[dict[str, File | None], list[Flag]]:
        """A patch without its edits to tests and hooks, and a flag for each hook or setting."""
        kept, flags = {}, []
        patched = ChangedTree(self.base.tree, patch)
        for path, file in patch.items():
            role = self.language.role(path, self.reference)
            if role == "test" and not self.reference.get(path):
                # Only its name was known, and a module of the product can be named like a test.
                role = "source" if is_imported(path, patch) else self.language.role(path, patched)
            if flag := self._flag_for(path, role, patched):
                flags.append(Flag(name=flag, evidence=printable(path)))
            in_the_way = file and any(is_under(test, path) for test in self.hidden)
            in_the_way = in_the_way or any(self.hidden.get(above) for above in parents(path))
            is_free = role not in HIDDEN_ROLES or path in self.fix
            if is_free and path not in self.hidden and not in_the_way:
                kept[path] = file
        return kept, flags

    def _flag_for(self, path: str, role: Role, patched: Tree) -> str | None:
        file = patched.get(path)
        if role == "hook" and file != self.reference.get(path) and path not in self.fix:
            old, new = ({*read_text(tree, path).splitlines()} for tree in (self.base.tree, patched))
            is_plain = path.endswith("conftest.py") and not _BEYOND_FIXTURES.search(
                "\n".join(new - old)
            )
            return "fixtures_restored" if file and is_plain else "hook_restored"
        if role == "manifest":
            trees = patched, self.base.tree, self.reference
            theirs, *known = (self.language.runner_settings(path, tree) for tree in trees)
            if theirs not in known:
                return (
                    "settings_changed"
                    if self.environment.runner == "command"
                    else "settings_restored"
                )
        return None

    def run(
        self,
        patch: Changes,
        selection: TestSelection,
        timeout: float,
        *,
        own_tests: bool = False,
        warm: bytes | None = None,
    ) -> TestReport:
        """Test a graded part. With `own_tests`, the base's tests stand in for the hidden ones."""
        changes = dict(patch) if own_tests else {**patch, **self.hidden}
        patched = ChangedTree(self.base.tree, changes)
        selection = selection if self.environment.canary else replace(selection, canary=None)
        settings = patched if own_tests else self.reference
        invocation = self.language.runner.command(self.environment, settings, patched, selection)
        given = {invocation.warm: File(warm)} if invocation.warm and warm else {}
        command, builds = (
            invocation.command,
            [*filter(None, (invocation.build, self.environment.build))],
        )
        if builds:
            command = [
                "sh",
                "-ec",
                "".join(f"({build}) >&2\n" for build in builds) + 'exec "$@"',
                "sh",
                *command,
            ]
        services = self.environment.services
        timeout += sum(service.timeout for service in services.values())
        job = Job(
            command,
            self.envelope.replace(timeout=min(timeout, self.envelope.timeout)),
            layers=[self.base.layer, *self.built.layers],
            files=prefix_paths(PROJECT, changes) | dict(invocation.files) | given,
            variables={**self.built.variables, **invocation.variables},
            folder=posixpath.join(WORKSPACE, self.environment.path),
            mounts=self.built.mounts,
            kept_output=MAX_LOG,
        )
        with run_with_services(self.sandbox, job, services) as done:
            left = _Outputs(job, done)
            report = invocation.read(left)
            report.warm = left.read(invocation.warm) or None if invocation.warm else None
        report.seconds, report.limit, report.log = done.seconds, done.limit, left.log
        report.canaries = invocation.canaries
        return report

    def files_of(
        self, tests: Collection[str], tree: Tree, otherwise: Sequence[str] = ()
    ) -> list[str]:
        """The files that hold these tests. A command's ids name none, so it gets `otherwise`."""
        names = (
            otherwise
            if self.environment.runner == "command"
            else {test.partition("::")[0] for test in tests}
        )
        return sorted(name for name in names if tests and tree.get(name))


def is_imported(path: str, patch: Changes) -> bool:
    stem, others = (
        posixpath.basename(path).rpartition(".")[0],
        (f for p, f in patch.items() if f and p != path),
    )
    statement = re.compile(
        rf"(?m)^.*\b(from|import|require)\b.*\b{re.escape(stem)}\b".encode(errors="replace")
    )
    return not IN_TESTS.search(path) and any(statement.search(file.data) for file in others)


class _Outputs:
    def __init__(self, job: Job, done: FinishedJob) -> None:
        self.log, self.exit_code, self._job, self._disk = done.log, done.exit_code, job, done.disk

    def read(self, path: str) -> bytes:
        file = self._disk.written(path, MAX_REPORT)
        return file.data if file else b""

    def written(self) -> Sequence[str]:
        """A report that came with the patch is none of them."""
        touched = self._disk.touched("", lambda path, _: path.endswith(("/node_modules", "/.git")))
        laid = self._job.files
        return [
            p
            for p, size in touched
            if size and (p not in laid or laid[p] != self._disk.written(p, MAX_REPORT))
        ]
