"""Each limit of the envelope ends a job, and is named as the reason."""

import uuid

import pytest
from support.jobs import run
from support.sandboxes import survivors

HOG = "python3 -c 'import time; x = bytearray(b\"x\") * (400 << 20); time.sleep(20)'"


def test_a_child_and_a_setsid_grandchild_do_not_outlive_the_time_limit(sandbox):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    script = f"trap '' TERM INT HUP; sleep {marker} & (setsid sleep {marker} &); echo up; wait"
    finished = run(sandbox, script, {"timeout": 2})
    assert finished.limit == "timeout"
    assert finished.exit_code is None
    assert finished.log == "up\n"
    assert not survivors(marker)


def test_memory_kills_are_told_from_exit_137(sandbox):
    limits = {"memory": "100MiB"}
    assert run(sandbox, HOG, limits).limit == "out_of_memory"
    for script in ("exit 137", "kill -9 $$"):
        finished = run(sandbox, script, limits)
        assert finished.exit_code == 137
        assert finished.limit is None


def test_a_memory_kill_leaves_nothing_in_the_current_folder(sandbox, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert run(sandbox, HOG, {"memory": "100MiB"}).limit == "out_of_memory"
    assert not list((tmp_path / "here").iterdir())


def test_a_memory_kill_that_the_job_survives_is_counted_but_is_not_its_end(sandbox):
    if sandbox.isolation.enforced["memory"] != "kernel":
        pytest.skip("polling ends the whole job")
    finished = run(sandbox, f"{HOG}; exit 0", {"memory": "100MiB"})
    assert finished.exit_code == 0
    assert finished.limit is None
    assert finished.resources.memory_kills == 1


def test_cpu_is_throttled_at_the_ceiling(sandbox):
    if sandbox.isolation.enforced["cpus"] != "kernel":
        pytest.skip("needs the cpu controller")
    finished = run(sandbox, "while :; do :; done", {"cpus": 0.1, "timeout": 1})
    assert finished.resources.throttled_seconds > 0


def test_forking_past_the_limit_ends_as_process_limit(sandbox):
    script = "exec python3 -c 'import os, time\nwhile os.fork(): time.sleep(0.005)\ntime.sleep(30)'"
    assert run(sandbox, script, {"processes": 20, "timeout": 30}).limit == "process_limit"


def test_endless_output_ends_as_output_limit_and_is_not_all_kept(sandbox):
    finished = run(sandbox, "yes", {"output": "10MiB"})
    assert finished.limit == "output_limit"
    assert len(finished.output) < 5 << 20


@pytest.mark.parametrize(
    "script",
    [
        "cat /dev/zero >big",
        "i=0; while :; do i=$((i+1)); head -c 1M /dev/zero >${TMPDIR:-/tmp}/$i; done",
    ],
)
def test_filling_the_disk_ends_as_out_of_disk(sandbox, script):
    assert run(sandbox, script, {"disk": "20MiB", "timeout": 30}).limit == "out_of_disk"
