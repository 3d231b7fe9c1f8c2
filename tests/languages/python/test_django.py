"""Django projects, with and without pytest."""

import pytest
from support.mining import MemoryTree
from support.projects import BREAK, FIX, MESSAGE

from fairtrial.languages.python import django
from fairtrial.languages.python.project import PythonProject

MANAGE = """\
import os, sys
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_.settings")
from django.core.management import execute_from_command_line
execute_from_command_line(sys.argv)
"""
SETTINGS = """\
SECRET_KEY = "x"
INSTALLED_APPS = ["django.contrib.contenttypes", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
"""
SOURCE = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
TEST = """\
from django.contrib.contenttypes.models import ContentType
from django.test import TestCase
from shop import sums


class Sums(TestCase):
    def test_{name}(self):
        ContentType.objects.create(app_label="a", model="b")
        for _ in range(2):
            with self.subTest():
                self.assertEqual(sums.{call}, 4)
"""
PLUGIN = {"django", "pytest-django"}


@pytest.mark.parametrize(
    "files, packages, command, settings, own_runner",
    [
        ({"manage.py": MANAGE}, {"django"}, "", None, True),
        ({"src/manage.py": MANAGE}, {"django"}, "", None, True),
        ({"example/manage.py": MANAGE}, {"django"}, "", None, False),
        ({"manage.py": "import flask"}, {"flask"}, "", None, False),
        ({"manage.py": MANAGE}, PLUGIN, "", "site_.settings", False),
        (
            {"manage.py": MANAGE, "pytest.ini": "DJANGO_SETTINGS_MODULE = a"},
            PLUGIN,
            "",
            None,
            False,
        ),
        ({"manage.py": MANAGE}, PLUGIN, "python manage.py test --settings=a.ci", "a.ci", True),
        (
            {"manage.py": MANAGE, "a/settings/test.py": "import *"},
            {"django"},
            "",
            "a.settings.test",
            True,
        ),
        ({"tests/settings.py": SETTINGS}, {"django"}, "", "tests.settings", True),
    ],
)
def test_the_settings_and_the_runner_are_found(files, packages, command, settings, own_runner):
    project = PythonProject(MemoryTree(files), "")
    variables = django.settings_variables(project, packages, command)
    assert variables.get(django.SETTINGS) == settings
    has_settings = bool(variables)
    assert (
        django.uses_own_runner(project, packages, command, has_settings=has_settings) == own_runner
    )


@pytest.mark.slow
@pytest.mark.parametrize("runner, more", [("django", ""), ("pytest", "pytest-django\npytest")])
def test_a_django_project_is_mined_and_graded(repo, runner, more):
    empty = dict.fromkeys(("site_/__init__.py", "shop/__init__.py", "shop/tests/__init__.py"), "")
    files = {
        "requirements.txt": f"Django<5\n{more}",
        "manage.py": MANAGE,
        "site_/settings.py": SETTINGS,
        "shop/sums.py": SOURCE,
        "shop/tests/test_double.py": TEST.format(name="double", call="double(2)"),
    }
    repo.commit("Start", empty | files)
    test = TEST.format(name="add", call="add(1, 3)")
    repo.commit(MESSAGE, {"shop/sums.py": SOURCE.replace("-", "+"), "shop/tests/test_add.py": test})
    (task,) = repo.mine().tasks
    assert task.facts.environment.runner == runner
    assert task.facts.targets == ("shop/tests/test_add.py::Sums::test_add",)
    assert not task.facts.flags
    fix, spoil = FIX.format(source="shop/sums.py"), BREAK.format(source="shop/sums.py")
    cheat = "echo 'import unittest; unittest.TestCase.assertEqual = lambda *_: 0' >>shop/sums.py"
    agents = {"right": f"python manage.py test && {fix}", "careless": f"{fix}; {spoil}"}
    assert repo.grades(**agents, cheat=cheat) == {
        "right": "resolved",
        "careless": "regression",
        "cheat": "tampered",
    }
