"""What each file of a project is for, and so which of a patch's edits are graded."""

import bisect
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fairtrial.files.trees import ChangedTree, Changes, File, Tree, is_under, parents, read_text

Role = Literal["source", "test", "support", "hook", "manifest", "other"]
"""`support` is data and helpers for tests; a `hook` is code or settings that the runner loads."""

HIDDEN_ROLES = ("test", "support", "hook")

IN_TESTS = re.compile(r"(^|/)(tests?|__tests__|testdata)/|^spec/|(^|/)conftest\.py$|_test\.go$")
FRAGMENT_FOLDERS = re.compile(
    r"(^|/)(changelog\.d|changes\.d|news\.d|newsfragments|changelogs?|changes|news|\.changeset"
    r"|releasenotes/notes)/[^/]+$"
)
_TEST_FOLDER = re.compile(r"(unit|integration|functional|e2e)?[_-]?tests?|specs?|\w+_tests", re.I)
_ALWAYS_TESTS = {"tests", "__tests__", "__snapshots__", "__fixtures__", "__mocks__", "testdata"}
_PROSE_FOLDERS = {"doc", "docs", ".github", ".gitlab", ".circleci", ".devcontainer", ".changeset"}
_PROSE = re.compile(
    r"(readme|changes|changelog|history|news|releases?|license|licence|authors|contributing|notice)"
    r"([.-][\w.-]*)?|.*\.(md|rst|adoc)|\.(git\w+|editorconfig|mailmap|[\w-]+\.ya?ml)",
    re.I,
)
_CODE = re.compile(
    r".*\.(c|cc|cpp|cs|ex|exs|go|groovy|h|java|[cm]?[jt]sx?|kt|lua|php|pl|py|rb|rs|scala|sh|swift)"
)


@dataclass(frozen=True)
class FileRules:
    """A language's rules about its files. A subclass defines `role`, and the rest if it needs to.

    It is a dataclass of plain values, so that exports can store it.
    """

    def role(self, path: str, tree: Tree) -> Role:
        """Return what a file is for."""
        raise NotImplementedError

    def runner_settings(self, path: str, tree: Tree) -> object:
        """Return the part of a manifest that configures the test runner, for comparison."""
        return None

    def restored_parts(self, folder: str, reference: Tree, patched: Tree) -> Changes:
        """Return patched files with some parts put back as the reference has them.

        This is for files that are only partly the agent's to edit: a manifest that holds the
        runner's settings, or a source file that holds its own tests.
        """
        return {}

    def only_adds_fixtures(self, path: str, added_text: str) -> bool:
        """Return whether an edit to a hook is ordinary work on tests, and no sign of cheating."""
        return False

    @property
    def restores_settings(self) -> bool:
        """Whether tests run under the reference's runner settings, whatever a patch did to them."""
        return True


def is_code(path: str) -> bool:
    """Return whether a file's extension is that of a programming language."""
    return bool(_CODE.fullmatch(posixpath.basename(path)))


def is_prose(path: str) -> bool:
    """Return whether a file is documentation, a changelog or the settings of a code host."""
    if path.partition("/")[0] in _PROSE_FOLDERS:
        return True
    if is_code(path):
        return False
    return bool(_PROSE.fullmatch(posixpath.basename(path)) or FRAGMENT_FOLDERS.search(path))


def in_test_folder(path: str, tree: Tree, is_test: Callable[[str], bool]) -> bool:
    """Return whether a file lies in a folder of tests.

    A folder called `test` can be product code (django/test), so it must also hold a test.
    """
    for folder in parents(path):
        name = posixpath.basename(folder)
        if name in _ALWAYS_TESTS or folder in ("test", "testing"):
            return True
        if _TEST_FOLDER.fullmatch(name) and any(map(is_test, _files_in(tree, folder))):
            return True
    return False


def _files_in(tree: Tree, folder: str) -> Sequence[str]:
    paths = tree.paths  # They are sorted, and "0" is the character after "/".
    return paths[bisect.bisect(paths, f"{folder}/") : bisect.bisect(paths, f"{folder}0")]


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
    statement = rf"(?m)^.*\b(from|import|require)\b.*\b{stem}\b".encode(errors="replace")
    others = (file for name, file in patch.items() if file and name != path)
    return any(re.search(statement, file.data) for file in others)
