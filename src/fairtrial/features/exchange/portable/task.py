"""A task in the form that any container can run."""

import base64
import dataclasses
import functools
import json
import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.environments.builder import Builder
from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.portable.extract import extract
from fairtrial.features.exchange.portable.recipe import GIT, PYTHON, write_recipe
from fairtrial.files.json_access import Json
from fairtrial.files.trees import Changes, File, Tree, write_file
from fairtrial.grading.capture import BUILD_OUTPUT
from fairtrial.grading.core.container.main import main, one_line
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.grading.core.verdict import CONFIRMATIONS
from fairtrial.grading.grader import Grader, time_limit
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.registry import language_named
from fairtrial.records.base import digest
from fairtrial.records.task import Task
from fairtrial.sandbox.base import WORKSPACE


@dataclass(frozen=True)
class PortableTask:
    """`image` is a build context, and `others` are the tests that must keep passing.

    To grade, root runs the shell commands in `stage`, which take down the agent's work, and then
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
    for path, file in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        write_file(folder / path, file)


_START = """\
import os, sys
sys.path.insert(0, folder := os.path.dirname(os.path.abspath(__file__)))
from fairtrial.grading.core.container.main import main
main(folder, *sys.argv[1:])
"""


def make_portable(grader: Grader, builder: Builder, image: str | None) -> PortableTask:
    """Proves the task here first, and finds the other tests that a patch must not break."""
    task, bench, proof = grader.task, grader.bench, grader.proof
    if proof.problem:
        raise FairtrialError(proof.problem)
    environment, reference = bench.environment, bench.reference
    litter = [str(getattr(pattern, "pattern", "")) for pattern in BUILD_OUTPUT.patterns]
    changes = {**bench.fix, **bench.hidden}
    recipe = write_recipe(builder, environment, bench.base, changes, image, litter)
    canary = bench.canary(grader.cache) if environment.canary else None
    selection = TestSelection(task.facts.test_files, proof.targets, canary=canary)
    seconds = max(proof.seconds, task.facts.seconds)
    runs = {"targets": _frozen(bench, selection, recipe.variables, seconds)}
    if others := _others(grader):
        baseline = grader.baseline
        only = None if baseline.complete else sorted(baseline.passed)
        scope = dataclasses.replace(grader.regression_tests, only=only)
        runs["scope"] = _frozen(bench, scope, recipe.variables, baseline.seconds)
    names = [environment.toolchain]
    if environment.runner == "command":
        names.append("command")
    roles = [_place(language_named(name).role) for name in names if environment.runner != "script"]
    fixed = (p for p in reference.paths if bench.language.role(p, reference) in HIDDEN_ROLES)
    is_npm = environment.toolchain == "node" and environment.runner not in ("command", "script")
    plan = {
        "targets": proof.targets,
        "others": others,
        "restored": [path for path in fixed if path not in bench.fix],
        "roles": roles,
        "package": environment.path if is_npm else None,
        "folder": posixpath.join(WORKSPACE, environment.path),
        "runs": runs,
        "hidden": _stored(bench.hidden),
        "fix": _stored(bench.fix),
    }
    texts = extract([_place(main), *roles, *(run["reader"] for run in runs.values())])
    texts |= {"__main__.py": _START, "plan.json": json.dumps(plan, indent=1)}
    # A file that the fix adds counts even where .gitignore covers it.
    added = [path for path, file in bench.fix.items() if file and not bench.base.tree.get(path)]
    stage = [f"cd {WORKSPACE}", f"{GIT} add -A --ignore-errors || [ $? = 1 ]"]
    stage += [f"{GIT} add -f ./{path} 2>/dev/null || true" for path in map(shlex.quote, added)]
    repeats = {"targets": 2, "scope": 1 + 2 * CONFIRMATIONS}
    return PortableTask(
        task=task,
        targets=[one_line(test) for test in proof.targets],
        others=[one_line(test) for test in others],
        image=recipe.files,
        grader={path: File(text.encode()) for path, text in texts.items()},
        python=f"{PYTHON} -I -S -B -X utf8",
        stage="\n".join(stage),
        seconds=120 + sum(repeats[name] * run["limit"] for name, run in runs.items()),
    )


def _others(grader: Grader) -> list[str]:
    """The tests in the regression scope that pass on both the base and the reference."""
    facts = grader.task.facts
    if grader.scope == () or grader.task.check:
        return []

    def measure() -> bytes:
        passed = grader.baseline.passed - {*facts.targets, *facts.quarantined}
        limit = time_limit(grader.baseline.seconds)
        return json.dumps(sorted(passed and grader.passing_on_base(passed, limit))).encode()

    key = digest(grader.key, grader.scope, "on the base too")
    return list(json.loads(grader.cache.remember("baselines", key, measure)))


class _AnyPatch:
    """The reference as a tree of which any file may have changed, so that no build is skipped."""

    def __init__(self, tree: Tree) -> None:
        self.paths: Sequence[str] = tree.paths
        self.get = tree.get


def _frozen(
    bench: TaskTestRunner, selection: TestSelection, variables: Mapping[str, str], seconds: float
) -> Json:
    environment, reference = bench.environment, bench.reference
    tests = bench.language.runner.command(environment, reference, _AnyPatch(reference), selection)
    assert isinstance(tests.read, functools.partial)
    builds = "".join(f"({build}) >&2\n" for build in (tests.build, environment.build) if build)
    return {
        "command": ["/bin/sh", "-ec", f'{builds}exec "$@"', "sh", *tests.command],
        "variables": {**variables, **tests.variables},
        # The other machine may be slower than this one, and has nothing cached.
        "limit": round(min(120 + 20 * seconds + (600 if builds else 0), bench.envelope.timeout)),
        "reader": _place(tests.read.func),
        "arguments": tests.read.args,
        "canaries": tests.canaries,
        "files": _stored(tests.files),
    }


def _place(function: Callable[..., object]) -> tuple[str, str]:
    return function.__module__, function.__name__


def _stored(changes: Changes) -> Json:
    return {
        p: file and (base64.b64encode(file.data).decode(), file.mode) for p, file in changes.items()
    }
