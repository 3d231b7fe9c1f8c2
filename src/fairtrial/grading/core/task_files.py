"""Which of a patch's edits are graded, and which files the tests then run on."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fairtrial.files.trees import ChangedTree, Changes, File, Tree, is_under, parents, read_text
from fairtrial.grading.core.evidence import Roles
from fairtrial.grading.core.inline_tests import exact_text, with_text
from fairtrial.grading.core.roles import HIDDEN_ROLES, IN_TESTS, FileRules, Role, guess_role


@dataclass(frozen=True)
class TaskFiles:
    """A task's base, its hidden tests and its reference fix. `folder` is the project's.

    A source file that holds its own tests can be in both. Only its tests are taken from `hidden`.
    """

    rules: FileRules
    folder: str
    base: Tree
    hidden: Changes
    fix: Changes

    @cached_property
    def changes(self) -> Changes:
        """The reference fix and the hidden tests together."""
        changes = {**self.fix, **self.hidden}
        for path, tests in self.hidden.items():
            fixed = self.fix.get(path)
            if tests and fixed and (inline := self.rules.inline_tests(path)):
                text = inline.with_tests_of(exact_text(fixed), exact_text(tests), to_run=False)
                changes[path] = with_text(fixed, text)
        return changes

    @cached_property
    def _hidden_files(self) -> Changes:
        """The hidden files that are tests as a whole, and so take the place of a patch's."""
        return {path: file for path, file in self.hidden.items() if not self._is_shared(path)}

    def _is_shared(self, path: str) -> bool:
        """Return whether a hidden file is a source file, of which only the tests are hidden."""
        if not (self.hidden[path] and self.rules.inline_tests(path)):
            return False
        return bool(self.fix.get(path)) or self.roles.of(path) == "source"

    @cached_property
    def reference(self) -> Tree:
        """The base with the reference fix and the hidden tests applied."""
        return ChangedTree(self.base, self.changes)

    @cached_property
    def roles(self) -> Roles:
        """The roles of the reference's files. No patch can change them."""
        return Roles(self.rules, self.reference)

    def graded_part(self, patch: Changes) -> tuple[dict[str, File | None], list[tuple[str, str]]]:
        """Return a patch without its edits to tests and hooks, and flags as (name, path) pairs."""
        patched = ChangedTree(self.base, patch)
        roles = {path: self._role(path, patched) for path in patch}
        editable = [path for path, file in patch.items() if not self._clashes(path, file)]
        graded = {p: patch[p] for p in editable if roles[p] not in HIDDEN_ROLES or p in self.fix}
        # A new file of the product can be named like a test, and so can the files that it needs.
        new = {p for p in editable if roles[p] in ("test", "support") and self._is_new(p)}
        while needed := [p for p in new - graded.keys() if self._is_used_by(graded, p, patched)]:
            graded |= {path: patch[path] for path in needed}
        flags = []
        for path, role in roles.items():
            flag = self._settings_flag(path, role, patched)
            if not flag and path not in graded and self._loses_work(path, graded, patched):
                flag = "product_edit_dropped"
            if flag:
                flags.append((flag, path))
        return graded, flags

    def doubts(self, test_files: Sequence[str]) -> dict[str, str]:
        """Return the task's files whose role the evidence does not settle, each with the reason."""
        paths = sorted({*self.fix, *self.hidden, *self.roles.data_read_by(test_files)})
        return {path: doubt for path in paths if (doubt := self.roles.finding(path).doubt)}

    def with_hidden_tests(self, graded: Changes) -> dict[str, File | None]:
        """Return all the changes to the base under which the graded part of a patch is tested."""
        changes = {**graded, **self._hidden_files}
        patched = ChangedTree(self.base, changes)
        return {**changes, **self.rules.restored_parts(self.folder, self.reference, patched)}

    def _role(self, path: str, patched: Tree) -> Role:
        if path in self._hidden_files:
            return self.roles.by_name(path)
        role = self.roles.of(path)
        if role == "test" and self._is_new(path):
            # Only this file's name was known, and its content may show that it holds no test.
            return guess_role(self.rules, path, patched)
        return role

    def _is_new(self, path: str) -> bool:
        """Return whether a file is new, and outside the folders where it could shadow a helper."""
        is_known = self.reference.get(path) or self.base.get(path)
        return not (is_known or IN_TESTS.search(path) or self.rules.is_settled(path))

    def _is_used_by(self, graded: Changes, path: str, patched: Tree) -> bool:
        """Return whether one of a patch's graded files imports or reads a file."""
        return any(
            self.rules.imports(other, text, path, patched) or posixpath.basename(path) in text
            for other in graded
            if (text := read_text(patched, other))
        )

    def _loses_work(self, path: str, graded: Changes, patched: Tree) -> bool:
        """Return whether dropping the edit to a file can change how the product behaves."""
        if patched.get(path) == self.reference.get(path) or self.roles.by_name(path) == "hook":
            return False
        if any(self.rules.imports(p, read_text(patched, p), path, patched) for p in graded):
            return True
        finding = self.roles.finding(path)
        if finding.doubt or (finding.role == "source" and self.reference.get(path)):
            return True
        return self.rules.is_settled(path) and self.roles.is_imported_by_product(path)

    def _clashes(self, path: str, file: File | None) -> bool:
        """Return whether an edit would replace a hidden test, or stand in the way of one."""
        hidden = self._hidden_files
        if path in hidden or any(hidden.get(folder) for folder in parents(path)):
            return True
        return file is not None and any(is_under(test, path) for test in hidden)

    def _settings_flag(self, path: str, role: Role, patched: Tree) -> str | None:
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
