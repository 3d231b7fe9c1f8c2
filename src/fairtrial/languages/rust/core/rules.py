"""What the files of a Rust project are for, and which parts of them are put back for grading."""

import posixpath
import re
from collections.abc import Iterator

from fairtrial.files.trees import (
    SYMLINK,
    Changes,
    File,
    Tree,
    from_folder,
    in_folder,
    is_under,
    read_text,
)
from fairtrial.grading.core.inline_tests import InlineTests, exact_text, with_text
from fairtrial.grading.core.roles import FileRules, Role, is_prose
from fairtrial.languages.rust.core import imports, manifests, modules, packages
from fairtrial.languages.rust.core.inline import RustInlineTests
from fairtrial.languages.rust.core.items import MACRO_CALL, is_all_for_tests, parse_items, walk
from fairtrial.languages.rust.core.packages import LOCK, MANIFEST

# Cargo's settings can name a program that runs each test, and insta's can make every test pass.
_HOOK = re.compile(r"(^|/)(\.cargo/config(\.toml)?|(\.config/)?insta\.ya?ml)$")
_TEST_TARGET = re.compile(r"tests/([^/]+|[^/]+/main)\.rs")
_INCLUDED = re.compile(r'\binclude(?:_str|_bytes)?!\s*\(\s*"([^"]+)"')
_TOOLCHAIN_FILES = ("rust-toolchain", "rust-toolchain.toml")
_MAX_DEPTH = 4
_INLINE_TESTS = RustInlineTests()


class RustRules(FileRules):
    """What the files of a Cargo project are for."""

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        name = posixpath.basename(path)
        if _HOOK.search(path):
            return "hook"
        if name.endswith(".snap") or "proptest-regressions" in path:
            return "support"
        if name.endswith(".rs"):
            return _role_of_code(path, tree)
        if name in (MANIFEST, LOCK) and not _is_fixture(path, tree):
            return "manifest"
        if in_test_folder:
            return "support"
        return "other" if is_prose(path) or name in _TOOLCHAIN_FILES else "source"

    def inline_tests(self, path: str) -> InlineTests | None:
        return _INLINE_TESTS if path.endswith(".rs") else None

    def imports(self, importer: str, text: str, path: str, tree: Tree) -> bool:
        if not importer.endswith(".rs"):
            return False
        # What only a file's own tests load is not needed by the product.
        folder = posixpath.dirname(importer) or "."
        if posixpath.basename(path) in text:
            included = _INCLUDED.findall(_INLINE_TESTS.code(text))
            if any(in_folder(folder, name) == path for name in included):
                return True
        declared = modules.declared_modules(tree, importer, text) if path.endswith(".rs") else []
        return any(module.file == path and not module.is_for_tests for module in declared)

    def runner_settings(self, path: str, tree: Tree) -> object:
        if posixpath.basename(path) != MANIFEST:
            return None
        return manifests.settings_for_tests(packages.read_manifest(tree, posixpath.dirname(path)))

    def restored_parts(self, folder: str, reference: Tree, patched: Tree) -> Changes:
        restored = dict(_restored_manifests(folder, reference, patched))
        originals = {
            modules.counterpart(path, reference, patched): path
            for path in reference.paths
            if path.endswith(".rs")
        }
        for path in patched.paths:
            file = patched.get(path) if path.endswith(".rs") and is_under(path, folder) else None
            donor = originals.get(path, path)
            if file and file != reference.get(donor):
                restored |= _restored_tests(path, file, donor, reference, patched)
        return {path: file for path, file in restored.items() if file != patched.get(path)}


def _role_of_code(path: str, tree: Tree) -> Role:
    folder = packages.package_folder(tree, posixpath.dirname(path))
    if folder is None:
        return "source"
    if _is_fixture(in_folder(folder, MANIFEST), tree):
        return "support"
    inner = from_folder(folder, path)
    declared = packages.list_in(packages.read_manifest(tree, folder), "test")
    paths = [str(table.get("path")) for table in declared if isinstance(table, dict)]
    if _TEST_TARGET.fullmatch(inner) or inner in map(posixpath.normpath, paths):
        return "test"
    text = read_text(tree, path)
    if inner.startswith("tests/"):
        # A file that no `mod` loads is data, such as a program that must fail to compile.
        is_loaded = any(modules.declarations_of(tree, path))
        return "test" if is_loaded and _may_hold_tests(text) else "support"
    is_package_of_tests = "tests" in folder.split("/")
    if not (is_package_of_tests or _is_module_of_tests(path, tree)):
        return "source"
    return "test" if _may_hold_tests(text) else "support"


def _may_hold_tests(text: str) -> bool:
    items = parse_items(text)
    has_macro_call = any(item.kind == MACRO_CALL for item in items)
    return has_macro_call or any(item.is_test_function for item in walk(items))


def _is_mostly_tests(text: str) -> bool:
    functions = [item for item in parse_items(text) if item.kind == "fn"]
    return 2 * sum(item.is_test_function for item in functions) > len(functions)


def _is_module_of_tests(path: str, tree: Tree, depth: int = 0) -> bool:
    """Return whether a file beside the source is compiled only for tests."""
    text = read_text(tree, path)
    if "#![cfg(" in text and is_all_for_tests(parse_items(text)):
        return True
    if path.endswith(("/tests.rs", "/tests/mod.rs")) and _is_mostly_tests(text):
        return True
    declarations = list(modules.declarations_of(tree, path)) if depth < _MAX_DEPTH else []
    return bool(declarations) and all(
        module.is_for_tests or _is_module_of_tests(parent, tree, depth + 1)
        for parent, module in declarations
    )


def _is_fixture(manifest: str, tree: Tree) -> bool:
    """Return whether a manifest is that of a project which tests use as data."""
    folder = posixpath.dirname(manifest)
    if not {"tests", "testdata", "fixtures"} & set(folder.split("/")):
        return False
    outer = packages.package_folder(tree, posixpath.dirname(folder))
    if outer is None:
        return False
    members = packages.workspace_packages(tree, packages.workspace_root(tree, outer))
    return all(member.folder != folder for member in members)


def _restored_manifests(folder: str, reference: Tree, patched: Tree) -> Iterator[tuple[str, File]]:
    root = packages.workspace_root(reference, folder)
    workspace = packages.read_manifest(reference, root)
    for member in {root, *(p.folder for p in packages.project_packages(reference, folder))}:
        own = packages.read_manifest(patched, member)
        original = packages.read_manifest(reference, member)
        merged = own if own == original else manifests.with_test_needs(own, original, workspace)
        if merged != own:
            yield in_folder(member, MANIFEST), File(manifests.as_toml(merged).encode())


def _restored_tests(
    path: str, file: File, donor: str, reference: Tree, patched: Tree
) -> dict[str, File]:
    """Return a patched file with the tests of the reference's file `donor`.

    Its modules of tests that have files of their own come with it, if they need further imports.
    """
    # A link is replaced by the text that it leads to, or else it could lead past the tests.
    is_link = file.mode == SYMLINK
    text = read_text(patched, path) if is_link else exact_text(file)
    original = read_text(reference, donor)
    merged = _INLINE_TESTS.with_tests_of(text, original, to_run=True)
    restored = {} if merged == text else {path: with_text(None if is_link else file, merged)}
    for module in modules.declared_modules(reference, donor, original):
        tests_file = reference.get(module.file)
        if not (tests_file and module.is_for_tests) or "::" in module.name:
            continue
        tests = exact_text(tests_file)
        items = parse_items(tests)
        borrowed = imports.borrowed_imports(items, parse_items(original), parse_items(merged))
        if borrowed and imports.imports_all_of_parent(items):
            lines = "".join(f"\n{imports.seen_from_child(name).as_code()}" for name in borrowed)
            restored[module.file] = with_text(tests_file, f"{tests}{lines}\n")
    return restored
