"""Mining again, and after an interruption."""

import signal
import subprocess
import time

import pytest
from support.mining import feature
from support.repos import COMMAND, start


def test_mining_is_incremental_and_writes_only_to_its_own_folder(calc):
    calc.write({"untracked.txt": "mine"})

    def outside():
        paths = [p for p in calc.root.rglob("*") if ".fairtrial" not in p.parts]
        return {path: path.stat().st_mtime_ns for path in paths}

    calc.commit("Add one", feature("one"))
    before = outside()
    mined = calc.mine()
    assert len(mined.tasks) == 3
    assert mined.new == 1
    assert outside() == before
    assert calc.git("status", "--porcelain") == ""


def test_reading_further_back_is_advised_only_if_there_are_older_commits(calc):
    def said(*options):
        return " ".join(calc.cli("mine", *options).stdout.split())

    assert "`fairtrial mine --want 100` reads further back" in said("--last", "2")
    assert "There are no older commits" in said()
    assert "There are no older commits" in said("--since", "2000-01-01")


@pytest.mark.slow
def test_ctrl_c_keeps_finished_tasks_and_the_next_call_goes_on(repo):
    start(repo)
    for name in ("one", "two", "three"):
        repo.commit(f"Add {name}", feature(name))
    with subprocess.Popen(
        [*COMMAND, "mine", "-j1"], cwd=repo.root, stderr=subprocess.PIPE
    ) as child:
        while not list(repo.root.glob(".fairtrial/suite/tasks/[!.]*")) and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.stderr.read()
    assert child.returncode == 130
    mined = repo.mine()
    assert len(mined.tasks) == 3
    assert mined.new < 3
