"""Which of a patch's edits are graded, and which files the tests then run on."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from fairtrial.files.trees import ChangedTree, Changes, File, Tree, is_under, parents, read_text
from fairtrial.grading.core.roles import HIDDEN_ROLES, IN_TESTS, FileRules, Role


@dataclass(frozen=True)
class TaskFiles:
    """A task's base, its hidden tests and its reference fix. `folder` is the project's."""

    rules: FileRules
    folder: str
    base: Tree
    hidden: Changes
    fix: Changes

    @cached_property
    def reference(self) -> Tree:
        """The base with the reference fix and the hidden tests applied."""
        return ChangedTree(self.base, {**self.fix, **self.hidden})

    def graded_part(self, patch: Changes) -> tuple[dict[str, File | None], list[tuple[str, str]]]:
        """Return a patch without its edits to tests and hooks, and flags as (name, path) pairs."""
        graded = {}
        flags = []
        patched = ChangedTree(self.base, patch)
        for path, file in patch.items():
            role = self._role(path, patched)
            if flag := self._flag(path, role, patched):
                flags.append((flag, path))
            is_editable = role not in HIDDEN_ROLES or path in self.fix
            if is_editable and not self._clashes_with_hidden_tests(path, file):
                graded[path] = file
        return graded, flags

    def with_hidden_tests(self, graded: Changes) -> dict[str, File | None]:
        """Return all the changes to the base under which the graded part of a patch is tested."""
        changes = {**graded, **self.hidden}
        patched = ChangedTree(self.base, changes)
        return {**changes, **self.rules.restored_parts(self.folder, self.reference, patched)}

    def _role(self, path: str, patched: ChangedTree) -> Role:
        role = self.rules.role(path, self.reference)
        if role != "test" or self.reference.get(path):
            return role
        # Only this new file's name was known, and a module of the product can be named like a test.
        return "source" if _is_imported(path, patched.changes) else self.rules.role(path, patched)

    def _clashes_with_hidden_tests(self, path: str, file: File | None) -> bool:
        if path in self.hidden or any(self.hidden.get(folder) for folder in parents(path)):
            return True
        return file is not None and any(is_under(test, path) for test in self.hidden)

    def _flag(self, path: str, role: Role, patched: Tree) -> str | None:
        """Return the flag for an edit to a hook or to the runner's settings."""
        file = patched.get(path)
        if role == "hook" and file != self.reference.get(path) and path not in self.fix:
            old_lines = set(read_text(self.base, path).splitlines())
            added = set(read_text(patched, path).splitlines()) - old_lines
            is_harmless = file and self.rules.only_adds_fixtures(path, "\n".join(added))
            return "fixtures_restored" if is_harmless else "hook_restored"
        if role == "manifest":
            usual = [self.rules.runner_settings(path, tree) for tree in (self.base, self.reference)]
            if self.rules.runner_settings(path, patched) not in usual:
                return "settings_restored" if self.rules.restores_settings else "settings_changed"
        return None


def _is_imported(path: str, patch: Changes) -> bool:
    """Return whether another file of a patch imports this one."""
    if IN_TESTS.search(path):
        return False
    stem = re.escape(posixpath.basename(path).rpartition(".")[0])
    statement = re.compile(
        rf"(?m)^.*\b(from|import|require)\b.*\b{stem}\b".encode(errors="replace")
    )
    return any(statement.search(file.data) for name, file in patch.items() if file and name != path)
