"""How many breaking patches the check for slow suites finds, of those that the whole suite finds.

    python benchmarks/narrowed.py REPOSITORY [--patches 100] [--share 0.15] [--seed 1]

The repository must have been mined. Each patch is a task's reference fix with one operator turned
into its opposite, anywhere in the product's source. It counts if it passes the targets and fails
another test. The nearest tests get a share of the whole suite's time: 0.15 is the default limit
of 3 minutes for a suite of 20. In a small suite, the files that are always run take more than
that, so the share that they did take is printed too.
"""

from __future__ import annotations

import argparse
import dataclasses
import random
import statistics
from collections import Counter
from pathlib import Path

from fairtrial.files.trees import Changes, File
from fairtrial.grading.grader import Grader
from fairtrial.grading.regressions import RegressionScope
from fairtrial.grading.slow_suites import NearestTests
from fairtrial.languages.mutations import mutations
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.sandbox.parallel import for_each

TASKS = 5


def seeded_patch(grader: Grader, rng: random.Random) -> Changes:
    """Every file is as likely as any other, so that files with few tests get their share."""
    files = grader.test_runner.files
    extensions = tuple(grader.test_runner.language.extensions)
    paths = [p for p in files.reference.paths if p.endswith(extensions)]
    paths = [p for p in paths if files.roles.of(p) == "source"]
    while True:
        file = files.reference.get(path := rng.choice(paths))
        if file and (choices := list(mutations(path, file.data))):
            return {**files.fix, path: File(rng.choice(choices).applied_to(file.data), file.mode)}


def breaks(grader: Grader, scope: RegressionScope, patch: Changes) -> bool:
    """Whether a test fails, and does so again in its file alone, where the reference passes it."""
    runner, suite = grader.test_runner, scope.reference_suite()
    tests = dataclasses.replace(scope.selection(suite), test_timeout=3, plain_asserts=True)
    failed = suite.passed - runner.run(patch, tests, 10 + 3 * suite.seconds).passed
    if not failed:
        return False
    again = dataclasses.replace(tests, files=runner.files_of([min(failed)], runner.reference))
    with_patch, with_fix = (
        runner.run(each, again, 10 + 3 * suite.seconds) for each in (patch, runner.fix)
    )
    return min(failed) in with_fix.passed - with_patch.passed


def outcome(grader: Grader, nearest: NearestTests, patch: Changes) -> str:
    targets = grader.task.facts.targets
    tests = dataclasses.replace(grader.selection_of(targets), test_timeout=3, canary=None)
    if not grader.test_runner.run(patch, tests, 30).passed.issuperset(targets):
        return "fail a target"
    if any(breaks(grader, scope, patch) for scope in nearest.scopes_for(patch)):
        return "found"
    return "missed" if breaks(grader, grader.regression_scope, patch) else "break nothing"


def share_of_time(grader: Grader, nearest: NearestTests, patch: Changes) -> float:
    """Return the time of a patch's nearest tests over that of all, both with the reference fix."""
    seconds = sum(scope.reference_suite().seconds for scope in nearest.scopes_for(patch))
    return seconds / grader.regression_scope.reference_suite().seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--patches", type=int, default=100)
    parser.add_argument("--share", type=float, default=0.15)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    project, rng = Project(options.repository), random.Random(options.seed)
    mined = project.suite.tasks()
    tasks = rng.sample(mined, min(TASKS, len(mined)))
    counts = Counter[str]()
    shares = []

    def count(case: tuple[Grader, NearestTests, Changes], result: str) -> None:
        grader, _, patch = case
        counts[result] += 1
        if result in ("found", "missed"):
            shares.append(share_of_time(*case))
        if result == "missed":
            changed = [p for p in patch if patch[p] != grader.test_runner.fix.get(p)]
            print(f"missed in {changed[0]}, for {grader.task.id}", flush=True)

    with open_context(project, None, Progress()) as context:
        graders = []
        for task in tasks:
            grader = context.grader(task, trial_settings(project, 0, tasks))
            whole = grader.regression_scope
            seconds = options.share * whole.reference_suite().seconds
            nearest = NearestTests(whole, grader.test_runner, task.facts.test_files, seconds)
            graders.append((grader, nearest))
        while (wanted := options.patches - counts["found"] - counts["missed"]) > 0:
            chosen = [rng.choice(graders) for _ in range(wanted)]
            cases = [(grader, nearest, seeded_patch(grader, rng)) for grader, nearest in chosen]
            for_each(context.sandbox, None, cases, lambda case: outcome(*case), count)
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
    found, share = counts["found"] / options.patches, statistics.median(shares)
    print(f"the nearest tests find {found:.0%}, in a median of {share:.0%} of the suite's time")


if __name__ == "__main__":
    main()
