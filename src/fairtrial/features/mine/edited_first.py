"""Look for targets among the tests that a change adds or edits, before running whole files.

The other tests of those files nearly always pass with and without the fix, and take most of the
time. The few that the fix turns green are counted when a patch is graded.
"""

from collections.abc import Sequence

from fairtrial.features.mine.candidates import Rejected
from fairtrial.features.mine.targets import find_targets, targets_among
from fairtrial.features.mine.validation import ValidatedChange
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Tree, read_text
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.registry import language_of_file


def find_edited_targets_first(
    files: list[str], cache: Cache, test_runner: TaskTestRunner
) -> ValidatedChange:
    """Return the targets among the edited tests, or if that is not enough, in the whole files."""
    touches_only_these = set(test_runner.hidden) <= set(files)
    if test_runner.language.runner.selects_functions and touches_only_these:
        functions = functions_to_try(files, test_runner.base.tree, test_runner.reference)
        if functions and (validated := _try_alone(files, functions, cache, test_runner)):
            return validated
    return find_targets(files, cache, test_runner)


def functions_to_try(files: Sequence[str], base: Tree, reference: Tree) -> set[str]:
    """Return the names of the functions that a change adds to some test files, or edits there.

    Return none if it alters code that tests share, or if the files hold no other function.
    """
    edited: set[str] = set()
    names: set[str] = set()
    for path in files:
        syntax = language_of_file(path).syntax
        old_text, new_text = read_text(base, path), read_text(reference, path)
        if not set(syntax.shared_code(path, old_text)) <= set(syntax.shared_code(path, new_text)):
            return set()
        old, new = syntax.tests(path, old_text), syntax.tests(path, new_text)
        edited.update(name for name in new if new[name] != old.get(name))
        names.update(new)
    return set() if edited == names else edited


def _try_alone(
    files: Sequence[str], functions: set[str], cache: Cache, test_runner: TaskTestRunner
) -> ValidatedChange | None:
    """Return the targets among some functions, or None if the other tests may change the answer."""
    tests = TestSelection(files, plain_asserts=True, functions=functions)
    after = test_runner.run(test_runner.fix, tests, test_runner.envelope.timeout)
    # One that fails with the fix may need what an earlier test leaves behind.
    if {"failed", "error"} & set(after.statuses.values()):
        return None
    try:
        validated = targets_among(tests, after, cache, test_runner)
    except Rejected as rejected:
        if rejected.kind in ("environment", "no_canary"):
            raise
        return None
    return None if validated.quarantined else validated
