"""Resuming a run after a fault, a kill or a change."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.arms import talker
from support.model import Refuse, Say, runs
from support.repos import COMMAND, FIX_ADD, SMALL
from support.runs import in_turn
from support.sandboxes import survivors

from fairtrial.errors import FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.sandbox import cgroups


def test_a_resume_runs_only_provider_faults_and_what_was_not_started(calc, model):
    waiting = in_turn(model, FIX_ADD, "true", Refuse(401, "bad key"), FIX_ADD, FIX_ADD)
    calc.configure(arms={"a": talker()}, providers=model.providers, trials=4)
    assert calc.run("add", jobs=1).stop.kind == "misconfigured"
    assert calc.run("add", jobs=1).ran == 2
    assert not waiting
    trials = calc.json("trials")["trials"]
    assert [(t["grade"], t["attempts"]) for t in trials] == [
        ("resolved", 1),
        ("no_change", 1),
        ("resolved", 2),
        ("resolved", 1),
    ]


@pytest.mark.parametrize(("sign", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_an_interrupted_run_resumes_to_one_row_for_each_trial(calc, model, sign, code):
    model.script = lambda request: Say(shell="sleep 600") if len(model.requests) == 3 else Say()
    calc.configure(arms={"a": talker(), "b": talker()}, providers=model.providers, trials=2)
    with subprocess.Popen([*COMMAND, "run", "--yes", "-j1"], cwd=calc.root) as child:
        while len(model.requests) < 3 and child.poll() is None:
            time.sleep(0.02)
        time.sleep(0.5)
        assert "another `fairtrial run`" in calc.cli("run", "--yes", code=2).stderr
        child.send_signal(sign)
    assert child.returncode == code
    assert [calc.run().ran for _ in range(2)] == [6, 0]
    trials = calc.json("trials")["trials"]
    assert len({(t["arm"], t["task"], t["trial"]) for t in trials}) == len(trials) == 8
    (run,) = calc.project.runs.all()
    assert run.manifest.totals.usage.requests == len(model.requests) == 9


def test_a_changed_run_is_not_resumed_and_the_difference_is_named(calc, model, tmp_path):
    in_turn(model, "true", Refuse(401))
    (tmp_path / "notes.md").write_text("Be careful.")
    arms = {"a": talker(files={"AGENTS.md": str(tmp_path / "notes.md")})}
    calc.configure(arms=arms, providers=model.providers, trials=2)
    calc.run("add", jobs=1)
    (tmp_path / "notes.md").write_text("Be quick.")
    calc.configure(
        arms=arms, providers=model.providers, trials=2, envelope=SMALL | {"timeout": "9m"}
    )
    with pytest.raises(FairtrialError, match=r"timeout was 30m, is 9m.*AGENTS\.md(.|\n)*--new"):
        calc.run("add")
    model.script = runs("true")
    assert calc.run("add", new=True).ran == 2
    assert len(calc.project.runs.all()) == 2


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_damages_nothing(calc):
    calc.configure(arms={"a": {"command": "seq 40000"}}, trials=4)
    command = " ".join(COMMAND)
    script = f"""
        mkdir -p .fairtrial/runs; mount -t tmpfs -o size=1m tmpfs .fairtrial/runs
        {command} run; echo "first $?"
        mount -o remount,size=50m .fairtrial/runs
        {command} run >/dev/null; echo "second $?"; cp -r .fairtrial/runs/* kept"""
    alone = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
    process = subprocess.run(
        [*alone, "sh", "-c", script], cwd=calc.root, capture_output=True, text=True
    )
    assert process.stdout.split() == ["first", "2", "second", "0"], process.stderr
    assert "free some" in process.stderr.lower()
    trials = calc.json("trials", "kept")["trials"]
    assert [trial["stop"] for trial in trials] == ["finished"] * 8


@pytest.mark.slow
def test_fifty_kills_lose_no_trial_and_leave_nothing_behind(calc):
    marker, draw, seen = f"0.2{os.getpid()}", random.Random(7), {}
    calc.configure(
        arms={name: {"command": f"sleep {marker}; {FIX_ADD}; echo $$ >notes"} for name in "ab"},
        trials=60,
    )
    calc.run(rounds=1)
    scratch = Cache().folder("scratch")
    started = set()
    for _ in range(50):
        scratch_before = set(scratch.iterdir())
        with subprocess.Popen(
            [*COMMAND, "run", "--jobs", "2"],
            cwd=calc.root,
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        ) as process:
            # Most kills land among the trials, and the rest during start-up.
            while (
                draw.random() < 0.97
                and (line := process.stderr.readline())
                and b"Running trials" not in line
            ):
                pass
            time.sleep(draw.uniform(0, 0.7))
            process.send_signal(signal.SIGSTOP)  # Or it could close a file as we look at it.
            os.waitpid(process.pid, os.WUNTRACED)
            mine = {
                Path(os.readlink(fd))
                for fd in Path(f"/proc/{process.pid}/fd").iterdir()
                if fd.is_dir()
            }
            process.send_signal(signal.SIGKILL)
        assert process.returncode == -signal.SIGKILL
        started |= {path.name for path in mine - scratch_before if path.parent == scratch}
        now = {attempt.key: attempt for attempt in calc.attempts() if attempt}
        assert seen.items() <= now.items()
        seen = now
    assert calc.run().remaining == 0
    assert seen.items() <= {attempt.key: attempt for attempt in calc.attempts()}.items()
    states = [
        [state for _, state in history.attempts] for history in calc.project.runs.find().histories()
    ]
    assert [result.count("done") for result in states] == [1] * 240
    assert len(started) > 25
    assert not survivors(marker)
    assert not [
        name
        for name in started
        if (scratch / name).exists() or name in Path("/proc/mounts").read_text()
    ]
    assert not [
        name
        for name in started
        for group in cgroups.own_groups().values()
        if (group / f"fairtrial-{name}").exists()
    ]
