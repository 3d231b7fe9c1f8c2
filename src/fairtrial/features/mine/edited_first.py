"""Look for targets among the tests that a change adds or edits, before running whole files.

The other tests of those files nearly always pass with and without the fix, and take most of the
time. The few that the fix turns green are counted when a patch is graded.
"""

import dataclasses
import posixpath
import re
from collections.abc import Sequence

from fairtrial.features.mine.candidates import Rejected
from fairtrial.features.mine.targets import find_targets, targets_among
from fairtrial.features.mine.validation import ValidatedChange, changed_tests
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Tree, folder_and_parents, read_text
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.roles import is_code, is_prose
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.registry import language_of_file

# Only a screen: whatever differs between rounds is settled by runs in fresh sandboxes.
ROUNDS = 3
# Without the fix a test may hang, and no run has yet shown how long the files take.
SECONDS_FOR_FILES = 180
# Code outside the tests runs once in each process, so rounds would not show that it varies.
_VARIES = re.compile(r"\b(u?random|rand|uuid\d|time|now|today|getpid)\b", re.I)
_RUNS_IN_EACH_ROUND = re.compile(r"(?![^\n]*scope\W+session)[^\n]*(def|func) ")


def find_edited_targets_first(
    files: list[str], cache: Cache, shared: dict[str, bytes], test_runner: TaskTestRunner
) -> ValidatedChange:
    """Return the targets among the edited tests, or if that is not enough, in the whole files.

    `shared` holds, for each runner, what its latest run left to speed up the next commit's.
    """
    touches_only_these = set(test_runner.hidden) <= set(files)
    # Tests are often made for each data file, such as a migration or a schema.
    added = [path for path in test_runner.fix if not test_runner.base.tree.get(path)]
    adds_data = not all(is_code(path) or is_prose(path) for path in added)
    runner = test_runner.language.runner
    if runner.selects_functions(test_runner.environment) and touches_only_these and not adds_data:
        tests = edited_selection(files, test_runner.base.tree, test_runner.reference)
        if tests and not runner.makes_rounds:
            tests = dataclasses.replace(tests, rounds=1)
        if tests and (validated := _try_alone(tests, cache, shared, test_runner)):
            return validated
    return find_targets(files, cache, test_runner)


def edited_selection(files: Sequence[str], base: Tree, reference: Tree) -> TestSelection | None:
    """Select the functions that a change adds to some test files, or edits there.

    Return None if there are none, or if the change alters code that tests share.
    """
    edited: set[str] = set()
    has_others = False
    for path in files:
        syntax = language_of_file(path).syntax
        old_text, new_text = read_text(base, path), read_text(reference, path)
        shared = set(syntax.shared_code(path, new_text))
        if not shared.issuperset(syntax.shared_code(path, old_text)):
            return None
        changed = changed_tests(path, base, reference)
        edited.update(changed)
        has_others |= len(changed) < len(syntax.tests(path, new_text))
    if not edited:
        return None
    rounds = 1 if any(_draws_once(path, reference) for path in files) else ROUNDS
    names = edited if has_others else None
    return TestSelection(files, plain_asserts=True, functions=names, rounds=rounds)


def _try_alone(
    tests: TestSelection,
    cache: Cache,
    shared: dict[str, bytes],
    test_runner: TaskTestRunner,
    passed_alone: Sequence[str] = (),
) -> ValidatedChange | None:
    """Return the targets among some tests, or None if a wider search may change the answer.

    `passed_alone` are those that an earlier try saw both pass and fail.
    """
    name, timeout = test_runner.environment.runner, test_runner.envelope.timeout
    after = test_runner.run(test_runner.fix, tests, timeout, compiled=shared.get(name))
    if after.compiled and test_runner.language.runner.shares_between_commits:
        shared[name] = after.compiled
    # A test that never passes may need what an earlier test leaves behind.
    failed = after.failed
    if not after.passed_once.union(passed_alone).issuperset(failed):
        return None
    if failed and tests.rounds > 1:
        # It may need a clean start, or else it fails by chance.
        one_round = dataclasses.replace(tests, rounds=1)
        return _try_alone(one_round, cache, shared, test_runner, failed)
    try:
        validated = targets_among(tests, after, cache, test_runner)
    except Rejected as rejected:
        if rejected.kind in ("environment", "no_canary"):
            raise
        if rejected.kind == "already_passes" and _nothing_else_fails(tests, after, test_runner):
            raise
        return None
    return dataclasses.replace(validated, quarantined=sorted({*validated.quarantined, *failed}))


def _nothing_else_fails(
    tests: TestSelection, after: TestReport, test_runner: TaskTestRunner
) -> bool:
    """Return whether the rest of some tests' files pass without the fix, so hold no target."""
    if not tests.functions:
        return True
    whole_files = TestSelection(tests.files, plain_asserts=True)
    report = test_runner.run({}, whole_files, SECONDS_FOR_FILES, compiled=after.compiled)
    return report.complete and not (report.limit or report.broken or report.failed)


def _draws_once(path: str, tree: Tree) -> bool:
    """Return whether a test file, or a hook above it, seems to read chance once in a process."""
    folders = folder_and_parents(posixpath.dirname(path))
    language = language_of_file(path)
    near = [
        p for p in tree.paths if posixpath.dirname(p) in folders and language_of_file(p) is language
    ]
    for file in [path, *(p for p in near if language.role(p, tree) == "hook")]:
        pieces = language.syntax.shared_code(file, read_text(tree, file))
        if any(_VARIES.search(piece) for piece in pieces if not _RUNS_IN_EACH_ROUND.match(piece)):
            return True
    return False
