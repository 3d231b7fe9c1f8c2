"""What every language's `Syntax` reads in source code."""

import pytest

from fairtrial.languages.registry import language_named, language_of_file


def syntax_of(path):
    return language_of_file(path).syntax


@pytest.mark.parametrize(
    "path, text, signatures",
    [
        (
            "a.py",
            'def cut(\n    a: str = "x",  # why\n) -> str:\n    return a\n',
            ["def cut(a: str='x') -> str"],
        ),
        (
            "a.py",
            "class A(B):\n  @property\n  async def f(self):\n    self.x = 1\n",
            ["class A(B)", "@property async def A.f(self)", "A.x"],
        ),
        (
            "a.py",
            "type Pair = tuple\ndef first[T](a: T) -> T: ...\n",
            ["Pair", "def first[T](a: T) -> T"],
        ),
        ("a.py", "try:\n  A = B = 1\nexcept E:\n  C = 2\n", ["A", "B"]),
        (
            "a.ts",
            "export function cut(\n  a: string,\n): string {\n  return a;\n}\n",
            ["export function cut(a: string): string"],
        ),
        (
            "a.ts",
            "@tag\nexport class A<T> {\n  static async f(a = {}): T { return <T>a }\n}\n",
            ["export class A<T>", "static async A.f(a = {}): T"],
        ),
        (
            "a.ts",
            "export type A = 1 | 2;\nexport interface B { a: A }\nexport const c: A = 1;",
            ["export type A", "export interface B", "export const c: A"],
        ),
        (
            "a.js",
            "const cut = (a, b) => a + b;\nconst LIMIT = 41;\n",
            ["const cut = (a, b)", "const LIMIT"],
        ),
        (
            "a.jsx",
            "exports.f = function (a) { return <p>it's</p> }\nfunction g() { function h() {} }",
            ["exports.f = function (a)", "function g()"],
        ),
        (
            "a.go",
            "type T struct {\n\tOk bool // yes\n}\nfunc (t T) Cut(a int) error {\n\terr = nil\n}\n",
            ["type T struct", "T.Ok bool", "func (t T) Cut(a int) error"],
        ),
        (
            "a.go",
            "const (\n\tA Kind = iota\n\tB\n)\ntype I interface {\n\tF(a int)\n}\n",
            ["const A Kind", "const B", "type I interface", "I.F(a int)"],
        ),
        ("a.rs", "pub fn cut(\n    a: u8,\n) -> u8 {\n    a\n}\n", ["pub fn cut(a: u8) -> u8"]),
        (
            "A.java",
            "public class A {\n    public int cut(int a) {\n    }\n}\n",
            ["public class A", "public int cut(int a)"],
        ),
    ],
)
def test_signatures_have_no_bodies(path, text, signatures):
    definitions = syntax_of(path).definitions(path, text)
    assert [definition.signature for definition in definitions.values()] == signatures


@pytest.mark.parametrize(
    "path, text, strings",
    [
        ("a.py", '"""Doc."""\nf("a\\tb" "c", f"d{e}f", b"g")  # "h"\n', ["a\tbc", "d", "f"]),
        ("a.js", "f(/'/, 'a', `b${c}`) // 'd'\n", ["a", "b${c}"]),
        ("a.go", 'var a = f("b", `c`) // "d"\n', ["b", "c"]),
        ("a.rs", 'f("a"); // "b"\n', ["a"]),
    ],
)
def test_strings_leave_out_comments_and_documentation(path, text, strings):
    assert syntax_of(path).strings(path, text) == strings


@pytest.mark.parametrize(
    "path, mark", [("a.py", "#"), ("a.js", "//"), ("a.go", "//"), ("a.sh", "#")]
)
def test_comments_can_be_removed(path, mark):
    assert syntax_of(path).without_comments(path, f"é() {mark} b\nc()").split() == ["é()", "c()"]


@pytest.mark.parametrize(
    "path, one, other",
    [
        (
            "a.py",
            "def f(a, b=1):\n  return 'a'",
            'import os\ndef f(a: A, b: B = 1,) -> str:\n  "Doc."\n  return ("a")  # c',
        ),
        ("a.py", "a = 1", "a: int = 1"),
        ("a.py", "", "# A comment.\n"),
        ("a.pyi", "", "def f(): ..."),
        (
            "a.ts",
            "function f(a) { return 'a' }",
            'import b from "b";\nexport type T = 1;\nfunction f<U>(a: T): U { /**/ return "a"; }',
        ),
        ("a.d.ts", "", "declare function f(): void;"),
        (
            "a.go",
            "package a\nfunc f() {}\n",
            'package a\n\nimport "os"\n\n// Doc.\nfunc f() {\n}\n',
        ),
        ("a.rs", "fn f() {}", "/// Doc.\nfn f() { }"),
    ],
)
def test_code_ignores_comments_imports_and_annotations(path, one, other):
    assert syntax_of(path).code(path, one) == syntax_of(path).code(path, other)


@pytest.mark.parametrize(
    "path, one, other",
    [
        ("a.py", "if a:\n  b()\n  c()", "if a:\n  b()\nc()"),
        ("a.py", "(a + b) * c", "a + b * c"),
        ("a.py", "a[1:]", "a[:1]"),
        ("a.py", "a = 'b\\n'", "a = 'c\\n'"),
        ("a.py", "a = 'b'", "a = b'b'"),
        ("a.js", "f('a b')", "f('ab')"),
        ("a.go", 'var a = "b"', 'var a = "c"'),
        ("a.rs", "f(1)", "f(2)"),
    ],
)
def test_code_shows_a_change_of_behaviour(path, one, other):
    assert syntax_of(path).code(path, one) != syntax_of(path).code(path, other)


@pytest.mark.parametrize(
    "language, path, text, packages",
    [
        (
            "node",
            "package.json",
            '{"dependencies": {"ms": "2"}, "devDependencies": {"tap": "1"}}',
            ["ms"],
        ),
        (
            "go",
            "go.mod",
            "module a\nrequire (\n\tb.org/c v1.2.0\n\td.org/e v1.0.0 // indirect\n)\n",
            ["b.org/c"],
        ),
    ],
)
def test_a_manifest_gives_its_direct_dependencies(language, path, text, packages):
    assert language_named(language).syntax.dependencies(path, text) == packages


@pytest.mark.parametrize("path", ["a.py", "a.js", "a.ts", "a.go", "a.rs"])
@pytest.mark.parametrize("member", ["definitions", "tests", "strings", "without_comments", "code"])
def test_text_that_does_not_parse_is_no_error(path, member):
    text = "class (:\n@\ndef f(\nfunc () type struct {\nit('\0\udc80" + "[" * 2000
    assert getattr(syntax_of(path), member)(path, text) is not None
