"""The roles that a project's files can have, and a first guess at each from its name."""

import bisect
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fairtrial.files.trees import Changes, Tree, parents, read_text
from fairtrial.grading.core.inline_tests import InlineTests

Role = Literal["source", "test", "support", "hook", "manifest", "other"]
"""`support` is data and helpers for tests; a `hook` is code or settings that the runner loads."""

HIDDEN_ROLES = ("test", "support", "hook")

IN_TESTS = re.compile(r"(^|/)(tests?|__tests__|testdata)/|^spec/|(^|/)conftest\.py$|_test\.go$")
FRAGMENT_FOLDERS = re.compile(
    r"(^|/)(changelog\.d|changes\.d|news\.d|newsfragments|changelogs?|changes|news|\.changeset"
    r"|releasenotes/notes)/[^/]+$"
)
# Folders that are for tests whatever they hold, and those that are if they hold a test.
_ALWAYS_TESTS = {"tests", "__tests__", "__snapshots__", "__fixtures__", "__mocks__", "testdata"}
_TEST_FOLDER = re.compile(r"(.+\.)?(unit|integration|functional|e2e)?[_-]?tests?", re.I)
# A product has folders called like this too.
AMBIGUOUS_FOLDER = re.compile(r"specs?|(?!(unit|integration|functional|e2e)_)\w+_tests", re.I)
_PROSE_FOLDERS = {"doc", "docs", ".github", ".gitlab", ".circleci", ".devcontainer", ".changeset"}
_PROSE = re.compile(
    r".*\.(md|markdown|rst|adoc)|\.(git\w+|editorconfig|mailmap|[\w-]+\.ya?ml)"
    r"|(readme|changes|changelog|history|news|releases?|licen[sc]e|authors|contributing|notice)"
    r"(-[\w-]+)?(\.\d\w*)*(\.(txt|text|org|rdoc|pod|mit|bsd|apache\d?))?",
    re.I,
)
# A changelog's fragment is text, or is named for its kind of change as towncrier names it.
_FRAGMENT = re.compile(
    r"[^.]+|.*\.(txt|ya?ml|feature|bugfix|fix|fixed|added|changed|removed|removal|docs?|misc"
    r"|breaking|deprecat\w+|improvement|trivial|security)(\.\d+)?|\d+\.[a-z]{5,}(?<!svelte)"
)
_CODE_EXTENSION = (
    r"\.(c|cc|cpp|cs|ex|exs|go|groovy|h|java|[cm]?[jt]sx?|kt|lua|php|pl|py|rb|rs|scala|sh|swift)\b"
)
_CODE = re.compile(rf".*{_CODE_EXTENSION}")
_IMPORT_LINE = r"(?m)^[^\w\n]*(import|from|use|using|require\w*|include\w*|source|load|\. ).*"


@dataclass(frozen=True)
class FileRules:
    """A language's rules about its files. A subclass defines `role`, and the rest if it needs to.

    It is a dataclass of plain values, so that exports can store it.
    """

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        """Return what a file seems to be for. Evidence from other files may overrule this."""
        raise NotImplementedError

    def holds_tests(self, path: str, tree: Tree) -> bool:
        """Return whether a file shows that the folder around it is one of tests."""
        return self.role(path, tree, False) == "test"

    def inline_tests(self, path: str) -> InlineTests | None:
        """Return what finds the tests inside a source file of this name, if it can hold any.

        A language that has this puts those tests back in `restored_parts`.
        """
        return None

    def imports(self, importer: str, text: str, path: str, tree: Tree) -> bool:
        """Return whether the file `importer`, which holds `text`, imports the file `path`."""
        folder, name = posixpath.split(path)
        stem = name.partition(".")[0]
        if stem not in text:
            return False
        # An import may leave out the extension, but one that gives another means another file.
        module = rf"({re.escape(name)}|{re.escape(stem)}(?!{_CODE_EXTENSION}))"
        if folder and folder != posixpath.dirname(importer):
            module = rf"{re.escape(posixpath.basename(folder))}[^\w\n]+(\w+, )*{module}"
        return bool(re.search(rf"{_IMPORT_LINE}\b{module}\b", text))

    def is_settled(self, path: str) -> bool:
        """Return whether a file's role is the user's choice, which no evidence overrules."""
        return False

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


def guess_role(rules: FileRules, path: str, tree: Tree) -> Role:
    """Return a file's role by its name and place alone. This is quick, and can be wrong."""
    return rules.role(path, tree, any(test_folders_above(rules, path, tree)))


def has_inline_tests(rules: FileRules, path: str, tree: Tree) -> bool:
    """Return whether a file of a kind that can hold both code and tests holds some tests."""
    inline = rules.inline_tests(path)
    return bool(inline and inline.tests(read_text(tree, path)))


def test_folders_above(rules: FileRules, path: str, tree: Tree) -> Iterator[str]:
    """Yield the folders above a file that seem to be folders of tests.

    A folder called `test` can be product code (django/test), so it must also hold a test.
    """
    for folder in parents(path):
        name = posixpath.basename(folder)
        if name in _ALWAYS_TESTS or folder in ("test", "testing"):
            yield folder
        elif _TEST_FOLDER.fullmatch(name):
            if any(rules.holds_tests(inner, tree) for inner in files_in(tree, folder)):
                yield folder
        elif AMBIGUOUS_FOLDER.fullmatch(name):
            # A folder that keeps its tests in a test folder of its own is what they test.
            own = (p for p in files_in(tree, folder) if not _in_inner_test_folder(p, folder))
            if any(rules.holds_tests(inner, tree) for inner in own):
                yield folder


def _in_inner_test_folder(path: str, folder: str) -> bool:
    return any(name in ("test", "tests", "__tests__") for name in path[len(folder) :].split("/"))


def files_in(tree: Tree, folder: str) -> Sequence[str]:
    """Return the paths of the files beneath a folder."""
    paths = tree.paths  # They are sorted, and "0" is the character after "/".
    return paths[bisect.bisect(paths, f"{folder}/") : bisect.bisect(paths, f"{folder}0")]


def is_code(path: str) -> bool:
    """Return whether a file's extension is that of a common programming language."""
    return bool(_CODE.fullmatch(posixpath.basename(path)))


def is_prose(path: str) -> bool:
    """Return whether a file is documentation, a changelog or the settings of a code host.

    The extension must be one of text, so that no language's source is taken for prose.
    """
    name = posixpath.basename(path)
    if path.partition("/")[0] in _PROSE_FOLDERS or _PROSE.fullmatch(name):
        return True
    return bool(FRAGMENT_FOLDERS.search(path) and _FRAGMENT.fullmatch(name))
