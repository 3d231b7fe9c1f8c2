"""What is read from Rust source code, and the names that a prompt must therefore state."""

import pytest
from support.trees import changes, tree

from fairtrial.features.mine.prompts.requirements import RequirementFinder
from fairtrial.languages.rust.language import RUST

OLD = """\
pub struct Cart { items: u8 }
pub enum Error { Empty }
impl Cart { pub fn total(&self) -> u8 { 0 } }
"""


def stated(new_code, test):
    base = tree({"Cargo.toml": '[package]\nname = "a"', "src/lib.rs": OLD})
    text = f"{new_code}\n#[cfg(test)]\nmod tests {{\n#[test]\nfn parse() {{ {test} }}\n}}\n"
    finder = RequirementFinder(RUST, base, changes({"src/lib.rs": text}))
    return [line.split("`")[1] for line in finder.missing_signatures("").splitlines()[2:]]


@pytest.mark.parametrize(
    "code, test, expected",
    [
        (OLD + "fn parse(a: &str) {}\nfn inner() {}", 'parse("")', ["fn parse(a: &str)"]),
        (OLD + "impl Cart { fn new() {} }", "Cart::new()", ["impl Cart { fn new() }"]),
        (OLD + "impl Cart { fn new() {} }", "Vec::new(); Cart", []),
        (
            OLD.replace("Empty", "Empty, Full(u8)"),
            "Error::Full(1)",
            ["pub enum Error { Full(u8) }"],
        ),
        (
            OLD.replace("items: u8", "items: u8, tax: u8"),
            "Cart { items: 1, tax: 2 }",
            ["pub struct Cart { tax: u8 }"],
        ),
        (
            OLD.replace("-> u8", "-> Option<u8>"),
            "cart.total()",
            ["impl Cart { pub fn total(&self) -> Option<u8> }"],
        ),
        (
            "#[derive(PartialEq)]\n" + OLD,
            "Cart::default() == cart",
            ["#[derive(PartialEq)] pub struct Cart"],
        ),
        (OLD + "struct Key; impl Key { fn iter(&self) {} }", "list.iter()", []),
        (OLD.replace("items: u8", "items: u8, tax: u8"), "let tax = 1; f(Cart::new(tax, 1))", []),
        (OLD + "impl FromStr for Cart {}", '"".parse::<Cart>()', ["impl FromStr for Cart"]),
    ],
)
def test_a_prompt_states_what_inline_tests_take_from_the_fix(code, test, expected):
    assert stated(code, test) == expected


def test_strings_are_read_without_their_quotes():
    text = '/// "no"\nfn a() { f("one", r#"t"wo"#, b"three", \'4\'); }'
    assert RUST.syntax.strings("a.rs", text) == ["one", 't"wo', "three", "4"]


def test_code_ignores_comments_imports_and_layout_but_not_strings():
    def code(text):
        return RUST.syntax.code("a.rs", text)

    assert code('use a::b;\n/// Docs.\nfn a() {\n f("x") }') == code('fn a() { f("x") }')
    assert code('fn a() { f("x") }') != code('fn a() { f("y") }')


def test_tests_are_named_by_their_function_or_by_the_macro_that_writes_them():
    text = "mod tests { #[test_case(1)] fn a(n: u8) {} case!(b, 2); }"
    tests = RUST.syntax.tests("a.rs", text)
    assert tests.keys() == {"a", "b"} and "test_case(1)" in tests["a"]
