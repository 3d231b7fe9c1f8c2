"""Tell which language a project is in, and which projects a repository holds."""

import bisect
import posixpath
import re
from collections import Counter
from typing import NamedTuple

from fairtrial.files.trees import Tree, folder_and_parents, in_folder, is_under
from fairtrial.grading.core.roles import IN_TESTS, has_inline_tests, is_code
from fairtrial.languages.base import Language
from fairtrial.languages.generic.language import GENERIC
from fairtrial.languages.registry import languages

# Fewer tests than this make no project of a language that is a small part of the code.
MIN_TESTS = 3
MIN_SHARE_OF_CODE = 0.1
_SOURCE_FILES_PER_TEST = 5
_UNDECLARED_WEIGHT = 0.2
_NOT_THE_PRODUCT = re.compile(
    r"(^|/)(examples?|samples?|demos?|docs?|benchmarks?|vendor|third[_-]party|node_modules|_*fixtures_*"
    r"|testdata|templates?|\.[\w-]+|[^/]*\{\{[^/]*)/"
)


class ProjectPlace(NamedTuple):
    """A project: the name of its language, and its folder."""

    language: str
    folder: str


def detect_language(tree: Tree, folder: str) -> str | None:
    """Return the language for which a folder has the most evidence: tests, source and manifests."""
    paths = [path for path in tree.paths if is_under(path, folder)]
    code_files = sum(map(is_code, paths))
    weights = {}
    for language in _languages():
        tests = test_files(language, tree, folder)
        sources = sum(path.endswith(tuple(language.extensions)) for path in paths)
        if not tests or (len(tests) < MIN_TESTS and sources < MIN_SHARE_OF_CODE * code_files):
            continue
        is_declared = any(_project_folders(language, tree, test) for test in tests)
        weight = len(tests) + sources / _SOURCE_FILES_PER_TEST
        weights[language.name] = weight if is_declared else weight * _UNDECLARED_WEIGHT
    return max(weights, key=weights.__getitem__, default=None)


def find_projects(tree: Tree) -> list[ProjectPlace]:
    """Return a repository's projects that have tests of their own, the main one first."""
    main_language = detect_language(tree, "")
    counts = Counter[ProjectPlace]()
    for language in _languages():
        for test in test_files(language, tree, ""):
            folders = _project_folders(language, tree, test)
            if (folders or language.name == main_language) and not _NOT_THE_PRODUCT.search(test):
                owners = [folder for folder in folders if language.runs_own_tests(tree, folder)]
                folder = owners[0] if owners else next(reversed(folders), "")
                counts[ProjectPlace(language.name, folder)] += 1
    if main_language is None:
        return []
    places = sorted(counts, key=lambda place: (place.language != main_language, -counts[place]))
    if not places or places[0].language != main_language:
        return [ProjectPlace(main_language, "")]
    main, *others = places
    # A stray test in another language, beside the main project's files, is no project.
    return [main, *(p for p in others if p.folder != main.folder or counts[p] >= MIN_TESTS)]


def test_files(language: Language, tree: Tree, folder: str) -> list[str]:
    """Return the files beneath a folder that hold tests which the language's runner can run."""
    extensions = tuple(language.extensions)
    paths = [path for path in tree.paths if is_under(path, folder) and path.endswith(extensions)]
    tests = [
        path
        for path in paths
        if language.role(path, tree) == "test" or has_inline_tests(language.rules, path, tree)
    ]
    return [path for path in tests if not language.runner.obstacle(path, tree)]


def _languages() -> list[Language]:
    return [language for language in languages().values() if language is not GENERIC]


def _project_folders(language: Language, tree: Tree, path: str) -> list[str]:
    """Return the folders above a file that declare a project in its language, innermost first."""
    return [
        folder
        for folder in folder_and_parents(posixpath.dirname(path))
        if not IN_TESTS.search(f"{folder}/")
        if any(_has_file(tree, in_folder(folder, name)) for name in language.project_files)
    ]


def _has_file(tree: Tree, path: str) -> bool:
    """Return whether a tree has a file, without reading it."""
    index = bisect.bisect_left(tree.paths, path)
    return path in tree.paths[index : index + 1]
