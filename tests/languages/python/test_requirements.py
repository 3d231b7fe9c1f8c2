"""Reading the packages that a Python project asks for."""

import pytest
from support.mining import MemoryTree

from fairtrial.languages.python.project import PythonProject, poetry_specifier
from fairtrial.languages.python.requirements import (
    groups_for_tests,
    installed_by_ci,
    requirements_of,
)


@pytest.mark.parametrize(
    "constraint, specifier",
    [
        ("^1.2", ">=1.2,<2"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("1.2.*", "==1.2.*"),
        (">=1 <2", ">=1,<2"),
        ("^1 || ^3", ""),
    ],
)
def test_a_poetry_constraint_becomes_a_standard_one(constraint, specifier):
    assert poetry_specifier(constraint) == specifier


@pytest.mark.parametrize(
    "names, all_extras, chosen",
    [
        (["dev", "tests", "unit-tests"], False, ["tests"]),
        (["dev", "unit-tests"], False, ["unit-tests"]),
        (["dev", "docs"], False, ["dev"]),
        (["yaml", "docs", "tests"], True, ["tests", "yaml"]),
    ],
)
def test_the_likeliest_groups_are_chosen_for_tests(names, all_extras, chosen):
    assert groups_for_tests(names, all_extras) == chosen


def test_packages_that_only_ci_installs_are_found():
    tree = MemoryTree({"api/ci/extra.txt": "freezegun==1.5\n"})
    commands = [
        ("api", "python -m pip install --upgrade pip tox 'responses>=0.25' -e .[dev]"),
        ("api", "uv pip install --python cpython -r ci/extra.txt"),
        ("", "apt-get install gettext"),
    ]
    assert installed_by_ci(tree, commands) == ["responses>=0.25", "freezegun==1.5"]


@pytest.mark.parametrize(
    "backend, code, is_package",
    [
        ("poetry.core.masonry.api", "src/my_shop/__init__.py", True),
        ("poetry.core.masonry.api", "app/main.py", False),
        ("poetry.masonry.api", "my_shop/__init__.py", False),
    ],
)
def test_a_poetry_project_is_installed_only_if_poetry_can(backend, code, is_package):
    text = f'[tool.poetry]\nname = "My-Shop"\n[build-system]\nbuild-backend = "{backend}"\n'
    assert (
        PythonProject(MemoryTree({"pyproject.toml": text, code: ""}), "").is_package == is_package
    )


@pytest.mark.parametrize(
    "path, text",
    [
        ("pyproject.toml", "[project]\ndependencies = [{name = 'a'}]\nreadme = 1"),
        ("pyproject.toml", "[project.optional-dependencies]\ntest = 1"),
        ("pyproject.toml", "[dependency-groups]\ntest = 1\ndev = [{include-group = []}]"),
        ("pyproject.toml", "[tool.hatch.envs]\ndependencies = ['a']"),
        ("pyproject.toml", "[tool.pdm.dev-dependencies]\ntest = true"),
        ("Pipfile", "packages = []"),
        ("Pipfile.lock", "[]"),
        ("Pipfile.lock", '{"default": {"a": "==1"}, "develop": null}'),
        ("poetry.lock", "[[package]]\nversion = 1"),
    ],
)
def test_a_value_of_the_wrong_type_in_a_manifest_is_passed_over(path, text):
    project = PythonProject(MemoryTree({path: text, "requirements.txt": "six"}), "")
    needed = requirements_of(project, all_extras=False)
    assert (needed.lines, needed.constraints) == (["six"], [])
