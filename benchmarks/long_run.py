"""The supervisor's memory over a long run of trials that do nothing.

    python benchmarks/long_run.py REPOSITORY [--trials 10000]

The repository must have been mined. The run is kept in it, like any other. Linux only.
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from fairtrial.features.run.run import RunOptions, run
from fairtrial.output.progress import Progress
from fairtrial.project import Project


class Memory(Progress):
    def __init__(self) -> None:
        self.done, self.total, self.readings = 0, 0, list[float]()

    def stage(self, title: str, total: int) -> None:
        self.done, self.total, self.readings = 0, total, []

    def step(self, status: str = "") -> None:
        self.done += 1
        if self.total >= 10 and self.done % (self.total // 10) == 0:
            found = re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
            self.readings.append(int(found[1] if found else 0) / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--trials", type=int, default=10_000)
    options, memory = parser.parse_args(), Memory()
    run(
        Project(options.repository),
        RunOptions(["noop"], options.trials // 10, sample=10, new=True),
        memory,
    )
    print(
        f"MiB after each tenth of {memory.total:,} trials:",
        *(f"{size:.1f}" for size in memory.readings),
    )
    print(f"last against first: {memory.readings[-1] / memory.readings[0]:.2f}×")


if __name__ == "__main__":
    main()
