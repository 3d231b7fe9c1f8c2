"""Finding the tests inside Rust source files, and moving them between versions of a file."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.languages.rust.core.inline import RustInlineTests
from fairtrial.languages.rust.core.items import HEADER, items_for_tests, parse_items
from fairtrial.languages.rust.syntax import RustSyntax

INLINE = RustInlineTests()
TESTS = "\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn it() { BODY }\n}\n"


def module_that(body):
    return TESTS.replace("BODY", body)


@pytest.mark.parametrize(
    "item, is_for_tests",
    [
        ("#[cfg(test)] mod tests { }", True),
        ("#[cfg(test)] mod tests;", True),
        ("#[cfg(all(unix, test))] mod unix { }", True),
        ("#[cfg(any(test, all(test, unix)))] use a::{b, c};", True),
        ("mod checks { #![cfg(test)] fn helper() {} }", True),
        ("mod tests { use super::*; #[test] fn a() {} }", True),
        ("#[test] #[should_panic] fn a() {}", True),
        ('#[tokio::test(flavor = "multi_thread")] async fn a() {}', True),
        ("#[test_case(1)] fn a(n: u8) {}", True),
        ("proptest! { #![proptest_config(c())] #[test] fn a(n in 0..9) {} }", True),
        ("macro_rules! case { ($n:ident) => { #[test] fn $n() {} } } case!(a);", True),
        ("#[cfg(test)] const A: B = B { a: 1 };", True),
        ("#[cfg(not(test))] fn now() {}", False),
        ('#[cfg(any(test, feature = "mock"))] mod mock;', False),
        ('#[cfg(feature = "test")] fn a() {}', False),
        ("#[cfg_attr(test, derive(Debug))] struct A;", False),
        ('const A: &str = "#[test] fn a() {}";', False),
        ("/* /* */ #[test] */ fn a() {}", False),
        ("macro_rules! kind { ($n:ident) => { pub struct $n; #[test] fn a() {} } }", False),
        ("cfg_if! { if #[cfg(test)] { fn a() {} } else { fn a() {} } }", False),
    ],
)
def test_an_item_is_for_tests_only_if_nothing_else_can_use_it(item, is_for_tests):
    text = f"fn before() {{}}\n{item}\nfn after() {{}}\n"
    assert INLINE.code(text) == ("fn before() {}\nfn after() {}\n" if is_for_tests else text)
    assert bool(INLINE.tests(text)) == is_for_tests


EXPRESSIONS = st.sampled_from(
    [
        *(r'"}"', r'"\"}"', r'"\\"', '"#[test] fn a() {"', '"//"', '"/*"', 'b"{"', '"a\n}"'),
        *(r'r"\"', 'r#""}"#', 'br##""#}"##', "r#type", "[1; 2]", "{ 1 }", "'é'"),
        *("'}'", "'{'", "'\"'", r"'\''", r"'\\'", "b'{'", r"'\u{7d}'", "'a: loop { break 'a }"),
        *('1 /* } /* { */ " */', "1 // } '\n", "|a: &'static str, b: &'_ u8| 'x'"),
    ]
)
SHAPES = st.sampled_from(
    [
        "fn f<'a>(a: &'a str) -> &'a str { let _ = %s; a }",
        "pub(crate) const unsafe fn f() -> Grid<{ 1 }> { %s }",
        "const A: B = B { a: %s };",
        "static mut A: u8 = %s;",
        "impl<'a> A<'a> where 'a: 'static { fn f() { %s; } }",
        "mod m { fn f() { %s; } }",
        "call! { %s }",
        "use a::{b, c}; /* %.0s */",
        "struct A(u8); /* %.0s */",
    ]
)
ITEMS = st.lists(st.tuples(st.booleans(), SHAPES, EXPRESSIONS), max_size=6)


def file_of(items):
    lines = ["#[cfg(test)]\n" * marked + shape % value for marked, shape, value in items]
    return "//! A module.\n" + "".join(f"\n{line}\n" for line in lines)


@given(ITEMS)
def test_the_scanner_ends_each_item_where_tree_sitter_does(items):
    text = file_of(items)
    root = RustSyntax().parse("a.rs", text)
    assert not root.has_error
    nodes = [node for node in root.named_children if not node.type.endswith("_comment")]
    expected = [node.text.decode() for node in nodes if node.type != "attribute_item"]
    found = [item for item in parse_items(text) if item.kind != HEADER]
    assert [text[item.tokens[0].start : item.tokens[-1].end] for item in found] == expected
    assert [item.is_for_tests for item in found] == [marked for marked, _, _ in items]


def token_texts(text, for_tests):
    items = parse_items(text)
    chosen = items_for_tests(items) if for_tests else (i for i in items if not i.is_for_tests)
    return sorted(text[i.tokens[0].start : i.tokens[-1].end] for i in chosen if i.tokens)


@given(ITEMS, ITEMS)
def test_a_merge_has_the_code_of_one_file_and_the_tests_of_the_other(ours, theirs):
    text, donor = file_of(ours), file_of(theirs)
    merged = INLINE.with_tests_of(text, donor, to_run=False)
    assert token_texts(merged, for_tests=False) == token_texts(text, for_tests=False)
    assert token_texts(merged, for_tests=True) == token_texts(donor, for_tests=True)
    assert INLINE.with_tests_of(text, text, to_run=False) == text


@given(st.lists(st.sampled_from([*"{}()[]#!;\"'\n,", "/*", "mod", "use", "fn", "#[test]", "a"])))
def test_text_that_is_not_rust_raises_no_error(words):
    text = " ".join(words)
    reference = "use a::B;\nfn a() {}" + module_that("B")
    assert "fn it()" in INLINE.with_tests_of(text, reference, to_run=True)
    assert "fn a()" in INLINE.with_tests_of(reference, text, to_run=True)


def restored(patched, reference):
    return " ".join(INLINE.with_tests_of(patched, reference, to_run=True).split())


@pytest.mark.parametrize(
    "own_tests",
    [
        "\n",
        module_that(""),
        module_that("").replace("tests", "renamed"),
        "\n#[test] fn it() {} // Mine.",
        "\n#[cfg(all(test, any()))] mod tests;",
    ],
)
def test_the_references_tests_replace_whatever_a_patch_has(own_tests):
    tests = module_that("assert!(a());")
    expected = " ".join(f"fn a() {{ mine }}{tests}".split())
    assert restored("fn a() { mine }" + own_tests, "fn a() { theirs }" + tests) == expected


@pytest.mark.parametrize(
    "patched, reference, present, absent",
    [
        pytest.param(
            "fn a() {}",
            "use std::time::{Duration, Instant};\nuse x::Unused;" + module_that("Duration::ZERO"),
            "mod tests { use std::time::Duration; use std::time::Instant as _;",
            "Unused",
            id="an import that only the reference's code has",
        ),
        pytest.param(
            "use mine::Duration;",
            "use std::time::Duration;" + module_that("Duration::ZERO"),
            "use mine::Duration;",
            "std",
            id="a name that the patch gives another meaning",
        ),
        pytest.param(
            "",
            "use super::a::B;\n#[test] fn it() { B }",
            "fn it() { use super::a::B; B }",
            "super::super",
            id="an import for a test outside any module",
        ),
        pytest.param(
            "use std::fs;",
            "#[cfg(test)] use std::{fs, io};",
            "#[cfg(test)] use std::io;",
            "{fs",
            id="an import that the patch's code has too",
        ),
        pytest.param(
            "fn a() { now() }\n#[cfg(test)] fn now() { T }\n#[cfg(test)] const T: u8 = 1;"
            "\n#[cfg(test)] fn unused() {}",
            module_that(""),
            "#[cfg(test)] fn now() { T } #[cfg(test)] const T",
            "unused",
            id="a stand-in that the patch's code needs",
        ),
        pytest.param(
            "impl A { fn new() {} }",
            "impl A { #[cfg(test)] fn mock() {} }",
            "impl A { #[cfg(test)] fn mock() {} fn new() {} }",
            "} impl",
            id="a method for tests",
        ),
        pytest.param(
            "impl A { fn len(&self) { mine } }",
            "impl A { #[cfg(test)] fn len(&self) { theirs } }",
            "mine",
            "theirs",
            id="a method that the patch has made the product's",
        ),
        pytest.param(
            "//! Docs.\n#![no_std]\nmod a;",
            "#![no_std]\n#[cfg(test)] #[macro_use] mod macros;\nmod a;",
            "#![no_std] #[cfg(test)] #[macro_use] mod macros; mod a;",
            "macros; #!",
            id="macros that the modules below them use",
        ),
        pytest.param(
            "#[cfg(unix)] mod os { mine!(); }",
            "#[cfg(unix)] mod os { #[test] fn it() {} }",
            "#[cfg(unix)] mod os { #[test] fn it() {} mine!(); }",
            "} mod",
            id="a test in an inner module",
        ),
    ],
)
def test_restored_tests_are_made_to_fit_the_patch(patched, reference, present, absent):
    text = restored(patched, reference)
    assert present in text and absent not in text


def test_line_ends_and_a_licence_are_kept():
    text = "\ufeff// Licence.\r\n\r\n#[cfg(test)]\r\nmod tests;\r\n\r\nfn a() {} // Note.\r\n"
    assert INLINE.code(text) == "\ufeff// Licence.\r\n\r\nfn a() {} // Note.\r\n"
