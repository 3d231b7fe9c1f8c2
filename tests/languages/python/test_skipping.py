"""Doing without Python packages that cannot be installed."""

import pytest
from support.repos import FIX_ADD, fix_add, start

from fairtrial.languages.python import skipping


@pytest.mark.parametrize(
    "log, name",
    [
        ("× Failed to build `mysqlclient==2.2.8`", "mysqlclient"),
        ("× Failed to download and build `Own_Tool @ git+https://git.example/tool`", "own-tool"),
        ("Because in-house was not found in the package\n  registry and you require", "in-house"),
        ("× Failed to download `django==5.0`", None),
        ("Because there is no version of pytest==999", None),
    ],
)
def test_a_package_is_skipped_only_if_it_cannot_be_found_or_built(log, name):
    assert skipping.failed_package(log) == name


def test_a_skipped_driver_is_replaced_by_its_binary_form():
    pins = ["psycopg2==2.9.9", "MySQLclient==2.2", "django==5.0", "-e lib"]
    kept = ["psycopg2-binary==2.9.9", "django==5.0", "-e lib"]
    assert skipping.without(pins, ["psycopg2", "mysqlclient"]) == kept


def test_a_package_that_the_user_names_takes_the_place_of_a_url_but_not_of_a_pin():
    lines = ["own-tool @ git+https://git.example/tool", "other @ https://example.com/o", "six==1.0"]
    assert skipping.without_urls_of(lines, ["Own_Tool>=2", "six"]) == lines[1:]


@pytest.mark.slow
def test_a_project_whose_setup_script_needs_its_packages_is_run_in_place(repo):
    setup = "import six, setuptools\nsetuptools.setup(name='calc')\n"
    start(repo, {"pyproject.toml": "", "setup.py": setup, "requirements.txt": "six\n"})
    fix_add(repo)
    (task,) = repo.mine().tasks
    assert task.facts.environment.skipped_packages == ("calc",)
    assert repo.grades(right=FIX_ADD) == {"right": "resolved"}
