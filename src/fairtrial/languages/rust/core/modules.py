"""Follow Rust's `mod` items, to learn which file holds which module."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairtrial.files.trees import Tree, folder_and_parents, is_inside, read_text
from fairtrial.grading.core.roles import files_in
from fairtrial.languages.rust.core.items import MACRO_CALL, Item, is_all_for_tests, parse_items

_MAX_DEPTH = 16
_FOLDER_ENTRIES = ("mod.rs", "lib.rs", "main.rs")


class Module(NamedTuple):
    """A module that has a file of its own. `name` is its path from where it is declared."""

    name: str
    file: str
    is_for_tests: bool


def declared_modules(tree: Tree, file: str, text: str, *, is_root: bool = False) -> list[Module]:
    """Return the modules whose files the file `file`, which holds `text`, loads."""
    if "mod " not in text:
        return []
    folder, name = posixpath.split(file)
    owns_folder = is_root or name in _FOLDER_ENTRIES
    inner = folder if owns_folder else file.removesuffix(".rs")
    items = parse_items(text)
    modules = list(_declared(tree, items, folder, inner, "", is_all_for_tests(items)))
    if not (modules or owns_folder):
        # A file such as `tests/cli.rs` is the root of a crate, whatever its name.
        return declared_modules(tree, file, text, is_root=True)
    return modules


def _declared(
    tree: Tree, items: Sequence[Item], beside: str, folder: str, prefix: str, in_tests: bool
) -> Iterator[Module]:
    """Yield modules. Their files are in `folder`, unless `#[path]` names one from `beside`."""
    for item in items:
        is_for_tests = in_tests or item.is_for_tests
        if item.kind == MACRO_CALL:
            yield from _declared(tree, item.children, beside, folder, prefix, is_for_tests)
        if item.kind != "mod":
            continue
        name = item.name.removeprefix("r#")
        given = _given_path(item)
        if item.body:
            inner = posixpath.join(beside, given) if given else posixpath.join(folder, name)
            path = f"{prefix}{item.name}::"
            yield from _declared(tree, item.children, inner, inner, path, is_for_tests)
            continue
        usual = [posixpath.join(folder, name + ending) for ending in (".rs", "/mod.rs")]
        for file in map(posixpath.normpath, [posixpath.join(beside, given)] if given else usual):
            if is_inside(file) and tree.get(file):
                yield Module(prefix + item.name, file, is_for_tests)
                break


def _given_path(module: Item) -> str:
    for attribute in module.attributes:
        words = [token.text for token in attribute]
        if len(words) == 3 and words[0] == "path":
            return words[2].strip('"')
    return ""


def crate_modules(tree: Tree, root: str) -> list[Module]:
    """Return all the modules of the crate that starts from a file. That file's has no name."""
    modules = []
    pending: list[tuple[Module, tuple[str, ...]]] = [(Module("", root, False), (root,))]
    while pending:
        module, outer_files = pending.pop()
        modules.append(module)
        text = read_text(tree, module.file)
        for child in declared_modules(tree, module.file, text, is_root=not module.name):
            name = f"{module.name}::{child.name}".removeprefix("::")
            inner = Module(name, child.file, module.is_for_tests or child.is_for_tests)
            if child.file not in outer_files and len(outer_files) < _MAX_DEPTH:
                pending.append((inner, (*outer_files, child.file)))
    return sorted(modules)


def declarations_of(tree: Tree, file: str) -> Iterator[tuple[str, Module]]:
    """Yield the files near a file that declare it as a module, each with that module."""
    folder, name = posixpath.split(file)
    word = posixpath.basename(folder) if name == "mod.rs" else name.removesuffix(".rs")
    for parent in folder_and_parents(folder)[:3]:
        for other in files_in(tree, parent) if parent else tree.paths:
            if other == file or not other.endswith(".rs") or posixpath.dirname(other) != parent:
                continue
            text = read_text(tree, other)
            if f"mod {word};" in text or f"mod r#{word};" in text or f'{name}"]' in text:
                modules = declared_modules(tree, other, text)
                yield from ((other, module) for module in modules if module.file == file)


def counterpart(file: str, reference: Tree, patched: Tree) -> str | None:
    """Return the file of a patched tree that holds the same module as a file of the reference.

    The module `a` may be in `a.rs` or in `a/mod.rs`.
    """
    if patched.get(file):
        return file
    if file.endswith("/mod.rs"):
        other = file.removesuffix("/mod.rs") + ".rs"
    else:
        other = file.removesuffix(".rs") + "/mod.rs"
    return other if patched.get(other) and not reference.get(other) else None
