"""Which tasks of a suite are exported."""

import dataclasses
import shutil

import pytest

from fairtrial.features.exchange.export_suite import _runs_user_commands, export_suite
from fairtrial.records.task import Service


def export(repo, kind, folder, *globs):
    folder.mkdir()
    return export_suite(repo.project, kind, folder, globs)


def test_tasks_that_cannot_be_exported_are_named_with_the_reason(calc, tmp_path):
    suite = calc.project.suite
    add = calc.task("add")
    shout = calc.task("shout")
    shutil.copytree(suite.folder(add.id), suite.folder("old"))
    with open(suite.folder("old") / "task.yaml", "a") as facts:
        facts.write("retired: too easy\n")
    services = {"db": Service(command="postgres")}
    suite.update(add, environment=add.facts.environment.replace(services=services))
    suite.update(shout, targets=("tests/test_shout.py::test_absent",))
    count, warnings = export(calc, "swebench-instances", tmp_path / "out")
    warnings = [warning.text for warning in warnings]
    assert count == 0
    assert not list((tmp_path / "out").iterdir())
    assert "Left out 1 task (old): retired." in warnings
    assert f"Left out 1 task ({add.id}): its tests need a service (db)." in warnings
    unsound = f"({shout.id}): with the reference fix, the only target does not pass"
    assert any(unsound in line for line in warnings)


@pytest.mark.parametrize(
    "changes, expected",
    [
        ({}, False),
        ({"setup": ("make",)}, True),
        ({"runner": "script"}, True),
        ({"runner": "command"}, True),
        ({"runner": "command", "toolchain": "command"}, True),
    ],
)
def test_a_task_with_commands_of_the_users_own_is_recognised(calc, changes, expected):
    task = calc.task("add")
    facts = task.facts.replace(environment=task.facts.environment.replace(**changes))
    assert _runs_user_commands(dataclasses.replace(task, facts=facts)) == expected
