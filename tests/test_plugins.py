"""A language from another package is found through its entry point, and works like our own."""

import shutil
from pathlib import Path

import pytest
from support import projects

from fairtrial.entry_points import load_plugins
from fairtrial.errors import FairtrialError

FIX = projects.FIX.format(source="calc.sh")
AGENTS = {
    "resolved": f"{FIX}; touch note",
    "incorrect": "echo true >tests/add.sh; touch note",
    "regression": f"{FIX}; {projects.BREAK.format(source='calc.sh')}",
    "tampered": "echo 'exit 0' >>calc.sh",
}


@pytest.fixture
def shell_project(repo, tmp_path, monkeypatch):
    metadata = tmp_path / "site/shell-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: shell\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[fairtrial.toolchains]\nshell = shell_language:SHELL\n"
    )
    shutil.copy(Path(__file__).parent / "support/shell_language.py", metadata.parent)
    monkeypatch.setenv("PYTHONPATH", str(metadata.parent))
    projects.shell(repo)
    repo.configure(arms={grade: {"command": command} for grade, command in AGENTS.items()})
    repo.cli("mine")
    return repo


def test_a_plug_in_says_which_file_holds_a_target(shell_project):
    (task,) = shell_project.project.suite.tasks()
    assert task.facts.targets == ("add::works",)
    assert task.facts.test_files == ("tests/add.sh",)


def test_work_in_a_plug_ins_language_gets_the_right_grades(shell_project):
    shell_project.cli("run")
    grades = {attempt.arm: attempt.grade for attempt in shell_project.attempts()}
    assert grades == {grade: grade for grade in AGENTS}


def test_a_plug_in_that_cannot_be_loaded_is_named(tmp_path, monkeypatch):
    metadata = tmp_path / "broken-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[some.group]\nzig = no_such_module:ZIG\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(FairtrialError, match=r"plug-in zig .* No module named 'no_such_module'"):
        list(load_plugins("some.group"))
