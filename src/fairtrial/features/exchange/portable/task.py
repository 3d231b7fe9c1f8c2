"""A task in the form that any container can run: an image, and a copy of our grader's core."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.portable.recipe import PYTHON, write_recipe
from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.files.trees import File, write_file
from fairtrial.grading.core.container import plan as plans
from fairtrial.grading.core.container.main import one_line
from fairtrial.grading.core.container.workspace import GIT
from fairtrial.grading.core.verdict import MOST_REGRESSION_RUNS
from fairtrial.grading.grader import Grader
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.registry import ignored_output
from fairtrial.records.base import digest
from fairtrial.records.task import Task

# The modules that a grader is made of. They import nothing else but the standard library.
GRADER_MODULES = (
    "files/json_access.py",
    "files/sandbox_paths.py",
    "files/trees.py",
    "grading/core/**/*.py",
    "languages/*/core.py",
)
_START = """\
import os, sys

sys.path.insert(0, folder := os.path.dirname(os.path.abspath(__file__)))
from fairtrial.grading.core.container.main import main

main(folder, *sys.argv[1:])
"""


@dataclass(frozen=True)
class PortableTask:
    """A task for another tool. `image` is a build context; `others` must keep passing.

    To grade, root runs the shell commands in `stage`, which record the agent's work, and then
    `python` on the folder of `grader`. That takes `seconds` at most.
    """

    task: Task
    targets: Sequence[str]
    others: Sequence[str]
    image: Mapping[str, File]
    grader: Mapping[str, File]
    python: str
    stage: str
    seconds: float


def write_files(folder: Path, files: Mapping[str, File]) -> None:
    """Write new files beneath a folder."""
    for path, file in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        write_file(folder / path, file)


def make_portable(grader: Grader, image: str | None) -> PortableTask:
    """Return a task's image and grader, after proving the task on this machine."""
    if grader.reference_check.problem:
        raise FairtrialError(grader.reference_check.problem)
    runner = grader.test_runner
    changes = {**runner.fix, **runner.hidden}
    recipe = write_recipe(runner.environment, runner.base, changes, image, ignored_output())
    plan = _plan(grader, recipe.variables)
    # A file that the fix adds counts even where .gitignore covers it.
    added = [path for path, file in runner.fix.items() if file and not runner.base.tree.get(path)]
    stage = [f"cd {WORKSPACE}", f"{GIT} add -A --ignore-errors || [ $? = 1 ]"]
    stage += [f"{GIT} add -f ./{path} 2>/dev/null || true" for path in map(shlex.quote, added)]
    seconds = 120 + 2 * plan.targets_run.timeout
    if plan.regression_run:
        seconds += MOST_REGRESSION_RUNS * plan.regression_run.timeout
    return PortableTask(
        task=grader.task,
        targets=[one_line(test) for test in plan.targets],
        others=[one_line(test) for test in plan.others],
        image=recipe.files,
        grader=grader_files(plan),
        python=f"{PYTHON} -I -S -B -X utf8",
        stage="\n".join(stage),
        seconds=seconds,
    )


def grader_files(plan: plans.GradingPlan) -> dict[str, File]:
    """Return the files of a grader that Python can run as a folder."""
    package = Path(str(resources.files("fairtrial")))
    files = {
        "__main__.py": File(_START.encode()),
        plans.FILE_NAME: File(json.dumps(plans.encode(plan), indent=1).encode()),
        "fairtrial/__init__.py": File(b""),
    }
    for pattern in GRADER_MODULES:
        for path in sorted(package.glob(pattern)):
            files[f"fairtrial/{path.relative_to(package)}"] = File(path.read_bytes())
    return files


def _plan(grader: Grader, variables: Mapping[str, str]) -> plans.GradingPlan:
    runner = grader.test_runner
    facts = grader.task.facts
    canary = runner.canary_seed(grader.cache) if runner.environment.canary else None
    targets = TestSelection(facts.test_files, grader.reference_check.targets, canary=canary)
    others = _tests_to_keep_passing(grader)
    regression_run = None
    if others:
        seconds = grader.reference_suite.seconds
        regression_run = _planned_run(runner, grader.regression_tests, variables, seconds)
    return plans.GradingPlan(
        rules=runner.language.rules,
        folder=runner.environment.path,
        hidden=runner.hidden,
        fix=runner.fix,
        targets=grader.reference_check.targets,
        targets_run=_planned_run(
            runner, targets, variables, max(grader.reference_check.seconds, facts.seconds)
        ),
        others=others,
        regression_run=regression_run,
    )


def _tests_to_keep_passing(grader: Grader) -> list[str]:
    """Return the tests in the regression scope that pass on both the base and the reference."""
    if not (grader.has_regression_scope and grader.other_tests):
        return []

    def measure() -> bytes:
        return json.dumps(sorted(grader.passing_on_base(grader.other_tests))).encode()

    key = digest(grader.key, grader.scope, "on the base too")
    return list(json.loads(grader.cache.get_or_compute("baselines", key, measure)))


def _planned_run(
    runner: TaskTestRunner, selection: TestSelection, variables: Mapping[str, str], seconds: float
) -> plans.PlannedRun:
    reference = runner.reference
    tests = runner.language.runner.command(runner.environment, reference, reference, selection)
    # The other machine may be slower than this one, and has nothing cached.
    timeout = 120 + 20 * seconds + (600 if tests.rebuild or runner.environment.build else 0)
    return plans.PlannedRun(
        command=runner.after_builds(tests, needs_rebuild=True),
        variables={**variables, **tests.variables},
        files=tests.files,
        timeout=round(min(timeout, runner.envelope.timeout)),
        reader=tests.reader,
        canaries=tests.canaries,
    )
