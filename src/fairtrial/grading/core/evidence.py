"""Decide each file's role by evidence: what the product imports or reads, and what only tests read.

A name is only a first guess. A product can have a package called `spec`, and a golden file can lie
beside the source. The evidence is in the text of the other files, which is searched only when a
guess could be wrong.
"""

import functools
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, cast

from fairtrial.files.trees import (
    PLAIN,
    Changes,
    Tree,
    folder_and_parents,
    is_under,
    parents,
    read_text,
    text_of,
)
from fairtrial.grading.core import roles
from fairtrial.grading.core.ignored_work import is_source
from fairtrial.grading.core.roles import FileRules, Role

MAX_SEARCHED_FILE = 2**20
_DATA = re.compile(
    r".*\.(json[l5]?|ndjson|txt|text|ya?ml|toml|ini|[ct]sv|xml|html?|md|rst|log|diff|patch|in|out"
    r"|err|stdout|stderr|bin|dat|db|sqlite3?|pkl|npy|parquet|xlsx?|pdf|png|jpe?g|gif|svg|zip|gz)",
    re.I,
)
# Data that can name other files, as a template names a style sheet.
_NAMES_OTHER_FILES = re.compile(r".*\.(html?|ya?ml|toml|xml|in)|(.*/)?package\.json")
_TEST_HELPER = r"(^|[/.])_*test(ing)?[_-]?(utils?|helpers?|support|data|cases)_*[/.]"
# The names that snapshot libraries choose, so that no test need mention them.
_SNAPSHOT = re.compile(
    r"\.(golden|(snap|ambr)$|(approved|verified)\.)|(^|/)(\.snapshots|__\w*snapshots__|cassettes)/"
)
_NAMED_AS_TEST_DATA = re.compile(
    r"(^|[/._-])(goldens?|snap|ambr|approved|expected|want)([/._-]|$)"
    r"|(^|/)_*(fixtures?|snapshots?|cassettes|baselines?|test[_-]?(data|cases|files|assets))_*/"
    r"|[._](fixtures?|snapshot|baseline|mocks?)\."
    rf"|{_TEST_HELPER}|{_SNAPSHOT.pattern}",
    re.I,
)
_CODE_FOR_TESTS = re.compile(
    rf"\.(golden|expected|fixtures?|mocks?)\.|(^|/)(_*fixtures_*/|snap_test)|{_TEST_HELPER}", re.I
)
_FOLDER_OF_CASES = re.compile(r"(^|/)(cases|samples|inputs|outputs|corpus|scenarios)/")
# Frameworks load these folders by convention, so no code need name them.
_LOADED_BY_CONVENTION = re.compile(
    r"(^|/)(templates|views|static|public|assets|locales?|i18n|migrations|config|src/main)/"
)
# Code that helps to develop the product, and may well borrow from its tests.
_TOOLING = re.compile(
    r"(^|/)(\.[\w-]+|bench(marks?)?|examples?|docs?|e2e|cypress|node_modules)/"
    r"|^(scripts?|tools?|ci|hack)/|(^|/)(\.[^/]+|[^/]*\.(config|conf|stories|bench)\.\w+)$"
    r"|(^|/)(noxfile|manage|run[_-]?tests?|[Mm]akefile|[Jj]ustfile)(\.\w+)?$"
)
_HELPER = re.compile(r"help|util|support|fixture|factor|common|setup|mock|base|shared", re.I)
_TEST_AFFIX = re.compile(r"^test[_-]|([._-](test|spec)|Test|Spec)$")
_COMMENT_LINE = re.compile(r"(?m)^\s*(#(?!include)|//(?!go:embed)|/?\*).*")


ReadMany = Callable[[Sequence[str]], Changes]


class Mention(IntEnum):
    """How plainly one file refers to another."""

    NONE = 0
    PATTERN = 1  # By its folder or its extension, as code does that builds file names.
    NAME = 2


class Finding(NamedTuple):
    """A file's role, and the reason for doubting it if the evidence does not settle it."""

    role: Role
    doubt: str | None = None


class Roles:
    """The roles of the files in one tree. `read_many` is for a tree that is slow to read singly."""

    def __init__(self, rules: FileRules, tree: Tree, read_many: ReadMany | None = None) -> None:
        self.rules = rules
        self.tree = tree
        self._read_many = read_many
        self.finding = functools.cache(self._find)
        self.by_name = functools.cache(self._role_by_name)
        self._is_product_folder = functools.cache(self._examine_folder)
        self._importers = functools.cache(self._find_importers)
        self._paths_with = functools.cache(self._find_paths_with)
        self._data_folders = functools.cache(self._find_data_folders)

    def of(self, path: str) -> Role:
        """Return what a file is for."""
        return self.finding(path).role

    def _role_by_name(self, path: str) -> Role:
        """Return the language's guess, given which folders have proved to be the product's."""
        folders = roles.test_folders_above(self.rules, path, self.tree)
        in_tests = any(not self._is_product_folder(folder) for folder in folders)
        return self.rules.role(path, self.tree, in_tests)

    def _find(self, path: str) -> Finding:
        role = self.by_name(path)
        if role in ("hook", "manifest") or self.rules.is_settled(path) or not self.tree.get(path):
            return Finding(role)
        file = self.tree.get(path)
        is_plain = file is not None and file.mode == PLAIN
        if role in ("source", "other") and _may_be_test_data(path):
            return self._weigh_readers(path, role) if is_plain else Finding(role)
        if role == "source" and is_plain and _is_of_unknown_kind(path):
            return self._weigh_unknown_kind(path)
        if role == "other" and self._is_program(path):
            return Finding("source")
        could_be_imported = role in ("support", "test") or not _DATA.fullmatch(path)
        if role != "source" and could_be_imported and self.is_imported_by_product(path):
            return Finding("source")
        return Finding(role)

    def _is_program(self, path: str) -> bool:
        """Return whether a file taken for prose is a script, or code that tests import."""
        if roles.is_code(path):
            return any(self.by_name(other) == "test" for other in self._importers(path))
        return read_text(self.tree, path).startswith("#!/")

    def is_imported_by_product(self, path: str) -> bool:
        """Return whether the product imports a file, directly or through files taken for tests."""
        seen = {path}
        pending = [path]
        while pending:
            imported = pending.pop()
            if roles.IN_TESTS.search(imported) and self.rules.holds_tests(imported, self.tree):
                continue  # Both its place and its content say that it is a test.
            importers = self._importers(imported)
            if any(self._is_product(other, self.by_name(other)) for other in importers):
                return True
            pending += [other for other in importers if other not in seen]
            seen.update(importers)
        return False

    def _examine_folder(self, folder: str) -> bool:
        """Return whether a folder with a name such as `spec` is the product's, tests and all."""
        if not roles.AMBIGUOUS_FOLDER.fullmatch(posixpath.basename(folder)):
            return False
        code = list(filter(roles.is_code, roles.files_in(self.tree, folder)))
        tests = {path for path in code if self.rules.role(path, self.tree, False) == "test"}
        modules = [path for path in code if path not in tests]
        # Only source has tests that are named after it.
        tested = {_TEST_AFFIX.sub("", _without_extension(path)) for path in tests}
        names = {_without_extension(path) for path in modules}
        if any(not _HELPER.search(name) for name in names & tested):
            return True
        importers = (other for path in modules for other in self._importers(path))
        return any(
            self._is_product(other, roles.guess_role(self.rules, other, self.tree))
            for other in importers
            if not is_under(other, folder)
        )

    def _is_product(self, path: str, role: Role) -> bool:
        is_test_data = _NAMED_AS_TEST_DATA.search(path) and _may_be_test_data(path)
        return role == "source" and not (is_test_data or _TOOLING.search(path))

    def _find_importers(self, path: str) -> list[str]:
        # A package is imported by the name of its folder.
        folder = posixpath.basename(posixpath.dirname(path))
        words = (_stem(path), folder)
        return [
            other
            for other, text in self._texts_with(words)
            if other != path and self.rules.imports(other, text, path, self.tree)
        ]

    def data_read_by(self, tests: Sequence[str]) -> list[str]:
        """Return the data files that some test files refer to, whoever else reads them."""
        texts = {test: read_text(self.tree, test) for test in tests}
        words = {word for text in texts.values() for word in re.findall(r"[\w-]+", text)}
        folders = {posixpath.dirname(test) for test in tests}
        paths = []
        for path in self.tree.paths:
            if not (_may_be_test_data(path) or _is_of_unknown_kind(path)):
                continue
            names = (_stem(path), *self._data_folders(path))
            is_likely = posixpath.dirname(path) in folders or not words.isdisjoint(names)
            is_read = is_likely and any(self.mention(t, text, path) for t, text in texts.items())
            if is_read or any(_is_named_after(path, test) for test in tests):
                paths.append(path)
        return paths

    def _weigh_readers(self, path: str, role: Role) -> Finding:
        """Return the role of a data file, by how plainly the tests and the product refer to it."""
        by_tests, test = self._best_mention(path, by_tests=True)
        by_product, reader = self._best_mention(path, by_tests=False)
        doubt = f"{test} reads it, and {reader or 'a framework'} may too"
        if _NAMED_AS_TEST_DATA.search(path):
            if by_product == Mention.NAME or by_product > by_tests:
                return Finding("source", doubt if by_tests and not roles.is_code(path) else None)
            if by_tests or (_SNAPSHOT.search(path) and not by_product):
                return Finding("support")
            if role == "source" and not roles.is_code(path):
                return Finding("source", "it is named like test data, and no file refers to it")
        if _LOADED_BY_CONVENTION.search(path) and by_tests and not by_product:
            return Finding("source", doubt)
        if by_product:
            return Finding("source", doubt if by_tests > by_product else None)
        if not by_tests:
            return Finding(role)
        if is_under(path, posixpath.dirname(test)):
            return Finding("support")
        return Finding("support", f"only {test} seems to read it, but it lies outside the tests")

    def _weigh_unknown_kind(self, path: str) -> Finding:
        """Return the role of a file such as `limit.sql`, which may be source as well as data."""
        by_tests, test = self._best_mention(path, by_tests=True)
        if not by_tests or _LOADED_BY_CONVENTION.search(path):
            return Finding("source")
        is_imported = self.rules.imports(test, read_text(self.tree, test), path, self.tree)
        if is_imported or self._best_mention(path, by_tests=False)[0]:
            return Finding("source")
        if _is_named_after(path, test) or _FOLDER_OF_CASES.search(path):
            return Finding("support")
        return Finding("source", f"only {test} seems to read it")

    def _best_mention(self, path: str, *, by_tests: bool) -> tuple[Mention, str]:
        """Return the plainest mention of a file by the tests, or else by the product, and where."""
        if by_tests and (test := self._namesake_test(path)):
            return Mention.NAME, test
        best = Mention.NONE, ""
        words = (_stem(path), posixpath.splitext(path)[1], *self._data_folders(path))
        for other, text in self._texts_with(words):
            inline = self.rules.inline_tests(other)
            has_both = inline and inline.tests(text) and self.by_name(other) == "source"
            if inline and has_both:
                text = inline.tests(text) if by_tests else inline.code(text)
            mention = self.mention(other, text, path) if other != path else Mention.NONE
            if mention <= best[0]:
                continue
            role = "test" if has_both and by_tests else self.by_name(other)
            if by_tests:
                counts = role in ("test", "support", "hook") and roles.is_code(other)
                counts = counts or role == "test"
            elif role == "manifest":
                # A manifest names what is shipped, but also its README and what tools ignore.
                counts = not (roles.is_prose(path) or _NAMED_AS_TEST_DATA.search(path))
            else:
                counts = self._is_product(other, role)
            if counts:
                best = mention, other
            if best[0] == Mention.NAME:
                break
        return best

    def _namesake_test(self, path: str) -> str | None:
        """Return the test that a file is named after. Plug-ins find such data with no mention."""
        folders = folder_and_parents(posixpath.dirname(path))
        named = (other for folder in folders for other in self._named_as_tests.get(folder, ()))
        tests = (t for t in named if _is_named_after(path, t) and self.by_name(t) == "test")
        return next(tests, None)

    @functools.cached_property
    def _named_as_tests(self) -> dict[str, list[str]]:
        """The code files with a name such as `test_cart` or `cart.spec`, by folder."""
        by_folder: dict[str, list[str]] = {}
        for path in self.tree.paths:
            if roles.is_code(path) and _TEST_AFFIX.search(_without_extension(path)):
                by_folder.setdefault(posixpath.dirname(path), []).append(path)
        return by_folder

    def mention(self, reader: str, text: str, path: str) -> Mention:
        """Return how plainly the file `reader`, which holds `text`, refers to the file `path`."""
        if self.rules.imports(reader, text, path, self.tree):
            return Mention.NAME
        if roles.is_code(path) and not _may_be_test_data(path):
            return Mention.NONE
        text = _without_comments(text)
        name = posixpath.basename(path)
        if _holds(text, r"(?<![\w.-])", name, r"(?![\w-])"):
            return Mention.NAME
        in_path = r"(?:(?<=[\"'`/])|(?<=go:embed ))"
        is_match = any(
            _holds(text, in_path, each, r"([\"'`/]|$)") for each in self._data_folders(path)
        )
        if not is_match and posixpath.dirname(reader) == posixpath.dirname(path):
            extensions = {posixpath.splitext(name)[1], name.removeprefix(_stem(name))} - {""}
            in_pattern = r"(?:(?<=[\"'`*}\\])|(?<=%[sv]))"
            is_match = any(_holds(text, in_pattern, ending, r"\b") for ending in extensions)
        return Mention.PATTERN if is_match else Mention.NONE

    def _find_data_folders(self, path: str) -> list[str]:
        """Return the names of the folders above a file that hold only data."""
        return [
            posixpath.basename(folder)
            for folder in parents(path)
            if folder not in self._code_folders or _NAMED_AS_TEST_DATA.search(f"{folder}/")
        ]

    @functools.cached_property
    def _code_folders(self) -> set[str]:
        # An empty file, such as Python's `__init__.py`, only marks a folder of data as a package.
        code = (path for path, text in self._texts.items() if roles.is_code(path) and text.strip())
        return {folder for path in code for folder in parents(path)}

    @property
    def _texts(self) -> dict[str, str]:
        return _searchable_texts(cast(Any, self.tree), self._read_many)

    def _texts_with(self, words: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        paths = set().union(*map(self._paths_with, filter(None, words)))
        return ((path, text) for path, text in self._texts.items() if path in paths)

    def _find_paths_with(self, word: str) -> set[str]:
        return {path for path, text in self._texts.items() if word in text}


def _holds(text: str, before: str, word: str, after: str) -> bool:
    """Return whether a word occurs between two regular expressions, of which the first looks back.

    Searching for the word alone is many times quicker, and a bundled script can be very long.
    """
    position = text.find(word)
    pattern = re.compile(before + re.escape(word) + after, re.M) if position >= 0 else None
    while pattern and position >= 0:
        if pattern.match(text, position):
            return True
        position = text.find(word, position + 1)
    return False


# Few are kept, since a run holds the roles of hundreds of trees and asks little of each.
@functools.lru_cache(maxsize=4)
def _searchable_texts(tree: Tree, read_many: ReadMany | None) -> dict[str, str]:
    """Return the text of every file that could import or name another."""
    paths = [p for p in tree.paths if not _DATA.fullmatch(p) or _NAMES_OTHER_FILES.fullmatch(p)]
    files = read_many(paths).items() if read_many else ((p, tree.get(p)) for p in paths)
    return {
        path: text_of(file.data)
        for path, file in files
        if file and len(file.data) <= MAX_SEARCHED_FILE and b"\0" not in file.data
    }


@functools.lru_cache(maxsize=4096)
def _without_comments(text: str) -> str:
    return _COMMENT_LINE.sub("", text)


def _may_be_test_data(path: str) -> bool:
    if roles.is_code(path):
        # `snapshots/store.py` may be product code; `cart.expected.js` is not.
        return bool(_CODE_FOR_TESTS.search(path))
    if _NAMED_AS_TEST_DATA.search(path):
        return True
    # A test that reads the README or the manual checks something that is to be delivered.
    is_manual = roles.is_prose(path) and ("/" not in path or path.startswith(("doc", ".")))
    return bool(_DATA.fullmatch(path)) and not is_manual


def _is_of_unknown_kind(path: str) -> bool:
    """Return whether a file has an extension that is known neither as code nor as data."""
    is_known = is_source(path) or _DATA.fullmatch(path) or roles.is_prose(path)
    return bool(posixpath.splitext(path)[1]) and not is_known


def _is_named_after(path: str, test: str) -> bool:
    """Return whether data has the name of a test beside or above it, as `test_cart/a.csv` has."""
    folder = posixpath.dirname(test)
    name = _without_extension(test)
    if name not in path or not (_TEST_AFFIX.search(name) and is_under(path, folder)):
        return False
    has_name = re.search(rf"(^|/|snap_){re.escape(name)}[/.-]", path.removeprefix(folder))
    return bool(has_name) and (not roles.is_code(path) or _may_be_test_data(path))


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _without_extension(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
