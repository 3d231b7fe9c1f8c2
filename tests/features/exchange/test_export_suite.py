"""Which tasks of a suite are exported."""

import shutil

from fairtrial.features.exchange.export_suite import export_suite
from fairtrial.records.task import Service


def export(repo, kind, folder, *globs):
    folder.mkdir()
    return export_suite(repo.project, kind, folder, globs)


def test_tasks_that_cannot_be_exported_are_named_with_the_reason(calc, tmp_path):
    suite, add, shout = calc.project.suite, calc.task("add"), calc.task("shout")
    shutil.copytree(suite.folder(add.id), suite.folder("old"))
    with open(suite.folder("old") / "task.yaml", "a") as facts:
        facts.write("retired: too easy\n")
    services = {"db": Service(command="postgres")}
    suite.update(add, environment=add.facts.environment.replace(services=services))
    suite.update(shout, targets=("tests/test_shout.py::test_absent",))
    count, warnings = export(calc, "swebench-instances", tmp_path / "out")
    assert (count, list((tmp_path / "out").iterdir())) == (0, [])
    assert "Left out 1 task (old): retired." in warnings
    assert f"Left out 1 task ({add.id}): its tests need a service (db)." in warnings
    assert any(f"({shout.id}): with the reference fix, 0 of 1" in line for line in warnings)
