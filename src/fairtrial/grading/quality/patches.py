"""Measure a resolved patch: its size, its stray files, its own tests and the project's checks."""

import contextlib
import dataclasses

from fairtrial.errors import SandboxError
from fairtrial.files.diffs import changed_lines
from fairtrial.files.trees import Changes, Tree
from fairtrial.git import make_patch
from fairtrial.grading.core.ignored_work import is_source
from fairtrial.grading.quality.checks import ProjectChecks
from fairtrial.grading.quality.strays import stray_files
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.grading.test_writing import reproducing_tests, test_files_in, tests_in_patch
from fairtrial.records.attempt import PatchQuality


def measure_patch(patch: Changes, runner: TaskTestRunner, checks: ProjectChecks) -> PatchQuality:
    """Return what can be measured of a patch. A fault of the sandbox leaves a measure unknown."""
    base = runner.base.tree
    product, _ = runner.files.graded_part(patch)
    strays = stray_files(base, patch, runner.environment.path)
    files, lines = _size(base, product)
    quality = PatchQuality(
        files=files,
        lines=lines,
        stray_files=tuple(p for p in strays if p not in runner.files.changes),
    )
    if runner.fix:
        files, lines = _size(base, runner.fix)
        quality = quality.replace(reference_files=files, reference_lines=lines)
    with contextlib.suppress(SandboxError):
        quality = quality.replace(failed_checks=checks.failed_by(patch))
        quality = quality.replace(has_own_tests=_has_own_tests(patch, product, runner))
    return quality


def _size(base: Tree, changes: Changes) -> tuple[int, int]:
    """Return how many files of code some changes touch, and how many lines of those."""
    code = {path: file for path, file in changes.items() if is_source(path)}
    return len(code), sum(changed_lines(make_patch(base, code)).values())


def _has_own_tests(patch: Changes, product: Changes, runner: TaskTestRunner) -> bool | None:
    """Return whether a patch has a test that fails on the base, and passes with the rest of it."""
    if not runner.selects_files:
        return None
    tests = tests_in_patch(patch, runner, product)
    own = dataclasses.replace(runner, hidden=tests, fix=product)
    if not (files := test_files_in(own)):
        return False
    found, reports = reproducing_tests(own, files, rounds=1)
    return None if not found and any(report.limit for report in reports) else bool(found)
