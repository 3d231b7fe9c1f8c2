"""Find the test files that can reach some changed files, nearest first.

A framework also loads code that no test imports, such as views and templates. So the tests that
lie beside a file, or are named after it, count as reaching it.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from fairtrial.files.trees import Tree, is_under, parents, read_text
from fairtrial.grading.core.ignored_work import is_source
from fairtrial.grading.core.roles import FileRules, guess_role, is_code, is_prose

# Far more than the nearest tests need. In a large project nearly everything imports everything.
MOST_FILES_FOLLOWED = 300
_WORD = re.compile(r"[\w-]+")
_PART_OF_NAME = re.compile(r"[A-Z]?[a-z]{3,}")
# These are imported by the name of their folder.
_STANDS_FOR_FOLDER = re.compile(r"(^|/)(__init__|index|mod)\.\w+$|\.go$")


class TestsInReach:
    """The `tests`, which are files of the project in `folder`, by what they can reach."""

    __test__ = False

    def __init__(self, rules: FileRules, tree: Tree, folder: str, tests: Collection[str]) -> None:
        self._rules = rules
        self._tree = tree
        self._folder = folder
        self._tests = set(tests)

    def nearest_first(self, changed: Collection[str]) -> list[str]:
        """Return the tests that reach some files: each file's nearest, then its next, and so on.

        Any test may depend on a file that none reaches, such as a manifest, so then all come last.
        """
        ranks: dict[str, int] = {}
        for path in changed:
            if is_prose(path):
                continue
            found = {test: rank for rank, test in enumerate(self._nearest_to(path))}
            for test, rank in (found or dict.fromkeys(self._tests, len(self._tests))).items():
                ranks[test] = min(rank, ranks.get(test, rank))
        return sorted(ranks, key=lambda test: (ranks[test], test))

    def _nearest_to(self, path: str) -> list[str]:
        distances = self._distances(path)
        name = _name_parts(path)
        likeness = self._likeness(path)

        def remoteness(test: str) -> tuple[int, int, float, str]:
            return distances[test], -len(name & _name_parts(test)), -likeness[test], test

        return sorted(distances, key=remoteness)

    def _likeness(self, path: str) -> defaultdict[str, float]:
        """Return for each test how many words it shares with a file. Rare words count for more.

        Tests often import a whole package, and are then all equally far from each of its files.
        """
        likeness = defaultdict[str, float](float)
        for word in sorted(set(_WORD.findall(self._texts.get(path, "")))):
            files = self._files_with[word]
            for test in self._tests.intersection(files):
                likeness[test] += 1 / len(files)
        return likeness

    def _distances(self, path: str) -> dict[str, int]:
        """Return how far each test that reaches a file is from it. One import is two steps."""
        distances = dict.fromkeys(self._namesakes(path), 1)
        seen = {path}
        files = [path]
        steps = 0
        while files:
            for file in files:
                for test, extra in self._tests_at(file):
                    distances[test] = min(steps + extra, distances.get(test, steps + extra))
            if len(seen - self._tests) > MOST_FILES_FOLLOWED:
                break
            files = sorted({user for file in files for user in self._users(file)} - seen)
            seen.update(files)
            steps += 2
        return distances

    def _tests_at(self, file: str) -> Iterator[tuple[str, int]]:
        """Yield the tests that a file is, is loaded for or lies beside, with their extra steps."""
        if file in self._tests:
            yield file, 0
            return
        own_folder = posixpath.dirname(file)
        if is_code(file) and guess_role(self._rules, file, self._tree) == "hook":
            yield from ((test, 2) for test in self._tests if is_under(test, own_folder))
        elif is_code(file):
            beside = [test for test in self._tests if posixpath.dirname(test) == own_folder]
            for folder in reversed(parents(file)):
                if not beside and not is_under(self._folder, folder):
                    beside = [test for test in self._tests if is_under(test, folder)]
            yield from ((test, 3) for test in beside)

    def _namesakes(self, path: str) -> list[str]:
        words = _name_parts(_import_name(path)) if is_code(path) else set()
        return [test for test in self._tests if words and words <= _name_parts(test)]

    def _users(self, path: str) -> list[str]:
        """Return the files that import a file of code, or that name any other file."""
        texts = self._texts
        suspects = self._files_with.get(_import_name(path), [])
        if not is_code(path):
            return [user for user in suspects if posixpath.basename(path) in texts[user]]
        return [
            user for user in suspects if self._rules.imports(user, texts[user], path, self._tree)
        ]

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {path: read_text(self._tree, path) for path in self._tree.paths if is_source(path)}

    @cached_property
    def _files_with(self) -> dict[str, list[str]]:
        """The files of code in which each word occurs."""
        files = defaultdict(list)
        for path, text in self._texts.items():
            for word in set(_WORD.findall(text)):
                files[word].append(path)
        return dict(files)


def _import_name(path: str) -> str:
    """Return the word by which other files refer to a file."""
    named = posixpath.dirname(path) if _STANDS_FOR_FOLDER.search(path) else path
    return posixpath.basename(named).partition(".")[0]


def _name_parts(path: str) -> set[str]:
    """Return the words in a path, in the singular, without its extension."""
    words = _PART_OF_NAME.findall(posixpath.splitext(path)[0])
    return {word.lower().removesuffix("s") for word in words}
