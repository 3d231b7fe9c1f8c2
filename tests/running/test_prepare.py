"""What is checked before the first trial."""

import socket

import pytest
from support.repos import FIX_ADD


@pytest.mark.slow
def test_no_sandbox_must_be_asked_for_and_is_recorded(calc, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    path = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    calc.configure(
        arms={"a": {"command": f"{FIX_ADD}; python -c 'import calc; assert calc.add(1, 1)'"}},
        sandbox="bubblewrap",
    )
    assert "--sandbox none" in calc.cli("run", env=path, code=2).stderr
    calc.cli("run", "--sandbox", "none", "--tasks", calc.task("add").id, env=path)
    assert [(a.stop, a.grade) for a in calc.attempts()] == [("finished", "resolved")]
    assert calc.project.runs.find().manifest.machine.sandbox.kind == "none"
    assert any("no sandbox" in warning for warning in calc.json("report")["warnings"])


def test_a_task_that_its_reference_no_longer_resolves_is_left_out_before_any_trial(calc):
    broken = calc.task("shout").id
    (calc.project.suite.folder(broken) / "fix.patch").write_text("")
    outcome = calc.run(arms=["reference"], trials=1)
    assert list(outcome.run.manifest.suite.left_out) == [broken]
    assert [attempt.task for attempt in calc.attempts()] == [calc.task("add").id]


def test_a_missing_key_is_refused_before_any_trial(calc):
    calc.configure(arms={"a": {"harness": "claude-code"}})
    assert "export ANTHROPIC_API_KEY" in calc.cli("run", "--yes", code=2).stderr
    assert not calc.project.runs.all()


def test_a_second_run_in_the_same_folder_is_refused(calc):
    calc.configure(arms={"idle": {"harness": "noop"}})
    with calc.project.lock("run"):
        assert "another `fairtrial run`" in calc.cli("run", code=2).stderr


@pytest.mark.parametrize(
    ("engine", "message"), [("local", "uses no scheduler"), ("dask", "no certificate is set")]
)
def test_a_scheduler_that_cannot_be_used_is_refused_before_connecting(calc, engine, message):
    calc.configure(arms={"a": {"harness": "noop"}})
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tls://127.0.0.1:{server.getsockname()[1]}"
        assert message in calc.cli("run", "--engine", engine, "--scheduler", address, code=2).stderr
