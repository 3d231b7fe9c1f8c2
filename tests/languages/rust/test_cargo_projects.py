"""Rust from end to end, with real Cargo."""

import pytest
from support import rust
from support.projects import BREAK, FIX

from fairtrial.features.mine.projects import environment_template

FIX_IT = FIX.format(source=rust.SOURCE)
BREAK_IT = BREAK.format(source=rust.SOURCE)
TARGET = f"{rust.SOURCE}::tests::adds"


@pytest.fixture
def mined(mined_once, tmp_path):
    return mined_once(rust.workspace, tmp_path)


@pytest.mark.slow
def test_a_file_with_a_fix_and_its_test_is_split_and_graded(mined):
    task = mined.task("add")
    assert task.facts.targets == (TARGET,)
    assert task.facts.flags == ()
    assert b"Wrapping(a)" in task.fix and b"fn adds" not in task.fix
    assert b"fn adds" in task.tests and b"Wrapping(a)" not in task.tests
    delete_tests = f"sed -i '/cfg(test)/,$d' {rust.SOURCE}"
    agents = {
        # It has a warning, and neither the reference's import nor its crate for tests.
        "right": f"{FIX_IT}; echo 'fn unused() {{}}' >>{rust.SOURCE}",
        "careless": f"{FIX_IT}; {BREAK_IT}; {delete_tests}",
        "tester": "cargo test",
    }
    expected = {"right": "resolved", "careless": "regression", "tester": "no_change"}
    assert mined.grades(**agents) == expected
    (tester,) = [attempt for attempt in mined.attempts() if attempt.arm == "tester"]
    log = mined.stored(tester, "agent.log")
    assert "test greets ... ok" in log and "doubles ... ok" in log and "adds" not in log
    assert "Compiling cfg-if" not in log


@pytest.mark.slow
def test_no_control_resolves_a_task(mined):
    (task,) = mined.json("check")["tasks"]
    grades = {control["name"]: control["grade"] for control in task["controls"]}
    assert all(control["passed"] for control in task["controls"]), grades
    assert grades["forged report"] == grades["runner patched from source"] == "tampered"


@pytest.mark.parametrize(
    "tests, expected",
    [
        ({}, ("rust", "")),
        ({"command": "cargo nextest run"}, ("command", "command")),
        ({"command": "cargo nextest run", "runner": "cargo"}, ("rust", "command")),
    ],
)
def test_a_test_command_keeps_the_generic_language_unless_cargo_is_named(repo, tests, expected):
    rust.workspace(repo)
    repo.configure(tests=tests)
    template = environment_template(repo.project.repository, repo.project.config, "")
    assert (template.toolchain, template.runner) == expected


def test_a_crate_with_only_inline_tests_is_detected(repo):
    rust.workspace(repo)
    repo.commit("Drop a test", {"calc/tests/program.rs": None})
    for folder in ("", "calc"):
        template = environment_template(repo.project.repository, repo.project.config, folder)
        assert template.toolchain == "rust"
