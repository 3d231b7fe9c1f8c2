"""What a file is for, as far as its path says so in any language."""

import bisect
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Literal

from fairtrial.files.trees import Tree, parents

Role = Literal["source", "test", "support", "hook", "manifest", "other"]
"""`support` is data and helpers for tests; a `hook` is code or settings that the runner loads."""

HIDDEN_ROLES = ("test", "support", "hook")


_TEST_FOLDER = re.compile(r"(unit|integration|functional|e2e)?[_-]?tests?|specs?|\w+_tests", re.I)
IN_TESTS = re.compile(r"(^|/)(tests?|__tests__|testdata)/|^spec/|(^|/)conftest\.py$|_test\.go$")
_ALWAYS_TESTS = {"tests", "__tests__", "__snapshots__", "__fixtures__", "__mocks__", "testdata"}
_PROSE_FOLDERS = {"doc", "docs", ".github", ".gitlab", ".circleci", ".devcontainer", ".changeset"}
_PROSE = re.compile(
    r"(readme|changes|changelog|history|news|releases?|license|licence|authors|contributing|notice)"
    r"([.-][\w.-]*)?|.*\.(md|rst|adoc)|\.(git\w+|editorconfig|mailmap|[\w-]+\.ya?ml)",
    re.I,
)
_CODE = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|java|rb|c|h)")
FRAGMENT_FOLDERS = re.compile(
    r"(^|/)(changelog\.d|changes\.d|news\.d|newsfragments|changelogs?|changes|news|\.changeset"
    r"|releasenotes/notes)/[^/]+$"
)


def is_prose(path: str) -> bool:
    name = posixpath.basename(path)
    if path.partition("/")[0] in _PROSE_FOLDERS:
        return True
    return not _CODE.fullmatch(name) and bool(
        _PROSE.fullmatch(name) or FRAGMENT_FOLDERS.search(path)
    )


def in_test_folder(path: str, tree: Tree, is_test: Callable[[str], bool]) -> bool:
    """A folder called `test` can be product code (django/test), so it must hold a test."""
    for folder in parents(path):
        name = posixpath.basename(folder)
        if name in _ALWAYS_TESTS:
            return True
        if (_TEST_FOLDER.fullmatch(name) or folder == "testing") and (
            folder == name in ("test", "testing") or any(map(is_test, _beneath(tree, folder)))
        ):
            return True
    return False


def _beneath(tree: Tree, folder: str) -> Sequence[str]:
    paths = tree.paths  # They are sorted, and "0" follows "/".
    return paths[bisect.bisect(paths, f"{folder}/") : bisect.bisect(paths, f"{folder}0")]
