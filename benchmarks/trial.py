"""One trial against harnesslab and homefield, on the same changes, one at a time.

    python benchmarks/trial.py REPOSITORY [--tasks 5] [--trials 10]

For a Python repository that needs only pytest, such as a clone of click. Our agent is isolated,
and makes a wrong edit that differs each time, so no grade is reused. Theirs do nothing, in no
sandbox. A trial's time is what further trials add to a run, so no tool is charged for starting.
"""

from __future__ import annotations

import argparse
import functools
import json
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from peers import FAIRTRIAL, Cost, clone, git, install, measure, pytest_command

from fairtrial.project import Project
from fairtrial.records.task import Task

Runner = Callable[[int], Cost]


def changes(work: Path) -> Iterator[tuple[Task, str]]:
    """The newest tasks that are one commit each, as the peers mine no others."""
    measure([FAIRTRIAL, "mine", "--last", "20"], work, {})
    for task in sorted(Project(work).suite.tasks(), key=lambda task: task.facts.date, reverse=True):
        commits = git(work, "rev-list", "--no-merges", f"{task.facts.base}..{task.facts.commit}")
        if len(commits.split()) == 1:
            yield task, commits


def ours(work: Path, task: Task) -> Runner:
    source = re.findall(r"(?m)^\+\+\+ b/(.*\.py)$", (task.fix or b"").decode())[0]
    edit = f'echo "WRONG = $(date +%s%N)" >> {source}'
    (work / "fairtrial.yaml").write_text(json.dumps({"arms": {"wrong": {"command": edit}}}))

    def run(trials: int) -> Cost:
        command = [
            FAIRTRIAL,
            "run",
            "--tasks",
            task.id,
            "--include-flagged",
            "--trials",
            str(trials),
        ]
        cost = measure([*command, "--jobs", "1", "--new", "--yes"], work, {})
        done = Project(work).runs.find()
        grades = [h.counted.grading for h in done.histories() if h.counted]
        assert done.manifest.machine.sandbox.isolated and len(grades) == trials
        assert all(g and g.grade == "incorrect" and not g.cached for g in grades)
        return cost

    return run


def harnesslab(work: Path) -> Runner | None:
    program, home = install("harnesslab") / "harnesslab", {"HARNESSLAB_HOME": work / ".lab"}
    command = [program, "suite", "mine", work, "-o", "suite", "--max-commits", "1"]
    limits = ["--max-files", "100", "--max-lines", "10000"]
    measure([*command, *limits, "--test-command", pytest_command("{tests}")], work, home, allowed=1)
    if not any(work.glob("suite/tasks/*.yaml")):
        return None
    run = [program, "run", "suite/suite.yaml", "-v", "fake-noop", "-p", "1", "--yes", "-r"]
    return lambda trials: measure([*run, str(trials)], work, home)


def homefield(work: Path) -> Runner | None:
    program, tests = install("homefield") / "homefield", pytest_command("{files}")
    command = [program, "mine", "--since", git(work, "log", "-1", "--format=%cI"), "--limit", "1"]
    measure([*command, "--stability-runs", "1", "--test-cmd", tests], work, {}, allowed=1)
    if git(work, "rev-parse", "HEAD") not in (work / ".homefield/tasks.jsonl").read_text():
        return None
    run = [program, "run", "--agent", "idle=cmd:true", "--attempts"]
    return lambda trials: measure([*run, str(trials)], work, {})


def seconds_each(run: Runner, trials: int) -> float:
    run(1)
    return (run(1 + trials).wall - min(run(1).wall for _ in range(2))) / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--tasks", type=int, default=5)
    parser.add_argument("--trials", type=int, default=10)
    options, rows = parser.parse_args(), list[list[float]]()
    print(f"{'seconds':20} fairtrial harnesslab homefield")
    with tempfile.TemporaryDirectory() as scratch:
        copy = functools.partial(clone, options.repository)
        for task, commit in changes(work := copy(Path(scratch, options.repository.resolve().name))):
            lab = harnesslab(copy(Path(scratch, f"lab-{commit}"), commit))
            if lab and (field := homefield(copy(Path(scratch, f"field-{commit}"), commit))):
                rows.append(
                    [seconds_each(run, options.trials) for run in (ours(work, task), lab, field)]
                )
                print(f"{task.id:20}", *(f"{each:9.2f}" for each in rows[-1]), flush=True)
            if len(rows) == options.tasks:
                break
    means = [statistics.mean(column) for column in zip(*rows, strict=True)]
    print(f"{'mean':20}", *(f"{each:9.2f}" for each in means))
    print(f"{means[0] / means[1]:.2f}× harnesslab, {means[0] / means[2]:.2f}× homefield")


if __name__ == "__main__":
    main()
