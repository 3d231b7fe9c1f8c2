"""Django projects, with and without pytest."""

import pytest
from support.mining import MemoryTree
from support.projects import BREAK, FIX, MESSAGE

from fairtrial.grading.test_runner import TaskTestRunner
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


MIGRATION = """\
from django.db import migrations
from shop import rows

class Migration(migrations.Migration):
    operations = [migrations.RunSQL(f"CREATE TABLE kept AS SELECT {rows.VALUE} AS value")]
"""
READS_THE_ROW = """\
from django.db import connection
from django.test import TestCase
from shop import sums

class Rows(TestCase):
    def test_{name}(self):
        (value,) = connection.cursor().execute("SELECT value FROM kept").fetchone()
        self.assertEqual(sums.{call}, 4)
"""


@pytest.mark.slow
def test_a_migrated_database_is_reused_until_what_made_it_changes(repo, monkeypatch):
    packages = ("site_", "shop", "shop/tests", "shop/migrations")
    files = {f"{package}/__init__.py": "" for package in packages}
    files |= {"requirements.txt": "Django<5", "manage.py": MANAGE, "site_/settings.py": SETTINGS}
    files |= {"shop/sums.py": SOURCE, "shop/rows.py": "VALUE = 1\n"}
    repo.commit("Start", files | {"shop/migrations/0001_initial.py": MIGRATION})
    test = READS_THE_ROW.format(name="add", call="add(value, 3)")
    repo.commit(MESSAGE, {"shop/sums.py": SOURCE.replace("-", "+"), "shop/tests/test_add.py": test})
    # The old database would make this test pass without the fix, or fail with it.
    test = READS_THE_ROW.format(name="double", call="double(value)")
    changes = {"shop/rows.py": "VALUE = 2\n", "shop/tests/test_double.py": test}
    repo.commit("Start the shop's table of kept values with a two, and not a one", changes)
    migrated = []
    run = TaskTestRunner.run

    def watched(*args, **options):
        report = run(*args, **options)
        migrated.append(report.compiled is None or report.compiled != options.get("compiled"))
        return report

    monkeypatch.setattr(TaskTestRunner, "run", watched)
    assert len(repo.mine(jobs=1).tasks) == 2
    # With the fix, without it, and the proof: first for the later commit, then for the earlier.
    assert migrated == [True, True, True, True, False, True]
