"""Tests inside Rust source files: take them out, or put in those of another version of the file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.languages.rust.core import imports
from fairtrial.languages.rust.core.items import HEADER, Item, items_for_tests, parse_items, walk
from fairtrial.languages.rust.core.tokens import flatten, tokenize


class RustInlineTests:
    """The `InlineTests` of Rust: `#[test]` functions, and all that `#[cfg(test)]` marks."""

    def code(self, text: str) -> str:
        if not self.tests(text):
            return text
        return _Merge(text, "", is_for_running=False).whole_file()

    def tests(self, text: str) -> str:
        if not any(word in text for word in ("test", "quickcheck", "bench")):
            return ""
        items = items_for_tests(parse_items(text))
        return "".join(text[item.start : item.end].strip("\r\n") + "\n" for item in items)

    def with_tests_of(self, text: str, donor: str, *, to_run: bool) -> str:
        if not (self.tests(text) or self.tests(donor)):
            return text
        return _Merge(text, donor, is_for_running=to_run).whole_file()


@dataclass(frozen=True)
class _Merge:
    """Writes `text` with the test items of `donor` in place of its own.

    With `is_for_running`, the result must compile, so both sides get what they need of the other.
    Without it, the result holds exactly the donor's tests.
    """

    text: str
    donor: str
    is_for_running: bool

    def whole_file(self) -> str:
        own = parse_items(self.text)
        start, end = (own[0].start, own[-1].end) if own else (len(self.text), len(self.text))
        pieces = self._pieces(own, parse_items(self.donor))
        ending = self.text[end:] if own or not pieces else "\n"
        return _join([self.text[:start], *pieces, ending])

    def _pieces(self, own: Sequence[Item], given: Sequence[Item]) -> list[str]:
        """Return the text of each item of one module, `impl` or trait."""
        partners = _pair_up(own, given)
        kept = self._needed_by_product(own, given) if self.is_for_running else []
        # What takes the place of each of our items, and what follows it. None stands for the top.
        places: dict[Item | None, list[str]] = {None: []}
        for item in own:
            places[item] = [] if item.is_for_tests and item not in kept else [self._own(item)]
        headers = [item for item in own if item.kind == HEADER]
        place = headers[-1] if headers else None
        product = [item for item in given if not item.is_for_tests]
        for item in given:
            partner = partners.get(item)
            if partner and item.kind != HEADER:
                place = partner
            elif own and product and item.start >= product[-1].end:
                place = own[-1]  # Tests at the end of a file may use any macro above them.
            if item.is_for_tests:
                places[place].append(self._given(item, own, given))
            elif item.is_container and any(items_for_tests(item.children)):
                if partner:
                    places[partner][0] = self._own(partner, item.children)
                elif not self.is_for_running or self._has_types_of(item):
                    places[place].append(self._only_tests_of(item))
        return [piece for pieces in places.values() for piece in pieces if piece]

    def _own(self, item: Item, given: Sequence[Item] = ()) -> str:
        """Return one of our items. If it holds other items, its tests are the given ones."""
        if item.is_for_tests or not (item.is_container and item.body):
            return self.text[item.start : item.end]
        opening = item.body.start + 1
        closing = item.children[-1].end if item.children else opening
        inner = self._pieces(item.children, given)
        return _join([self.text[item.start : opening], *inner, self.text[closing : item.end]])

    def _given(self, item: Item, own: Sequence[Item], given: Sequence[Item]) -> str:
        """Return one of the donor's test items, made to fit among our own items."""
        text = self.donor[item.start : item.end]
        if not self.is_for_running:
            return text
        product = [other for other in own if not other.is_for_tests]
        if item.kind == "use":
            return _without_imports_of(product, item, text)
        if item.kind == "fn" and "self" in item.words and not item.is_test_function:
            # A method that only tests had may now be the product's, and there cannot be two.
            methods = (other for other in product if other.kind == "fn" and not other.conditions)
            return "" if any(method.name == item.name for method in methods) else text
        present = [*product, *(other for other in given if other.is_for_tests)]
        if item.body and item.is_test_function:
            borrowed = imports.borrowed_imports([item], given, present)
            borrowed = [imported for imported in borrowed if not _imports_itself(item, imported)]
        elif item.body and item.kind == "mod" and imports.imports_all_of_parent(item.children):
            borrowed = imports.borrowed_imports(item.children, given, present)
            borrowed = list(map(imports.seen_from_child, borrowed))
        else:
            return text
        headers = [child for child in item.children if child.kind == HEADER]
        top = (headers[-1].end if headers else item.body.start + 1) - item.start
        return _join([text[:top], *(f" {name.as_code()}" for name in borrowed), text[top:]])

    def _only_tests_of(self, container: Item) -> str:
        """Return a module or an `impl` that only the donor has, with nothing but its tests."""
        assert container.body
        conditions = "".join(f"#[cfg({condition})]\n" for condition in container.conditions)
        opening = self.donor[container.tokens[0].start : container.body.start + 1]
        return _join([f"\n\n{conditions}{opening}", *self._pieces([], container.children), "\n}"])

    def _has_types_of(self, container: Item) -> bool:
        """Return whether an `impl` of the donor is about types that our text knows too."""
        types = re.findall(r"\b[A-Z]\w+", container.name)
        known = set(re.findall(r"\w+", self.text))
        return container.kind == "impl" and " for " not in container.name and known >= set(types)

    def _needed_by_product(self, own: Sequence[Item], given: Sequence[Item]) -> list[Item]:
        """Return our test items that the product needs, such as a stand-in for the clock."""
        replaced = {name for item in given if item.is_for_tests for name in imports.names_of(item)}
        helpers = [
            item
            for item in own
            if item.is_for_tests
            and not any(inner.is_test_function for inner in walk([item]))
            and replaced.isdisjoint(imports.names_of(item))
        ]
        if not helpers:
            return []
        code = RustInlineTests().code(self.text)
        used = {word for item in parse_items(code) for word in item.words}
        kept: list[Item] = []
        while needed := [item for item in helpers if item not in kept and _is_used(item, used)]:
            kept += needed
            used.update(*(item.words for item in needed))
        return kept


def _is_used(helper: Item, used: set[str]) -> bool:
    if helper.kind == "impl":
        return False
    return helper.name not in ("test", "tests") and not used.isdisjoint(imports.names_of(helper))


def _imports_itself(function: Item, imported: imports.Import) -> bool:
    return "use" in function.words and imported.name != "_" and imported.path[0] in function.words


def _without_imports_of(product: Sequence[Item], use: Item, text: str) -> str:
    """Return the text of a `use` item without the names that the product imports already."""
    present = {imported[:2] for item in product for imported in imports.imports_of(item)}
    unconditional = {name for i in product if not i.conditions for name in imports.names_of(i)}
    wanted = imports.imports_of(use)
    left = [name for name in wanted if name[:2] not in present or name.name not in unconditional]
    return text if left == wanted else "".join(f"\n{name.as_code()}" for name in left)


def _pair_up(own: Sequence[Item], given: Sequence[Item]) -> dict[Item, Item]:
    """Return, for each given item, our item of the same kind and name, if there is one."""
    unpaired: dict[tuple[object, ...], list[Item]] = {}
    for item in own:
        unpaired.setdefault(_identity(item), []).append(item)
    partners = {}
    for item in given:
        if namesakes := unpaired.get(_identity(item)):
            partners[item] = namesakes.pop(0)
    return partners


def _identity(item: Item) -> tuple[object, ...]:
    # There can be one module or `impl` of a name for each operating system.
    conditions = [] if item.is_for_tests else item.conditions
    return (item.kind, item.name, item.is_for_tests, *conditions)


def _join(pieces: Sequence[str]) -> str:
    """Join pieces of code, so that none continues a comment or the line of another item."""
    joined: list[str] = []
    for piece in filter(None, pieces):
        last = joined[-1] if joined else "\n"
        is_on_same_line = not (last.endswith(("\n", "\ufeff")) or piece.startswith(("\n", "\r")))
        if is_on_same_line and (piece.startswith("#[") or _ends_in_comment(last)):
            joined.append("\n")
        joined.append(piece)
    return "".join(joined)


def _ends_in_comment(code: str) -> bool:
    """Return whether a sign that is added to some code would be part of a comment."""
    return "//" in code.rpartition("\n")[2] and "\0" not in flatten(tokenize(code + "\0"))
