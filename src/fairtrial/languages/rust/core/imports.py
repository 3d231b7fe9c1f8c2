"""The names that `use` brings into a Rust module, and those that its tests borrow from it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairtrial.languages.rust.core.items import MACRO_CALL, Item, walk
from fairtrial.languages.rust.core.tokens import Token, flatten, split_at_commas

_STANDARD_CRATES = ("std", "core", "alloc")
_MAX_DEPTH = 32


class Import(NamedTuple):
    """One name of a `use` item. For a glob, it is `*`."""

    path: tuple[str, ...]
    name: str
    conditions: tuple[str, ...] = ()

    def as_code(self) -> str:
        """Return a `use` item for this name alone."""
        attributes = "".join(f"#[cfg({condition})] " for condition in self.conditions)
        alias = "" if self.name == self.path[-1] else f" as {self.name}"
        return f"{attributes}use {'::'.join(self.path)}{alias};"


def imports_of(item: Item) -> list[Import]:
    """Return the names of a `use` item, or none for any other item."""
    if item.kind != "use":
        return []
    start = [token.text for token in item.tokens].index("use") + 1
    return list(_read_tree(item.tokens[start:-1], (), tuple(item.conditions)))


def _read_tree(
    tokens: list[Token], prefix: tuple[str, ...], conditions: tuple[str, ...]
) -> Iterator[Import]:
    words = [token.text for token in tokens if token.text != "::"]
    if not words or len(prefix) > _MAX_DEPTH:
        return
    if words[-1] == "{":
        for part in split_at_commas(tokens[-1].inner):
            yield from _read_tree(part, (*prefix, *words[:-1]), conditions)
        return
    has_alias = words[-2:-1] == ["as"]
    own = words[:-2] if has_alias else words
    path = prefix if prefix and own == ["self"] else (*prefix, *own)
    if path:
        yield Import(path, words[-1] if has_alias else path[-1], conditions)


def names_of(item: Item) -> set[str]:
    """Return the names that an item adds to its module."""
    if item.kind == "use":
        return {imported.name for imported in imports_of(item)} - {"*", "_"}
    if item.kind == MACRO_CALL:  # Such as `thread_local!`.
        return {name for child in item.children if child.kind for name in names_of(child)}
    return set() if item.kind == "impl" else {item.name}


def borrowed_imports(
    tests: Sequence[Item], written_for: Sequence[Item], now_in: Sequence[Item]
) -> list[Import]:
    """Return the imports that tests took from one version of a module, and another version lacks.

    Through `use super::*`, tests see all that their module imports. A right fix need not import
    what the reference fix does.
    """
    present = {name for item in (*now_in, *tests) for name in names_of(item)}
    used = _first_words(tests)
    borrowed = []
    for item in written_for:
        if item.is_for_tests:
            continue
        for imported in imports_of(item):
            if imported.name in present or imported.name == "*":
                continue
            is_standard = imported.path[0] in _STANDARD_CRATES
            if imported.name in used and imported.name != "_":
                borrowed.append(imported)
            elif is_standard and imported.path[-1][0].isupper():
                # It may be a trait, whose methods are called without its name.
                borrowed.append(imported._replace(name="_"))
    return borrowed


def imports_all_of_parent(items: Sequence[Item]) -> bool:
    """Return whether a module has `use super::*`."""
    return any(i.path == ("super", "*") for item in items for i in imports_of(item))


def seen_from_child(imported: Import) -> Import:
    """Return an import as a module one level further in must write it."""
    first, *rest = imported.path
    if first == "self":
        return imported._replace(path=("super", *rest))
    return imported._replace(path=("super", first, *rest)) if first == "super" else imported


def _first_words(items: Sequence[Item]) -> set[str]:
    """Return the words that items use without a path or a receiver, and do not import or define."""
    words = [word for item in items for word in flatten(item.tokens)]
    pairs = list(itertools.pairwise(["", *words]))
    first_words = {word for before, word in pairs if before not in (".", "::", "fn")}
    # A lower-case word is more likely a variable, unless a path, a call or a macro starts with it.
    leading = {word for word, after in pairs if after in ("::", "(", "!")}
    own = {imported.name for item in walk(items) for imported in imports_of(item)}
    return {word for word in first_words - own if word[:1].isupper() or word in leading}
