"""The items of a Rust file, such as functions and modules, and which exist only for tests."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fairtrial.languages.rust.core.tokens import Token, flatten, split_at_commas, tokenize

HEADER = "header"
"""The kind of an item that is about the module around it: `#![...]` or `//!`."""
MACRO_CALL = "macro call"
_NAMED_KINDS = ("fn", "mod", "struct", "enum", "trait", "type", "const", "static", "macro_rules")
_KINDS = (*_NAMED_KINDS, "union", "impl", "use", "crate")
_ENDED_BY_SEMICOLON = ("use", "const", "static", "type")
_CONTAINERS = ("mod", "impl", "trait")
# `#[test]`, `#[tokio::test]`, `#[rstest]`, `#[test_case(1)]` and the like.
_TEST_ATTRIBUTE = re.compile(r"(\w+_)?test|rstest|proptest|quickcheck|bench|test_(case|matrix)")
_TRAILING_COMMENT = re.compile(r"[ \t]*//(?!!)[^\r\n]*")
_BLANK_LINE = re.compile(r"\r?\n[ \t]*\r?\n")
_MAX_DEPTH = 32


@dataclass(eq=False)
class Item:
    """One item. Its place in the text starts with the blank lines and comments before it.

    `attributes` holds the tokens inside each `#[...]`, and `tokens` all that follows them.
    `children` are the items of a module, an `impl` or a trait, or those passed to a macro.
    """

    kind: str
    start: int
    end: int
    attributes: list[list[Token]]
    tokens: list[Token]
    children: list["Item"] = field(default_factory=list)
    is_for_tests: bool = False

    @cached_property
    def name(self) -> str:
        """What it defines, or the macro that it calls. An `impl` or `use` is named by its text."""
        words = [token.text for token in self.tokens]
        if self.kind == MACRO_CALL:
            return words[words.index("!") - 1]
        if self.kind in (*_NAMED_KINDS, "union", "crate"):
            after = words[words.index(self.kind) + 1 :]
            return next((word for word in after if word not in ("!", "mut")), "")
        return " ".join(flatten(self.tokens[:-1]))

    @property
    def body(self) -> Token | None:
        """The braces that it ends with, if it does."""
        return self.tokens[-1] if self.tokens and self.tokens[-1].text == "{" else None

    @property
    def is_container(self) -> bool:
        """Whether it is a module, an `impl` or a trait whose items are in this file."""
        return self.kind in _CONTAINERS and self.body is not None

    @property
    def is_test_function(self) -> bool:
        return self.kind == "fn" and any(map(_marks_a_test, self.attributes))

    @property
    def conditions(self) -> list[str]:
        """The text inside each of its `#[cfg(...)]` attributes."""
        texts = ("".join(flatten(attribute)) for attribute in self.attributes)
        return [text[len("cfg(") : -1] for text in texts if text.startswith("cfg(")]

    @cached_property
    def words(self) -> frozenset[str]:
        """The text of each of its tokens."""
        return frozenset(flatten(self.tokens))


@functools.lru_cache(maxsize=512)
def parse_items(text: str) -> list[Item]:
    """Return the outermost items of a file. Text that is not Rust raises no error."""
    return _parse(text, tokenize(text), 0, 0)


def walk(items: Sequence[Item]) -> Iterator[Item]:
    """Yield items and all those inside them."""
    for item in items:
        yield item
        yield from walk(item.children)


def items_for_tests(items: Sequence[Item]) -> Iterator[Item]:
    """Yield the outermost items that exist only for tests."""
    for item in items:
        if item.is_for_tests:
            yield item
        elif item.is_container:
            yield from items_for_tests(item.children)


def is_all_for_tests(items: Sequence[Item]) -> bool:
    """Return whether a file or a module starts with `#![cfg(test)]`."""
    headers = (item for item in items if item.kind == HEADER)
    return any(_is_test_condition(attribute) for item in headers for attribute in item.attributes)


def _parse(text: str, tokens: list[Token], start: int, depth: int) -> list[Item]:
    items: list[Item] = []
    position = 0
    while position < len(tokens):
        if not items and depth == 0:
            # A licence at the top of a file does not belong to the first item.
            blank_lines = list(_BLANK_LINE.finditer(text, 0, tokens[0].start))
            is_safe = blank_lines and "*/" not in text[blank_lines[-1].end() : tokens[0].start]
            start = blank_lines[-1].start() if is_safe else int(text.startswith("\ufeff"))
        item, position = _next_item(tokens, position, start)
        if comment := _TRAILING_COMMENT.match(text, item.end):
            item.end = comment.end()
        if (item.is_container or item.kind == MACRO_CALL) and depth < _MAX_DEPTH:
            group = item.body or next((t for t in reversed(item.tokens) if t.inner), None)
            if group:
                item.children = _parse(text, group.inner, group.start + 1, depth + 1)
        item.is_for_tests = _is_for_tests(item, items)
        items.append(item)
        start = item.end
    return items


def _next_item(tokens: list[Token], position: int, start: int) -> tuple[Item, int]:
    """Return the item that begins with the token at `position`, and the position after it."""

    def texts(count: int) -> list[str]:
        return [token.text for token in tokens[position : position + count]]

    if tokens[position].text.startswith(("//!", "/*!")):
        return Item(HEADER, start, tokens[position].end, [], []), position + 1
    if texts(3) == ["#", "!", "["]:
        brackets = tokens[position + 2]
        return Item(HEADER, start, brackets.end, [brackets.inner], []), position + 3
    attributes = []
    while texts(2) == ["#", "["]:
        attributes.append(tokens[position + 1].inner)
        position += 2
    first = position
    kind = ""
    while position < len(tokens):
        word, following = (*texts(2), "")[:2]
        position += 1
        is_qualifier = word == "const" and following in ("fn", "unsafe", "async", "extern")
        starts_path = following == "::" and word != "use"
        if not kind and word in _KINDS and not (is_qualifier or starts_path):
            kind = word
        elif not kind and word == "!" and position - first > 1:
            kind = MACRO_CALL
        # Braces can also hold a constant in a type, as in `Grid<{ N }>`.
        is_body = word == "{" and following not in (">", ",", ";")
        if word == ";" or (is_body and kind not in _ENDED_BY_SEMICOLON):
            break
    return Item(kind, start, tokens[position - 1].end, attributes, tokens[first:position]), position


def _is_for_tests(item: Item, earlier: Sequence[Item]) -> bool:
    if item.kind == HEADER:
        return False
    if item.is_test_function or any(map(_is_test_condition, item.attributes)):
        return True
    if item.kind == "mod":
        # A module that is not marked as one of tests may still be named so, and hold some.
        holds_tests = any(child.is_test_function for child in item.children)
        return is_all_for_tests(item.children) or (holds_tests and item.name in ("test", "tests"))
    if item.kind == "macro_rules":
        return _only_writes_tests(item)
    if item.kind != MACRO_CALL:
        return False
    children = [child for child in item.children if child.kind != HEADER]
    if children and all(child.is_test_function for child in children):
        return True
    macros = (other for other in earlier if other.kind == "macro_rules" and other.is_for_tests)
    return any(macro.name == item.name for macro in macros)


def _only_writes_tests(macro: Item) -> bool:
    """Return whether a macro's definition writes tests, and nothing for the product."""
    if "test" not in macro.words or macro.words & {"pub", "impl", "struct", "enum", "item", "tt"}:
        return False
    text = " ".join(flatten(macro.tokens))
    is_exported = any(
        list(flatten(attribute)) == ["macro_export"] for attribute in macro.attributes
    )
    tests = len(re.findall(r"# \[ (?:\w+ :: )?test\b", text))
    return not is_exported and 0 < text.count(" fn ") <= tests


def _marks_a_test(attribute: list[Token]) -> bool:
    path = [token.text for token in attribute if token.text not in ("(", "::")]
    return bool(path) and "=" not in path and bool(_TEST_ATTRIBUTE.fullmatch(path[-1]))


def _is_test_condition(attribute: list[Token]) -> bool:
    is_condition = [token.text for token in attribute] == ["cfg", "("]
    return is_condition and _needs_test(attribute[1].inner)


def _needs_test(condition: list[Token], depth: int = 0) -> bool:
    """Return whether a condition such as `all(test, unix)` can hold only while testing."""
    words = [token.text for token in condition if token.text != ","]
    if words not in (["all", "("], ["any", "("]) or depth > _MAX_DEPTH:
        return words == ["test"]
    answers = [_needs_test(part, depth + 1) for part in split_at_commas(condition[1].inner)]
    return any(answers) if words[0] == "all" else bool(answers) and all(answers)
