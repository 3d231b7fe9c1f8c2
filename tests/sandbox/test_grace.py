"""Measuring and removing a job's files give way to an interruption."""

import subprocess
import threading

import pytest
from support.jobs import job

from fairtrial.errors import Cancelled
from fairtrial.files.cache import Cache
from fairtrial.files.ownership import remove_tree
from fairtrial.sandbox import grace
from fairtrial.sandbox.guards import DiskQuota
from fairtrial.sandbox.unconfined import Unconfined


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(grace, "GRACE_SECONDS", 0)


def test_measuring_the_disk_ends_at_an_interruption(tmp_path):
    cancelled = threading.Event()
    quota = DiskQuota(tmp_path, 1000, grace.Grace(cancelled))
    (tmp_path / "file").write_bytes(b"x" * 50_000)
    assert quota.is_spent(exact=True)
    cancelled.set()
    with pytest.raises(Cancelled):
        quota.is_spent(exact=True)


def test_what_an_interrupted_clean_up_leaves_is_swept_at_the_next_start(tmp_path):
    cache = Cache(tmp_path)  # In the shared one, another test's start could sweep it first.
    sandbox = Unconfined(cache)
    with sandbox.run(job("mkdir shut; touch shut/file; chmod 0 shut")) as finished:
        sandbox.cancel()
    sandbox.close()
    assert finished.disk.root.exists()
    Unconfined(cache).close()
    assert not sandbox.scratch.path.exists()


def test_no_removal_is_started_once_the_time_is_over(tmp_path, monkeypatch):
    """A program that is started and then killed may finish first, when the machine is busy."""
    started = []
    popen = subprocess.Popen

    def record(command, **options):
        started.append(command)
        return popen(command, **options)

    monkeypatch.setattr(subprocess, "Popen", record)
    remove_tree(tmp_path, lambda: True)
    assert started == []
    remove_tree(tmp_path, lambda: False)
    assert started == [["rm", "-rf", "--", str(tmp_path)]]


@pytest.mark.parametrize("should_stop", [None, lambda: False])
def test_removal_follows_no_link(tmp_path, should_stop):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").touch()
    (tmp_path / "link").symlink_to("kept")
    remove_tree(tmp_path / "link", should_stop)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "kept"]
