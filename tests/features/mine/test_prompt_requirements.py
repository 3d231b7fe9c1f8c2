"""The names and wording that hidden tests take from a fix."""

import pytest
from support.mining import MemoryTree

from fairtrial.features.mine.prompt_requirements import RequirementFinder
from fairtrial.languages.registry import language_named


def finder_for(language, before, after):
    return RequirementFinder(language_named(language), MemoryTree(before), MemoryTree(after).files)


@pytest.mark.parametrize(
    "old, new, test, names",
    [
        ("", "def cut(a): ...", "cut(1)", ("cut",)),
        ("", "def cut(a): ...", "# Like cut.\n'Not cut either.'", ()),
        ("", "def cut(a): ...", "def cut(b): ...\ncut(1)", ()),
        ("def cut(a): ...", "def cut(a, *, at=1): ...", "cut(1, at=2)", ("at",)),
        ("def cut(a): ...", "def cut(a, at=1): ...", "cut(1, 2)", ()),
        ("class A: ...", "class A:\n  size = 1", "A().size", ("size",)),
        ("class A: ...", "class A:\n  size = 1", "size = A()", ()),
    ],
)
def test_a_new_name_is_required_only_if_the_tests_use_it(old, new, test, names):
    finder = finder_for("python", {"a.py": old}, {"a.py": new, "tests/test_a.py": test})
    assert finder.requirements.names == names


@pytest.mark.parametrize(
    "source, test, wording",
    [
        ("f'{a} holds no number'", "'no number at all; holds no number'", ("holds no number",)),
        ("'--dry-run'", "'--dry-run'", ("--dry-run",)),
        ("'***'", "'token: ***'", ("***",)),
        ("'a b'", "'a b'", ()),
    ],
)
def test_new_text_that_the_fix_and_tests_share_is_required(source, test, wording):
    files = {"a.py": f"print({source})", "tests/test_a.py": f"check({test})"}
    assert finder_for("python", {}, files).requirements.wording == wording


def test_a_signature_with_more_positional_parameters_is_stated():
    after = {"a.go": "package a\nfunc Cut(a, b int) {}\n", "a_test.go": "var _ = Cut(1, 2)\n"}
    finder = finder_for("go", {"a.go": "package a\nfunc Cut(a int) {}\n"}, after)
    assert "`func Cut(a, b int)` in `a.go`" in finder.missing_signatures("Change Cut.")


def test_a_signature_is_left_out_if_the_prompt_shows_a_call():
    finder = finder_for("python", {}, {"a.py": "def cut(a): ...", "tests/test_a.py": "cut(1)"})
    assert finder.missing_signatures("Add cut().")
    assert not finder.missing_signatures("Add cut(text).")
