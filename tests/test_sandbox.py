"""What every sandbox must do."""

import os
import threading
import time
import uuid
from pathlib import Path

import pytest
from support.sandboxes import KINDS, open_kind, survivors

from fairtrial.errors import Cancelled
from fairtrial.files.ownership import make_folder
from fairtrial.files.trees import EXECUTABLE, SYMLINK, File, list_files
from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.base import HOME, ForwardedPort, Job, Mount
from fairtrial.sandbox.disk import OverlayDisk

HOG = "python3 -c 'import time; x = bytearray(b\"x\") * (400 << 20); time.sleep(20)'"


@pytest.fixture(params=KINDS)
def sandbox(request, cache, kept):
    with open_kind(request.param, cache, kept) as opened:
        yield opened


@pytest.fixture
def isolated(sandbox):
    if not sandbox.isolation.isolated:
        pytest.skip("this sandbox does not isolate")
    return sandbox


@pytest.fixture
def layer(tmp_path):
    folder = make_folder(tmp_path / "layer")
    names = ("project/keep", "project/old", "project/pkg/a", "project/pkg/deep/b")
    OverlayDisk(folder, []).lay({name: File(name.encode()) for name in names})
    return folder


def job(script, limits=None, **options):
    return Job(["bash", "-c", script], Envelope(**(limits or {})), **{"folder": HOME, **options})


def run(sandbox, *args, **options):
    with sandbox.run(job(*args, **options)) as done:
        return done


def test_gives_input_variables_and_files_and_returns_output_and_exit_code(sandbox, layer):
    files = {"project/run": File(b"#!/bin/sh\necho ran\n", EXECUTABLE), "project/old": None}
    script = "cat; echo $WORD >&2; cd project; ./run; cat keep; ls old 2>/dev/null; exit 7"
    done = run(sandbox, script, layers=[layer], files=files, stdin=b"in\n", variables={"WORD": "w"})
    assert sorted(done.log.split()) == ["in", "project/keep", "ran", "w"]
    assert (done.exit_code, done.limit) == (7, None)


def test_a_missing_program_is_the_commands_failure(sandbox):
    with sandbox.run(Job(["no-such-program"], Envelope(), folder=HOME)) as done:
        assert done.exit_code in (126, 127)


def test_reports_every_kind_of_change_and_leaves_the_layer_alone(sandbox, layer):
    before = {name: (layer / name).read_bytes() for name in list_files(layer)}
    script = """cd project; echo new >new; rm old; rm -r pkg; mkdir pkg; echo again >pkg/a
        ln -s /etc/passwd link; mkfifo pipe; mkdir shut; echo s >shut/s; chmod 0 shut/s shut"""
    with sandbox.run(job(script, layers=[layer])) as done:
        touched = dict(done.disk.touched("project", lambda *_: False))
        assert done.disk.written("project/link", 99) == File(b"/etc/passwd", SYMLINK)
        assert done.disk.written("project/shut/s", 99) == File(b"s\n")
    present = {path.removeprefix("project/") for path, size in touched.items() if size is not None}
    assert present == {"new", "pkg/a", "link", "shut/s"}
    assert {p for p, size in touched.items() if size is None} == {
        "project/old",
        "project/pkg/deep/b",
    }
    assert before == {name: (layer / name).read_bytes() for name in list_files(layer)}


def test_a_link_left_by_the_job_is_never_followed(sandbox, layer, tmp_path):
    (tmp_path / "secret").write_text("secret")
    with sandbox.run(job(f"rm -r project; ln -s {tmp_path} project", layers=[layer])) as done:
        assert done.disk.written("project/secret", 99) is None
        assert {size for _, size in done.disk.touched("project", lambda *_: False)} == {None}


def test_what_one_job_writes_can_be_a_layer_for_the_next(sandbox, tmp_path):
    with sandbox.run(job("mkdir -p kept/in lost; echo $HOME >kept/in/f; touch lost/f")) as done:
        done.disk.freeze(made := make_folder(tmp_path / "made"), keep=["kept"])
    assert run(sandbox, '[ "$(cat kept/in/f)" = $HOME -a ! -e lost ]', layers=[made]).exit_code == 0


def test_a_child_and_a_setsid_grandchild_do_not_outlive_the_time_limit(sandbox):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    script = f"trap '' TERM INT HUP; sleep {marker} & (setsid sleep {marker} &); echo up; wait"
    done = run(sandbox, script, {"timeout": 1})
    assert (done.limit, done.exit_code, done.log) == ("timeout", None, "up\n")
    assert not survivors(marker)


def test_a_daemon_ends_with_its_job(sandbox):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    assert run(sandbox, f"(setsid sleep {marker} &); sleep 0.1").exit_code == 0
    assert not survivors(marker)


def test_memory_kills_are_told_from_exit_137(sandbox):
    limits = {"memory": "100MiB"}
    assert run(sandbox, HOG, limits).limit == "out_of_memory"
    for script in ("exit 137", "kill -9 $$"):
        done = run(sandbox, script, limits)
        assert (done.exit_code, done.limit) == (137, None)


def test_a_memory_kill_that_the_job_survives_is_counted_but_is_not_its_end(sandbox):
    if sandbox.isolation.enforced["memory"] != "kernel":
        pytest.skip("polling ends the whole job")
    done = run(sandbox, f"{HOG}; exit 0", {"memory": "100MiB"})
    assert (done.exit_code, done.limit, done.resources.memory_kills) == (0, None, 1)


def test_cpu_is_throttled_at_the_ceiling(sandbox):
    if sandbox.isolation.enforced["cpus"] != "kernel":
        pytest.skip("needs the cpu controller")
    done = run(sandbox, "while :; do :; done", {"cpus": 0.1, "timeout": 1})
    assert done.resources.throttled_seconds > 0


def test_forking_past_the_limit_ends_as_process_limit(sandbox):
    script = "exec python3 -c 'import os, time\nwhile os.fork(): time.sleep(0.005)\ntime.sleep(30)'"
    assert run(sandbox, script, {"processes": 20, "timeout": 30}).limit == "process_limit"


def test_endless_output_ends_as_output_limit_and_is_not_all_kept(sandbox):
    done = run(sandbox, "yes", {"output": "10MiB"})
    assert done.limit == "output_limit"
    assert len(done.output) < 5 << 20


@pytest.mark.parametrize(
    "script",
    [
        "cat /dev/zero >big",
        "i=0; while :; do i=$((i+1)); head -c 1M /dev/zero >${TMPDIR:-/tmp}/$i; done",
    ],
)
def test_filling_the_disk_ends_as_out_of_disk(sandbox, script):
    assert run(sandbox, script, {"disk": "20MiB", "timeout": 30}).limit == "out_of_disk"


def test_a_door_carries_connections_both_ways(sandbox):
    def echo(connection):
        def serve():
            with connection:
                connection.setblocking(True)
                connection.sendall(connection.recv(100).upper())

        threading.Thread(target=serve).start()

    door = ForwardedPort(echo)
    script = f"for i in a b; do exec 3<>/dev/tcp/127.0.0.1/{door.port}; echo $i >&3; cat <&3; done"
    assert run(sandbox, script, doors=[door]).log == "A\nB\n"
    door.close()


def test_should_stop_ends_the_job(sandbox):
    done = run(sandbox, "sleep 600", should_stop=lambda: True)
    assert (done.exit_code, done.limit) == (None, None)


def test_cancel_ends_running_and_later_jobs(sandbox):
    threading.Timer(0.3, sandbox.cancel).start()
    for script in ("sleep 600", "true"):
        with pytest.raises(Cancelled):
            run(sandbox, script)
        time.sleep(0.05)


def test_the_hosts_variables_are_not_inherited(sandbox, monkeypatch):
    monkeypatch.setenv("PLANTED", "planted-value")
    assert "planted-value" not in run(sandbox, "env").log


def test_there_is_no_network_and_no_view_of_the_host(isolated, model, tmp_path):
    (tmp_path / "secret").write_text("secret")
    port = model.url.rpartition(":")[2]
    script = f"""(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo connected
        cat {tmp_path}/secret {Path.home()}/.profile /etc/shadow 2>/dev/null
        tail -n +3 /proc/net/dev | grep -v lo:; [ -e /proc/{os.getpid()}/cwd ] && echo process"""
    assert run(isolated, script).log == ""


def test_mounts_are_read_only_and_hidden_paths_are_empty(isolated, tmp_path):
    (tmp_path / "tool/copy").mkdir(parents=True)
    (tmp_path / "tool/copy/answer").write_text("answer")
    (tmp_path / "tool/note").write_text("note")
    (tmp_path / "tool").chmod(0o700)
    script = (
        "cd /opt/t; cat note; ls copy; touch new /usr/new 2>/dev/null; ls new /usr/new 2>/dev/null"
    )
    place = tmp_path / "tool"
    options = {"mounts": [Mount.in_place(place)], "hidden": [place / "copy"]}
    assert run(isolated, script.replace("/opt/t", str(place)), **options).log == "note"


def test_a_path_is_hidden_in_a_mount_that_comes_from_a_hidden_folder(isolated, tmp_path):
    tool = tmp_path / "cache/tool"
    (tool / "copy").mkdir(parents=True)
    (tool / "copy/answer").write_text("answer")
    (tool / "note").write_text("note")
    options = {"mounts": [Mount(tool, "/opt/t")], "hidden": [tmp_path / "cache", tool / "copy"]}
    assert run(isolated, "cd /opt/t; cat note copy/answer 2>/dev/null", **options).log == "note"
