"""Mining against harnesslab, with two jobs each.

    python benchmarks/mining.py REPOSITORY [--last 200]

For a Python repository that needs only pytest, such as a clone of click. Our first pass over a
repository is not timed: it downloads the packages, and nothing else of it is kept.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from peers import (
    FAIRTRIAL,
    KEPT,
    Cost,
    cache_with_downloads,
    clone,
    git,
    install,
    measure,
    pytest_command,
)


def ours(repository: Path, work: Path, last: int) -> tuple[Cost, int]:
    cache = cache_with_downloads("mining")
    command = [FAIRTRIAL, "mine", "--last", str(last), "--jobs", "2"]
    cost = measure(command, clone(repository, work), {"FAIRTRIAL_CACHE": cache})
    return cost, len(list(work.glob(".fairtrial/suite/tasks/*/")))


def theirs(repository: Path, work: Path, last: int) -> tuple[Cost, int]:
    command = [install("harnesslab") / "harnesslab", "suite", "mine", clone(repository, work)]
    command += ["-o", work / "suite", "--max-commits", str(last), "-p", "2"]
    command += ["--test-command", pytest_command("{tests}")]
    cost = measure(command, work, {"HARNESSLAB_HOME": work / ".lab"})
    return cost, len(list(work.glob("suite/tasks/*.yaml")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--last", type=int, default=200)
    options = parser.parse_args()
    mark = KEPT / f"downloaded-{git(options.repository, 'rev-parse', 'HEAD')}-{options.last}"
    with tempfile.TemporaryDirectory() as scratch:
        if not mark.exists():
            ours(options.repository, Path(scratch, "first"), options.last)
            mark.touch()
        each = []
        for name, mine in (("fairtrial", ours), ("harnesslab", theirs)):
            cost, tasks = mine(options.repository, Path(scratch, name), options.last)
            print(
                f"{name}: {tasks} tasks, {cost.wall:.0f} s wall, {cost.cpu:.0f} s CPU", flush=True
            )
            each.append(Cost(cost.wall / tasks, cost.cpu / tasks))
    wall, cpu = each[0].wall / each[1].wall, each[0].cpu / each[1].cpu
    print(f"for each task: wall {wall:.2f}×, CPU {cpu:.2f}×")


if __name__ == "__main__":
    main()
