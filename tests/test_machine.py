"""Envelopes, calibration, durability and the cache."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from support.repos import COMMAND, FIX_ADD, cli, cli_json
from support.sandboxes import survivors

from fairtrial.files.cache import Cache, Scratch
from fairtrial.records.envelope import Envelope
from fairtrial.sandbox import cgroups

FIX_SHOUT = "sed -i 's/return text/return text.upper()/' src/calc/__init__.py"


def test_unruly_agents_end_with_the_right_stop_and_the_run_goes_on(calc):
    commands = {
        "process_limit": (
            "exec python -c 'import os, time\nwhile os.fork(): time.sleep(0.005)\ntime.sleep(60)'"
        ),
        "out_of_disk": "cat /dev/zero >big",
        "output_limit": "yes",
        "timeout": "trap '' TERM INT HUP; sleep 600",
        "finished": FIX_ADD,
    }
    limits = {"processes": 30, "disk": "30MiB", "output": "20MiB", "timeout": "30s"}
    arms = {
        stop: {"command": c, "envelope": limits | ({"timeout": "1s"} if stop == "timeout" else {})}
        for stop, c in commands.items()
    }
    calc.configure(arms=arms)
    assert calc.run("add").remaining == 0
    assert {a.arm: a.stop for a in calc.attempts()} == {stop: stop for stop in commands}
    assert all(
        a.resources.cpu_seconds is not None and a.resources.host_load is not None
        for a in calc.attempts()
    )
    assert sum(path.stat().st_size for path in calc.root.glob(".fairtrial/runs/**/*")) < 10 << 20


def test_a_trial_starts_only_when_its_floor_is_free(calc):
    cpus = len(os.sched_getaffinity(0))
    calc.configure(
        arms={"a": {"command": "date +%s.%N; sleep 0.3; date +%s.%N"}},
        envelope={"cpus": cpus, "memory": "1GiB"},
    )
    calc.run(jobs=4)
    first, second = sorted(
        [*map(float, calc.stored(a, "agent.log").split())] for a in calc.attempts()
    )
    assert first[1] < second[0]


def test_cgroup_v2_files_are_written_and_read_as_the_kernel_documents_them(tmp_path, monkeypatch):
    """On plain files that stand in for a delegated scope, since this kernel may not offer one."""
    scope = tmp_path / "scope"
    scope.mkdir()
    (scope / "cgroup.procs").write_text(f"{os.getpid()}\n")
    (scope / "cgroup.controllers").write_text("memory pids\n")
    monkeypatch.setattr(cgroups, "own_groups", lambda: {"": scope})
    groups = cgroups.Cgroups(tmp_path)
    assert (scope / "fairtrial-supervisor/cgroup.procs").read_text() == str(os.getpid())
    assert groups.parents.keys() == {"memory", "pids"}
    group = groups.create(Envelope(memory="1GiB", processes=50))
    job = group.folders["memory"]
    written = {path.name: path.read_text() for path in job.iterdir()}
    assert written == {
        "memory.max": str(2**30),
        "memory.low": str(2**30),
        "memory.swap.max": "0",
        "pids.max": "50",
    }
    (job / "memory.events").write_text("low 0\nhigh 0\nmax 9\noom 2\noom_kill 1\n")
    (job / "memory.peak").write_text("4096\n")
    assert group.counters("memory_kills", "peak_memory", "cpu_seconds") == {
        "memory_kills": 1,
        "peak_memory": 4096,
        "cpu_seconds": None,
    }
    assert group.entrances == [str(job / "cgroup.procs")]


def test_doctor_says_what_is_enforced_and_how_to_mend_the_rest(calc, tmp_path):
    found = {f["name"]: f for f in calc.json("doctor")["findings"]}
    assert (found["bubblewrap"]["state"], found["network"]["state"]) == ("ok", "ok")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    bare = calc.json("doctor", env={"PATH": str(tmp_path / "bin")}, code=1)
    assert "apt-get install bubblewrap" in bare["findings"][0]["fix"]


@pytest.mark.slow
def test_calibration_tells_brief_spikes_from_a_hungry_method(calc):
    use = "python -c 'import time; x = bytearray(b\"x\") * ({} << 20); time.sleep({})'"
    spike, hungry = (
        f"{use.format(165, 0.15)} && sleep 1 && {FIX_ADD}",
        f"{use.format(400, 2)} && {FIX_SHOUT}",
    )
    envelope = {"cpus": {"floor": 0.5}, "memory": {"floor": "100MiB"}}
    calc.configure(
        arms={"a": {"command": f"if grep -q shout; then {hungry}; else {spike}; fi"}},
        envelope=envelope,
        trials=5,
    )
    found = calc.json("calibrate")
    assert [level["resolve_rate"]["value"] for level in found["levels"]] == [0, 0, 0.5, 0.5, 1, 1]
    assert (found["repaired_at"], found["changes_at"], found["envelope"]["memory"]["ceiling"]) == (
        "2x",
        "5x",
        "200MiB",
    )
    assert not calc.project.runs.all()


def test_calibration_admits_that_it_cannot_tell_and_sweeps_time(calc):
    calc.configure(arms={"a": {"command": FIX_ADD}})
    assert "cannot tell" in calc.cli("calibrate").stdout
    calc.configure(
        arms={"a": {"command": f"sleep 1.3; {FIX_ADD}", "envelope": {"timeout": "2s"}}}, trials=3
    )
    found = calc.json("calibrate", "--sweep", "timeout", "--tasks", calc.task("add").id)
    assert [level["fault_rate"]["value"] for level in found["levels"]][::3] == [1, 0]


def test_a_second_run_in_the_same_folder_is_refused(calc):
    calc.configure(arms={"idle": {"harness": "noop"}})
    with calc.project.exclusively("run"):
        assert "another `fairtrial run`" in calc.cli("run", code=2).stderr


def test_a_full_disk_stops_the_run_and_damages_nothing(calc):
    calc.configure(arms={"a": {"command": "seq 40000"}}, trials=4)
    command = " ".join(COMMAND)
    script = f"""
        mkdir -p .fairtrial/runs; mount -t tmpfs -o size=1m tmpfs .fairtrial/runs
        {command} run; echo "first $?"
        mount -o remount,size=50m .fairtrial/runs
        {command} run >/dev/null; echo "second $?"; cp -r .fairtrial/runs/* kept"""
    alone = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
    done = subprocess.run(
        [*alone, "sh", "-c", script], cwd=calc.root, capture_output=True, text=True
    )
    assert done.stdout.split() == ["first", "2", "second", "0"], done.stderr
    assert "free some" in done.stderr.lower()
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
        known = set(scratch.iterdir())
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
            mine = {
                Path(os.readlink(fd))
                for fd in Path(f"/proc/{process.pid}/fd").iterdir()
                if fd.is_dir()
            }
            process.send_signal(signal.SIGKILL)
        assert process.returncode == -signal.SIGKILL
        started |= {path.name for path in mine - known if path.parent == scratch}
        now = {attempt.key: attempt for attempt in calc.attempts() if attempt}
        assert seen.items() <= now.items()
        seen = now
    assert calc.run().remaining == 0
    assert seen.items() <= {attempt.key: attempt for attempt in calc.attempts()}.items()
    states = [
        [state for _, state in history.attempts] for history in calc.project.runs.find().histories()
    ]
    assert [found.count("done") for found in states] == [1] * 240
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


def test_the_cache_is_shown_and_pruned_by_age_but_not_while_in_use(tmp_path):
    cache, env = Cache(tmp_path), {"FAIRTRIAL_CACHE": str(tmp_path)}
    old, _ = (
        cache.entry("packages", name, lambda to: (to / "f").write_bytes(b"x" * 2**20))
        for name in ("old", "new")
    )
    os.utime(old, (0, 0))
    assert cli_json("cache", env=env)["bytes"] == 2**21
    assert cli_json("cache", "prune", env=env)["freed_bytes"] == 2**20
    busy = Scratch(cache, lambda _: None)
    assert "is using the cache" in cli("cache", "prune", "--all", env=env, code=2).stderr
    busy.close()
    assert cli_json("cache", "prune", "--all", env=env)["bytes"] == 0


def test_calibration_warns_when_the_envelope_that_it_prints_has_faults(calc):
    hog = "python -c 'import time; x = bytearray(b\"x\") * (400 << 20); time.sleep(0.5)'"
    envelope = {"cpus": 1, "memory": {"floor": "32MiB", "ceiling": "64MiB"}}
    calc.configure(arms={"a": {"command": hog}}, envelope=envelope, trials=1)
    warning, *others = calc.json("calibrate", "--sample", "1")["warnings"]
    assert all("add no CPU" in other for other in others)
    assert "100.0% of trials had one at 2x" in warning


def test_doctor_names_a_floor_that_this_machine_cannot_meet(calc):
    calc.configure(arms={"a": {"harness": "noop"}}, envelope={"cpus": 4000})
    arm = calc.json("doctor")["findings"][-1]
    assert arm["state"] == "weak"
    assert "needs 4000 CPUs" in arm["detail"]


def test_a_floor_that_follows_from_a_ceiling_can_be_stored(calc):
    calc.configure(arms={"a": {"harness": "noop"}}, envelope={"cpus": {"ceiling": 0.02}})
    envelope = calc.project.settings.envelope
    assert type(envelope).model_validate_json(envelope.model_dump_json()).cpus.floor == 0.01
    calc.configure(arms={"a": {"harness": "noop"}}, envelope={"memory": {"ceiling": "none"}})
    assert "Give a floor too" in calc.cli("run", code=2).stderr


@pytest.mark.parametrize(
    ("engine", "said"), [("local", "uses no scheduler"), ("dask", "no certificate is set")]
)
def test_a_scheduler_that_cannot_be_used_is_refused_before_connecting(calc, engine, said):
    calc.configure(arms={"a": {"harness": "noop"}})
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tls://127.0.0.1:{server.getsockname()[1]}"
        assert said in calc.cli("run", "--engine", engine, "--scheduler", address, code=2).stderr


def test_reading_a_cached_result_counts_as_using_it(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_CACHE", str(tmp_path))
    cache = Cache()
    for key in ("used", "idle"):
        cache.write("proofs", key, b"x")
        os.utime(tmp_path / "proofs" / key, (0, 0))
    cache.read("proofs", "used")
    assert cli_json("cache", "prune")["freed_bytes"] is not None
    assert [path.name for path in (tmp_path / "proofs").iterdir()] == ["used"]
