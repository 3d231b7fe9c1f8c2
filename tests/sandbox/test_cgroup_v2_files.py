"""The files of cgroup v2."""

import os

from fairtrial.records.envelope import Envelope
from fairtrial.sandbox import cgroups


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
    assert group.join_files == [str(job / "cgroup.procs")]
