"""Choose the Cargo features that a change's tests run with, written as `package/feature`."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from fairtrial.files.json_access import get_dict
from fairtrial.files.trees import Tree, read_text
from fairtrial.languages.installer import EnvironmentRequest
from fairtrial.languages.rust.core import modules, packages
from fairtrial.languages.rust.core.items import HEADER, Item, parse_items, walk
from fairtrial.languages.rust.core.packages import Package
from fairtrial.languages.rust.core.tokens import flatten

_FEATURE = re.compile(r'feature="([^"]+)"')
_NEGATION = re.compile(r"not\((?:[^()]|\([^()]*\))*\)")
# These need another compiler, or take something away.
_NOT_FOR_TESTS = re.compile(r"nightly|unstable|bench|rustc|docs?(rs)?$|^(no[-_]|_|default$)")
_MAX_DEPTH = 4


def needed_features(request: EnvironmentRequest) -> tuple[str, ...]:
    """Return the features without which a change's tests would not be compiled."""
    tree = request.reference
    chosen = set()
    for package, files in _changed_packages(request):
        names = set()
        for file in files:
            conditions = [*_of_new_tests(request, file), *_of_module(tree, file)]
            names.update(_FEATURE.findall(_NEGATION.sub("", " ".join(conditions))))
        for target in package.targets:
            if target.required_features:
                its_files = [module.file for module in modules.crate_modules(tree, target.root)]
                if set(files) & set(its_files):
                    names.update(target.required_features)
        chosen |= _qualified(package, names)
    return tuple(sorted(chosen))


def all_features(request: EnvironmentRequest) -> tuple[str, ...]:
    """Return every feature of the changed packages that stable Rust is likely to compile."""
    changed = [package for package, _ in _changed_packages(request)]
    return tuple(sorted(name for one in changed for name in _qualified(one, one.features)))


def _qualified(package: Package, names: set[str]) -> set[str]:
    by_default = packages.list_in(get_dict(package.manifest, "features"), "default")
    usable = (name for name in names & package.features if not _NOT_FOR_TESTS.search(name))
    return {f"{package.name}/{name}" for name in usable if name not in by_default}


def _changed_packages(request: EnvironmentRequest) -> Iterator[tuple[Package, list[str]]]:
    """Yield each package in which a change edits Rust files, with those files."""
    tree = request.reference
    folders = {
        path: packages.package_folder(tree, posixpath.dirname(path))
        for path, file in request.changes.items()
        if file and path.endswith(".rs")
    }
    for package in packages.project_packages(tree, request.path):
        if files := [path for path, folder in folders.items() if folder == package.folder]:
            yield package, files


def _of_new_tests(request: EnvironmentRequest, file: str) -> Iterator[str]:
    """Yield the conditions on a file's new or altered tests, and on the modules around them."""
    old_items = walk(parse_items(read_text(request.base.tree, file)))
    old = {tuple(flatten(item.tokens)) for item in old_items if item.kind == "fn"}

    def conditions_in(items: Sequence[Item], outer: list[str]) -> Iterator[str]:
        outer = outer + [text for item in items if item.kind == HEADER for text in item.conditions]
        for item in items:
            if item.is_test_function and tuple(flatten(item.tokens)) not in old:
                yield from outer + item.conditions
            yield from conditions_in(item.children, outer + item.conditions)

    return conditions_in(parse_items(read_text(request.reference, file)), [])


def _of_module(tree: Tree, file: str, depth: int = 0) -> Iterator[str]:
    """Yield the conditions on the `mod` items through which a file is loaded."""
    if depth >= _MAX_DEPTH:
        return
    for parent, module in modules.declarations_of(tree, file):
        for item in walk(parse_items(read_text(tree, parent))):
            if item.kind == "mod" and item.name in module.name.split("::"):
                yield from item.conditions
        yield from _of_module(tree, parent, depth + 1)
