"""Run a task's tests on any patch, in a fresh sandbox, with the reference's tests and settings."""

from __future__ import annotations

import posixpath
import secrets
from dataclasses import dataclass
from functools import cached_property

from fairtrial.records.base import digest, printable
from fairtrial.records.envelope import Envelope
from fairtrial.records.files import ChangedTree, Changes, File, Tree, beneath, is_under, parents
from fairtrial.records.grade import TestReport
from fairtrial.records.task import Environment, Flag
from fairtrial.records.units import MIB
from fairtrial.sandbox.base import PROJECT, WORKSPACE, Job, Sandbox
from fairtrial.sandbox.cache import Cache
from fairtrial.toolchains.base import HIDDEN_ROLES, Built, Checkout, Selection, Toolchain
from fairtrial.toolchains.registry import toolchain_named

MAX_REPORT = 256 * MIB


@dataclass(frozen=True)
class Bench:
    sandbox: Sandbox
    environment: Environment
    built: Built
    base: Checkout
    hidden: Changes
    fix: Changes
    envelope: Envelope

    @property
    def toolchain(self) -> Toolchain:
        return toolchain_named(self.environment.toolchain)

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
            role = self.toolchain.role(path, self.reference)
            if role == "test" and not self.reference.get(path):
                role = self.toolchain.role(path, patched)  # Only its name was known.
            if role == "hook" and file != self.reference.get(path) and path not in self.fix:
                flags.append(Flag(name="hook_restored", evidence=printable(path)))
            if role == "manifest" and self.toolchain.runner_settings(path, patched) not in (
                self.toolchain.runner_settings(path, tree)
                for tree in (self.base.tree, self.reference)
            ):
                flags.append(Flag(name="settings_restored", evidence=printable(path)))
            in_the_way = file and any(is_under(test, path) for test in self.hidden)
            in_the_way = in_the_way or any(self.hidden.get(above) for above in parents(path))
            is_free = role not in HIDDEN_ROLES or path in self.fix
            if is_free and path not in self.hidden and not in_the_way:
                kept[path] = file
        return kept, flags

    def run(
        self,
        patch: Changes,
        selection: Selection,
        timeout: float,
        *,
        own_tests: bool = False,
        warm: bytes | None = None,
    ) -> TestReport:
        """Test a graded part. With `own_tests`, the base's tests stand in for the hidden ones."""
        changes = dict(patch) if own_tests else {**patch, **self.hidden}
        patched = ChangedTree(self.base.tree, changes)
        settings = patched if own_tests else self.reference
        invocation = self.toolchain.tests(self.environment, settings, patched, selection)
        given = {invocation.warm: File(warm)} if invocation.warm and warm else {}
        job = Job(
            invocation.command,
            self.envelope.replace(timeout=min(timeout, self.envelope.timeout)),
            layers=[self.base.layer, *self.built.layers],
            files=beneath(PROJECT, changes) | dict(invocation.files) | given,
            variables={**self.built.variables, **invocation.variables},
            folder=posixpath.join(WORKSPACE, self.environment.path),
            mounts=self.built.mounts,
        )
        with self.sandbox.run(job) as done:

            def read(path: str) -> bytes | None:
                file = done.disk.written(path, MAX_REPORT)
                return file.data if file else None

            report = invocation.read(read)
            report.warm = read(invocation.warm) if invocation.warm else None
        report.seconds, report.limit, report.log = done.seconds, done.limit, done.log
        report.canaries = invocation.canaries
        return report
