"""Our own CPU for each trial, in a small and a large repository, against Inspect's and Podman's.

    python benchmarks/overhead.py [--trials 100]

The agent and the tests are a line of shell each, and their CPU is counted as ours. The agent's
edit differs each time, so every trial uses three sandboxes. The second pair of rows is for a
repository tested with pytest, and counts only the supervisor, which is where size could tell.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

from peers import git, install, measure

from fairtrial.features.mine.mine import mine
from fairtrial.features.run.run import RunOptions, run
from fairtrial.files.cache import Cache
from fairtrial.files.ownership import remove_tree
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.sandbox.container.tool import ContainerTool, sweep_leftovers

WARM_UP = 5
SHELL = (
    'grep -q "VALUE = 2" value.py && echo "ok 1 - value" || echo "not ok 1 - value"; echo 1..1\n'
)
PYTEST = "import value\n\n\ndef test_value():\n    assert value.VALUE == 2\n"
INSPECT = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match
replies = [ModelOutput.from_content("mockllm/model", "no") for _ in range(int(sys.argv[1]))]
for reply in replies:
    reply.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
task = Task([Sample("go", target="yes") for _ in replies], scorer=match(), sandbox="local")
model = get_model("mockllm/model", custom_outputs=replies)
assert eval(task, model=model, display="none")[0].status == "success"
"""


class Clock(Progress):
    """Reads the supervisor's CPU time, and that of all the processes beneath it, at each trial."""

    def __init__(self) -> None:
        self.readings: list[tuple[float, float]] = []

    def stage(self, title: str, total: int) -> None:
        self.readings, self.total = [], total

    def step(self, status: str = "") -> None:
        is_read = len(self.readings) + 1 in (WARM_UP, self.total)
        self.readings.append((time.process_time(), with_descendants(os.getpid()) if is_read else 0))

    def each(self, everything: bool) -> float:
        first, last = self.readings[WARM_UP - 1][everything], self.readings[-1][everything]
        return (last - first) / (len(self.readings) - WARM_UP)


def with_descendants(pid: int) -> float:
    """Those that have ended are in their parents' counters, and the rest are asked."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()

    def ticks(pid: int) -> int:
        children = (child for child, fields in stats.items() if int(fields[1]) == pid)
        return sum(map(int, stats[pid][11:15])) + sum(map(ticks, children))

    return ticks(pid) / os.sysconf("SC_CLK_TCK")


def repository(root: Path, files: int, is_python: bool) -> None:
    def commit(message: str, written: dict[str, str]) -> None:
        for name, text in written.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        git(root, "add", "-A")
        git(root, "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", message)

    git(root.parent, "init", "-q", root)
    git(root, "config", "gc.auto", "0")
    filler = {f"lib/part{n // 100}/file{n}.py": f"NUMBER = {n}\n" for n in range(files)}
    commit("Begin", filler | {"value.py": "VALUE = 1\n", "requirements.txt": "pytest\n"})
    tests = {"tests/test_value.py": PYTEST} if is_python else {"tests/value.test.sh": SHELL}
    commit("Make the value 2, as it is wrongly 1", {"value.py": "VALUE = 2\n", **tests})
    config: dict[str, object] = {
        "arms": {"wrong": {"command": 'echo "# $(date +%s%N)" >> value.py'}}
    }
    config |= {} if is_python else {"tests": {"command": "sh tests/value.test.sh"}}
    (root / "fairtrial.yaml").write_text(json.dumps(config))


def ours(scratch: Path, files: int, trials: int, is_python: bool) -> float:
    repository(root := scratch / f"repository-{files}-{is_python}", files, is_python)
    project, clock = Project(root, Cache(scratch / "cache")), Clock()
    mine(project, last=1)
    done = run(project, RunOptions(trials=WARM_UP + trials, jobs=1, flagged=True), clock).run
    grades = [history.counted.grading for history in done.histories() if history.counted]
    assert all(grade and grade.grade == "incorrect" and not grade.cached for grade in grades)
    return clock.each(everything=not is_python)


def podman_cpu(scratch: Path) -> float:
    """Return the least CPU of a container that does nothing, in a cgroup beneath our own."""
    tool = ContainerTool("podman")
    try:
        options = [*tool.ownership_options(scratch), "--rm", "--network=none"]
        command = [tool.program, "run", *options, "--rootfs", "/:O", "true"]
        return min(measure(command, scratch, {}).cpu for _ in range(5))
    finally:
        sweep_leftovers(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials, scratch = parser.parse_args().trials, Path(tempfile.mkdtemp())
    try:
        for title, is_python in (("all processes", False), ("supervisor, with pytest", True)):
            small, large = (ours(scratch, files, trials, is_python) for files in (200, 50_000))
            print(
                f"{title}: {1e3 * small:.0f} ms with 200 files, {1e3 * large:.0f} ms with 50,000",
                end="",
            )
            print(f": {large / small:.2f}×", flush=True)
        inspect = [install("inspect") / "python", "-c", INSPECT]
        _, few, many = (
            measure([*inspect, str(n)], scratch, {}).cpu for n in (1, 1, 1 + 3 * trials)
        )
        print(f"Inspect, not isolated: {1e3 * (many - few) / (3 * trials):.0f} ms")
        if shutil.which("podman"):
            print(f"one Podman container: {1e3 * podman_cpu(scratch):.0f} ms")
    finally:
        remove_tree(scratch)


if __name__ == "__main__":
    main()
