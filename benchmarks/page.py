"""How long Chromium takes to open a report of 2,000 long trials, against one of 20.

    python benchmarks/page.py

Each trial has a patch and 40 steps, made of lines drawn from Python's own library.
"""

from __future__ import annotations

import argparse
import functools
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from fairtrial.features.report.html.page import render
from fairtrial.features.report.overview import leaders
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial, TrialArtifacts
from fairtrial.features.results.table import ResultsTable
from fairtrial.records.transcript import Step, ToolCall, Transcript

ARMS, TRIALS = ("a", "b", "c", "d"), 5
LINES = [
    line
    for path in sorted(Path(argparse.__file__).parent.glob("*.py"))
    for line in path.read_text("utf-8").splitlines()
]


def work(seed: int) -> TrialArtifacts:
    draw = random.Random(seed)

    def text(lines: int) -> str:
        start = draw.randrange(len(LINES) - lines)
        return "\n".join(LINES[start : start + lines])

    steps = [
        Step("agent", text(3), calls=[ToolCall("", "bash", {"command": text(1)}, text(30))])
        for _ in range(40)
    ]
    return TrialArtifacts(Transcript(steps=steps), text(60), text(10))


def page(tasks: int) -> str:
    draw = random.Random(1)
    trials = [
        Trial(
            arm,
            f"t{task}",
            number,
            draw.random() < 0.5,
            cost_usd=draw.random(),
            work=functools.partial(work, draw.getrandbits(32)),
        )
        for arm in ARMS
        for task in range(tasks)
        for number in range(TRIALS)
    ]
    infos = {f"t{task}": TaskInfo() for task in range(tasks)}
    table = ResultsTable(Source("made up", {arm: ArmInfo(arm) for arm in ARMS}, infos, trials))
    return render(leaders(table, score(table)))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        browser, medians = driver.chromium.launch(executable_path=shutil.which("chromium")), []
        for tasks in (1, 100):
            (path := Path(scratch, f"{tasks}.html")).write_text(page(tasks), "utf-8")
            times = []
            for _ in range(5):
                tab, started = browser.new_page(), time.perf_counter()
                tab.goto(path.as_uri())
                tab.wait_for_selector("#grid button")
                times.append(time.perf_counter() - started)
                tab.close()
            medians.append(statistics.median(times))
            size = path.stat().st_size / 2**20
            print(f"{tasks * len(ARMS) * TRIALS:,} trials, {size:.1f} MiB: {medians[-1]:.2f} s")
    print(f"{medians[1] / medians[0]:.1f}×")


if __name__ == "__main__":
    main()
