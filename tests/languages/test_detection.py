"""Telling a project's language, and the projects of a repository."""

import json

import pytest
from support.mining import MemoryTree

from fairtrial.languages.detection import detect_language, find_projects

JEST = json.dumps({"scripts": {"test": "jest"}})


def numbered(pattern, count, text=""):
    return {pattern.format(number): text for number in range(count)}


def python(folder=""):
    return {f"{folder}pyproject.toml": "[project]", **numbered(f"{folder}tests/test_{{}}.py", 5)}


def node(folder="", tests=3, package=JEST):
    return {f"{folder}package.json": package, **numbered(f"{folder}src/a{{}}.test.js", tests)}


def test_one_test_in_a_language_that_is_little_of_the_code_makes_no_project():
    tree = MemoryTree(node(tests=1) | numbered("app/model{}.rb", 40))
    assert detect_language(tree, "") is None


def test_source_files_and_a_manifest_outweigh_a_few_stray_tests():
    files = {"go.mod": "", "a_test.go": ""} | numbered("a{}.go", 20) | numbered("ui/{}.test.js", 4)
    assert detect_language(MemoryTree(files), "") == "go"


@pytest.mark.parametrize(
    "files, projects",
    [
        (python(), [("python", "")]),
        (python("backend/") | node("web/"), [("python", "backend"), ("node", "web")]),
        (python() | node(), [("python", ""), ("node", "")]),
        (python() | node(tests=1), [("python", "")]),
        (python() | python("examples/blog/") | node("tests/fixtures/site/"), [("python", "")]),
        (python() | {"tests/requirements.txt": ""}, [("python", "")]),
        (
            {"package.json": "{}"} | node("packages/a/", 4) | node("packages/b/"),
            [("node", "packages/a"), ("node", "packages/b")],
        ),
        ({"package.json": JEST} | node("packages/a/", package="{}"), [("node", "")]),
        (
            python("api/") | node("web/", 0) | numbered("web/{}.spec.ts", 9, "'@playwright/test'"),
            [("python", "api")],
        ),
    ],
    ids=[
        "one",
        "backend-and-frontend",
        "two-in-one-folder",
        "stray-test",
        "examples",
        "requirements-of-tests",
        "workspace",
        "workspace-tested-from-its-root",
        "browser-tests",
    ],
)
def test_each_project_with_tests_of_its_own_is_found(files, projects):
    assert find_projects(MemoryTree(files)) == projects
