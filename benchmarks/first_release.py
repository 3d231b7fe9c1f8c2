"""The CPU of `mine`, and of `check`, against the first release's, with two jobs each.

    python benchmarks/first_release.py REPOSITORY [--last 200] [--check [GLOB]]

Each version mines its own suite, starting with an empty cache, so each pays for its downloads.
Tasks that only the first release finds are listed. With `--check`, each then checks its tasks.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from peers import FAIRTRIAL, FIRST_RELEASE, clone, first_release, measure

from fairtrial.files.ownership import remove_tree
from fairtrial.project import Project


def costs_of(command: Path, options: argparse.Namespace, work: Path) -> dict[str, float]:
    variables: dict[str, str | Path] = {"FAIRTRIAL_CACHE": work.with_suffix(".cache")}
    if command != FAIRTRIAL:
        variables["PYTHONPATH"] = ""  # It may lead to the source of this version.
    clone(options.repository, work)
    steps = {"mine": ["--last", str(options.last)]}
    if options.check:
        steps["check"] = ["--tasks", options.check]
    return {
        step: measure([command, step, *arguments, "--jobs", "2"], work, variables, allowed=1).cpu
        for step, arguments in steps.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--last", type=int, default=200)
    parser.add_argument("--check", nargs="?", const="*")
    options, scratch = parser.parse_args(), Path(tempfile.mkdtemp())
    try:
        ours = costs_of(FAIRTRIAL, options, scratch / "now")
        theirs = costs_of(first_release(), options, scratch / "then")
        earlier = Project(scratch / "then").suite.tasks()
        if not earlier:
            raise SystemExit(f"{FIRST_RELEASE} made no task, so there is nothing to compare.")
        for step, cpu in ours.items():
            print(f"{step}: {cpu:.0f} s of CPU against {theirs[step]:.0f} s", end="")
            print(f": {cpu / theirs[step]:.3f}×")
        suite = Project(scratch / "now").suite
        found = {task.facts.commit for task in suite.tasks()}
        reasons = {rejection.commit: rejection.reason for rejection in suite.rejections()}
        print(f"{len(found)} tasks, and {len(earlier)} by {FIRST_RELEASE}")
        for task in earlier:
            if task.facts.commit not in found:
                print(f"no longer a task: {task.id}, as {reasons.get(task.facts.commit or '')}")
    finally:
        remove_tree(scratch)


if __name__ == "__main__":
    main()
