"""Split the change to a source file that holds its own tests into a fix and hidden tests."""

from collections.abc import Mapping
from typing import NamedTuple

from fairtrial.files.trees import SYMLINK, File, Tree
from fairtrial.grading.core.inline_tests import exact_text, with_text
from fairtrial.grading.core.roles import FileRules, Role


class SplitFile(NamedTuple):
    """Two versions of a file, each of which differs from the base in only one way.

    `fix` has the new code and the old tests, and is None if the code is unchanged. `tests` has the
    old code and the new tests.
    """

    fix: File | None
    tests: File


def split_files(
    rules: FileRules, base: Tree, reference: Tree, roles: Mapping[str, Role]
) -> dict[str, SplitFile]:
    """Return the changed source files in which a change adds or alters tests, each split in two."""
    split = {}
    for path, role in roles.items():
        inline = rules.inline_tests(path) if role == "source" else None
        file = reference.get(path) if inline else None
        if not (inline and file) or file.mode == SYMLINK:
            continue
        original = base.get(path)
        old, new = exact_text(original), exact_text(file)
        # Tests that are only laid out anew, or all removed, stay with the fix.
        if inline.tests(new).split() in ([], inline.tests(old).split()):
            continue
        fix = with_text(file, inline.with_tests_of(new, old, to_run=False))
        tests = with_text(original or file, inline.with_tests_of(old, new, to_run=False))
        has_same_code = original and inline.code(new).split() == inline.code(old).split()
        split[path] = SplitFile(None if has_same_code else fix, tests)
    return split
