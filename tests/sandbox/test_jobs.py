"""A job's input, output and ports, and how it is stopped."""

import threading
import time
import uuid

import pytest
from support.jobs import run
from support.sandboxes import survivors

from fairtrial.errors import Cancelled
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import EXECUTABLE, File
from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.base import ForwardedPort, Job


def test_gives_input_variables_and_files_and_returns_output_and_exit_code(sandbox, layer):
    files = {"project/run": File(b"#!/bin/sh\necho ran\n", EXECUTABLE), "project/old": None}
    script = "cat; echo $WORD >&2; cd project; ./run; cat keep; ls old 2>/dev/null; exit 7"
    finished = run(
        sandbox, script, layers=[layer], files=files, stdin=b"in\n", variables={"WORD": "w"}
    )
    assert sorted(finished.log.split()) == ["in", "project/keep", "ran", "w"]
    assert finished.exit_code == 7
    assert finished.limit is None


def test_a_missing_program_is_the_commands_failure(sandbox):
    with sandbox.run(Job(["no-such-program"], Envelope(), folder=HOME)) as finished:
        assert finished.exit_code in (126, 127)


def test_a_forwarded_port_carries_connections_both_ways(sandbox):
    def echo(connection):
        def serve():
            with connection:
                connection.setblocking(True)
                connection.sendall(connection.recv(100).upper())

        threading.Thread(target=serve).start()

    forwarded = ForwardedPort(echo)
    script = (
        f"for i in a b; do exec 3<>/dev/tcp/127.0.0.1/{forwarded.port}; echo $i >&3; cat <&3; done"
    )
    assert run(sandbox, script, forwarded_ports=[forwarded]).log == "A\nB\n"
    forwarded.close()


def test_should_stop_ends_the_job(sandbox):
    finished = run(sandbox, "sleep 600", should_stop=lambda: True)
    assert finished.exit_code is None
    assert finished.limit is None


def test_cancel_ends_running_and_later_jobs(sandbox):
    threading.Timer(0.3, sandbox.cancel).start()
    for script in ("sleep 600", "true"):
        with pytest.raises(Cancelled):
            run(sandbox, script)
        time.sleep(0.05)


def test_a_daemon_ends_with_its_job(sandbox):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    assert run(sandbox, f"(setsid sleep {marker} &); sleep 0.1").exit_code == 0
    assert not survivors(marker)
