"""The names and wording that hidden tests take from a fix."""

import pytest
from support.mining import MemoryTree

from fairtrial.features.mine.prompts.requirements import RequirementFinder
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


RECORD = "@dataclass\nclass Key:\n  name: str\n"


@pytest.mark.parametrize(
    "path, old, new, test, stated",
    [
        (
            "a.py",
            RECORD,
            RECORD + "  order: str = ''",
            "Key('a', order='up')",
            "Key.order: str = ''",
        ),
        ("a.py", RECORD, RECORD + "  order: str = ''", "Key('a')", None),
        ("a.py", "", RECORD, "Key('a')", "Key.name: str"),
        ("a.py", "def ok(a) -> bool: ...", "def ok(a) -> tuple: ...", "x, y = ok(1)", "-> tuple"),
        ("a.py", "def ok(a): ...", "def ok(a) -> bool: ...", "ok(1)", None),
        ("a.py", "def ok(a): ...", "async def ok(a): ...", "await ok(1)", "async def ok(a)"),
        ("a.py", "def ok(a): ...", "def ok(a, b=1): ...", "ok([1, 2], ', ')", "def ok(a, b=1)"),
        ("a.py", "def ok(a): ...", "def ok(a, b=1): ...", "ok(f(1, 2), a=3)", None),
        ("a.py", "def ok(a, b): ...", "def ok(b, a): ...", "ok(1, 2)", "def ok(b, a)"),
        ("a.py", "def ok(): return []", "def ok(): return {'rows': []}", "ok()['rows']", "`rows`"),
        ("a.py", "x = 1", "from os import getcwd as _here", "patch('p.a._here')", "as _here"),
        ("a.py", "import os", "import os\nimport re", "patch('p.a.os.getcwd')", None),
        ("a.go", "func Ok(a int) bool {}", "func Ok(a int) (bool, error) {}", "Ok(1)", "error)"),
        ("a.js", "const f = (o) => 1", "const f = (o) => o.strict", "f({ strict: 1 })", "`strict`"),
        ("a.js", "const f = (o) => 1", "const f = (o) => o.trim()", "f(a).trim()", None),
    ],
)
def test_the_whole_interface_is_stated(path, old, new, test, stated):
    language = {"a.py": "python", "a.go": "go", "a.js": "node"}[path]
    test_path = {"a.py": "tests/test_a.py", "a.go": "a_test.go", "a.js": "test/a.test.js"}[path]
    passage = finder_for(language, {path: old}, {path: new, test_path: test}).missing_signatures("")
    assert stated in passage if stated else not passage


def test_wording_is_stated_as_the_test_has_it():
    source = "print(f'Did you mean one of: {names}?')"
    test = """check("Usage\\nError: Did you mean one of: 'a', 'b'?\\n")"""
    finder = finder_for("python", {}, {"a.py": source, "tests/test_a.py": test})
    assert finder.missing_wording("").endswith("- \"Error: Did you mean one of: 'a', 'b'?\"")


def test_a_message_that_changes_only_its_punctuation_is_stated():
    before = {"a.py": "f('No such option: {name}')", "tests/test_a.py": "g(f'No such option: {a}')"}
    after = {
        "a.py": "f('No such option [{name}].')",
        "tests/test_a.py": "g(f'No such option [{a}].')",
    }
    assert "No such option [{name}]." in finder_for("python", before, after).missing_wording("")
    # If the fix has no such message, only the tests' changed expectation is stated.
    stated = finder_for("python", before, after | {"a.py": "f(1)"}).missing_wording("")
    assert stated.endswith("- 'No such option [{a}].', where it used to be 'No such option: {a}'")
