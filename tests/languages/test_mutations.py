"""The faults that `check` plants in a fix, and the documentation that a prompt takes from one."""

import pytest

from fairtrial.languages.mutations import mutations
from fairtrial.languages.registry import language_of_file


@pytest.mark.parametrize(
    ("path", "source", "mutants"),
    [
        ("a.py", "é = a is not b  # a == b", ["é = a is b  # a == b"]),
        ("a.py", "for a in b: f('x < y', -1, True)", ["for a in b: f('x < y', -1, False)"]),
        ("a.ts", "const a: List<true> = b === c", ["const a: List<true> = b !== c"]),
        ("a.go", "package a\nvar a = b && c", ["package a\nvar a = b || c"]),
        ("A.java", "class A { List<B> a = b + c; }", ["class A { List<B> a = b - c; }"]),
        ("a.rs", "fn a() -> Vec<B> { b < c }", ["fn a() -> Vec<B> { b >= c }"]),
        ("a.rb", "a == b", []),
    ],
)
def test_only_operators_in_code_are_turned_round(path, source, mutants):
    data = source.encode()
    assert [each.applied_to(data).decode() for each in mutations(path, data)] == mutants


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", 'def cut():\n    """Cuts it."""\n    # How.\n    a = 1'),
        ("a.ts", "/**\n * Cuts it.\n */\nexport const cut = () => {\n// How.\nconst a = 1 }"),
        ("a.go", "package a\n// Cuts it.\nfunc cut() {\n// How.\nvar a = 1\n}"),
        ("A.java", "class A {\n/** Cuts it. */\nvoid cut() {\n// How.\nint a = 1; } }"),
        ("a.rs", "/// Cuts it.\n#[inline]\nfn cut() {\n// How.\nlet a = 1; }"),
    ],
)
def test_documentation_is_told_from_comments_on_how_it_works(path, source):
    assert language_of_file(path).syntax.documentation(path, source) == {"cut": "Cuts it."}
