"""Two Dask workers, in processes and with caches of their own, on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest
from support.arms import talker
from support.model import runs
from support.repos import FIX_ADD

from fairtrial.errors import FairtrialError
from fairtrial.files.cache import Cache, Scratch
from fairtrial.sandbox.container.tool import sweep_leftovers

pytestmark = pytest.mark.slow
DASK = [str(Path(sys.executable).with_name("dask"))]


@pytest.fixture
def cluster(tmp_path, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    processes = {
        "scheduler": subprocess.Popen([*DASK, "scheduler", "--host", address, *local], **quiet)
    }
    for name in ("one", "two"):
        options = ["--name", name, "--host", "127.0.0.1", "--no-nanny", "--nthreads", "1", *local]
        env = os.environ | {"FAIRTRIAL_CACHE": str(tmp_path / name)}
        processes[name] = subprocess.Popen([*DASK, "worker", address, *options], env=env, **quiet)
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
        for name in ("one", "two"):
            Scratch(Cache(tmp_path / name), sweep_leftovers).close()


def test_workers_grade_as_this_machine_does_with_keys_of_their_own(
    calc, cluster, model, monkeypatch
):
    model.script = runs(FIX_ADD)
    calc.configure(
        arms={"agent": talker(), "best": {"harness": "reference"}},
        providers=model.providers,
        trials=2,
    )
    calc.run()
    local = {attempt.key: attempt.grade for attempt in calc.attempts()}
    monkeypatch.delenv("TEST_KEY")
    manifest = calc.run(scheduler=cluster[0], new=True).run.manifest
    assert {attempt.key: attempt.grade for attempt in calc.attempts()} == local
    spread = Counter((attempt.worker, attempt.arm) for attempt in calc.attempts())
    assert all(spread[worker, "agent"] == spread[worker, "best"] > 0 for worker in ("one", "two"))
    assert manifest.workers.keys() == {"one", "two"}

    calc.configure(arms={"best": {"harness": "reference"}}, envelope={"cpus": 4000})
    with pytest.raises(FairtrialError, match=r"needs 4000 CPUs.* worker"):
        calc.run(scheduler=cluster[0])


def test_killing_a_worker_loses_no_result_and_repeats_no_finished_trial(calc, cluster, model):
    model.script = runs(f"sleep 0.5; {FIX_ADD}")
    calc.configure(arms={"agent": talker()}, providers=model.providers, trials=10)

    def finished():
        return [
            attempt for attempt in (calc.attempts() if calc.project.runs.all() else ()) if attempt
        ]

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(calc.run, "add", scheduler=cluster[0])
        while not running.done() and not any(attempt.worker == "one" for attempt in finished()):
            time.sleep(0.05)
        before = finished()
        cluster[1]["one"].kill()
        assert running.result().remaining == 0
    assert all(attempt in calc.attempts() for attempt in before)
    assert [attempt.grade for attempt in calc.attempts()] == ["resolved"] * 10
    lost = sum(len(history.attempts) - 1 for history in calc.project.runs.find().histories())
    assert lost <= 1
    assert sum(not request.results for request in model.requests) <= 10 + lost
