"""Time and memory of `fairtrial report` as a table of results grows.

python benchmarks/tables.py
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def write(path: Path, rows: int) -> None:
    draw = random.Random(1)
    with open(path, "w") as stream:
        print(
            "arm,task,trial,resolved,model,harness,category,cost_usd,tokens_in,tokens_out,seconds",
            file=stream,
        )
        for row in range(rows):
            arm, trial, task = row % 20, row // 20 % 5, row // 100
            labels = [
                f"arm-{arm}",
                f"task-{task}",
                trial,
                draw.random() < 0.3 + arm / 50,
                f"m{arm // 4}",
                f"h{arm % 4}",
                f"c{task % 4}",
            ]
            used = [
                f"{draw.random() * 5:.4f}",
                draw.randrange(10**6),
                draw.randrange(10**4),
                draw.randrange(9000) / 10,
            ]
            print(*labels, *used, sep=",", file=stream)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, previous = Path(folder, "results.csv"), 0.0
        for rows in (250_000, 500_000, 1_000_000):
            write(path, rows)
            started = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", "fairtrial", "report", path], stdout=subprocess.DEVNULL
            )
            _, status, used = os.wait4(process.pid, 0)
            assert status == 0
            seconds = time.perf_counter() - started
            ratio = f", {seconds / previous:.2f}× the time of half as many" if previous else ""
            print(f"{rows:>9,} rows: {seconds:.1f} s, {used.ru_maxrss / 1024:.0f} MiB{ratio}")
            previous = seconds


if __name__ == "__main__":
    main()
