"""Cargo's workspaces, packages and targets, as manifests and file names declare them."""

import fnmatch
import posixpath
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtrial.files.json_access import get_dict, get_str
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, is_under, read_text

MANIFEST = "Cargo.toml"
LOCK = "Cargo.lock"
DEPENDENCY_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")
_TARGET_FOLDERS = {"bin": "src/bin", "test": "tests", "example": "examples"}

Manifest = dict[str, Any]


def read_manifest(tree: Tree, folder: str) -> Manifest:
    """Return the content of a folder's Cargo.toml, which is empty if it is absent or invalid."""
    return parse_toml(read_text(tree, in_folder(folder, MANIFEST)))


def parse_toml(text: str) -> Manifest:
    """Return the content of one of Cargo's files, which is empty if it is invalid."""
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def list_in(table: object, key: str) -> list[Any]:
    """Return the list under a key of a table, or an empty one if there is something else."""
    value = get_dict(table).get(key)
    return value if isinstance(value, list) else []


def platform_tables(manifest: Manifest) -> dict[str, Manifest]:
    """Return the tables that can list dependencies, by platform. That of all platforms is ''."""
    platforms = get_dict(manifest, "target")
    return {"": manifest, **{name: get_dict(table) for name, table in platforms.items()}}


@dataclass(frozen=True)
class Target:
    """A crate that Cargo builds into a program of tests. `root` is the file that it starts from."""

    kind: str
    name: str
    root: str
    required_features: tuple[str, ...] = ()

    @property
    def options(self) -> list[str]:
        """The options of `cargo test` that choose it."""
        return ["--lib"] if self.kind == "lib" else [f"--{self.kind}", self.name]


@dataclass(frozen=True)
class Package:
    """The package whose Cargo.toml is in a folder of a tree."""

    tree: Tree
    folder: str

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.tree, self.folder)

    @property
    def name(self) -> str:
        return get_str(get_dict(self.manifest, "package"), "name")

    @property
    def features(self) -> set[str]:
        """Its features, with those that its optional dependencies imply."""
        declared = get_dict(self.manifest, "features")
        hidden = {entry for name in declared for entry in map(str, list_in(declared, name))}
        optional = {name for name, spec in self.dependencies() if get_dict(spec).get("optional")}
        return {*declared, *(name for name in optional if f"dep:{name}" not in hidden)}

    def dependencies(self) -> Iterator[tuple[str, object]]:
        """Yield the name and the requirement of its dependencies of every kind."""
        for table in platform_tables(self.manifest).values():
            for kind in DEPENDENCY_TABLES:
                yield from get_dict(table, kind).items()

    @cached_property
    def targets(self) -> list[Target]:
        """The targets whose tests `cargo test` runs with Rust's own harness."""
        targets = []
        for kind, name, path, table in self._all_targets():
            is_tested = table.get("test", kind != "example") and table.get("harness", True)
            root = in_folder(self.folder or ".", path)
            if is_tested and self.tree.get(root):
                features = tuple(map(str, list_in(table, "required-features")))
                targets.append(Target(kind, name, root, features))
        return targets

    def _all_targets(self) -> Iterator[tuple[str, str, str, Manifest]]:
        """Yield each target's kind, name, path and table, whether it is declared or only there."""
        library = get_dict(self.manifest, "lib")
        yield "lib", self.name, get_str(library, "path") or "src/lib.rs", library
        for kind, folder in _TARGET_FOLDERS.items():
            found = self._files_in(folder)
            if kind == "bin" and self.tree.get(in_folder(self.folder, "src/main.rs")):
                found[self.name] = "src/main.rs"
            tables = [get_dict(table) for table in list_in(self.manifest, kind)]
            declared = {}
            for table in tables:
                name = get_str(table, "name")
                usual = found.get(name, "src/main.rs" if kind == "bin" else "")
                declared[name] = posixpath.normpath(get_str(table, "path") or usual)
                yield kind, name, declared[name], table
            package = get_dict(self.manifest, "package")
            # In the first edition, declaring one target of a kind stops the search for others.
            is_searched = not tables or package.get("edition", "2015") != "2015"
            if not package.get(f"auto{kind}s", is_searched):
                continue
            for name, path in found.items():
                if name not in declared and path not in declared.values():
                    yield kind, name, path, {}

    def _files_in(self, folder: str) -> dict[str, str]:
        """Return the paths such as `tests/a.rs` and `tests/b/main.rs`, by their target's name."""
        prefix = in_folder(self.folder, folder) + "/"
        found = {}
        for path in self.tree.paths:
            if path.startswith(prefix) and path.endswith(".rs"):
                inner = path.removeprefix(prefix)
                name = inner.removesuffix("/main.rs").removesuffix(".rs")
                if "/" not in name:
                    found[name] = f"{folder}/{inner}"
        return found


def package_folder(tree: Tree, folder: str) -> str | None:
    """Return the folder, this one or one above, that has a Cargo.toml."""
    parents = folder_and_parents(folder)
    return next((parent for parent in parents if tree.get(in_folder(parent, MANIFEST))), None)


def workspace_root(tree: Tree, folder: str) -> str:
    """Return the folder of the workspace that a folder is in. A lone package is its own."""
    nearest = package_folder(tree, folder)
    for parent in folder_and_parents(nearest or ""):
        manifest = read_manifest(tree, parent)
        if "workspace" in manifest:
            is_excluded = _is_excluded(manifest, parent, nearest or "")
            return (nearest or "") if is_excluded else parent
    return folder if nearest is None else nearest


def workspace_packages(tree: Tree, root: str) -> list[Package]:
    """Return a workspace's members: those that it lists, and those that they reach by a path."""
    manifest = read_manifest(tree, root)
    if "workspace" not in manifest:
        return [Package(tree, root)] if "package" in manifest else []
    workspace = get_dict(manifest, "workspace")
    patterns = [_joined(root, str(pattern)) for pattern in list_in(workspace, "members")]
    folders = [posixpath.dirname(p) for p in tree.paths if posixpath.basename(p) == MANIFEST]
    pending = [root, *(f for f in folders if any(_matches(f, pattern) for pattern in patterns))]
    members: dict[str, Package] = {}
    while pending:
        package = Package(tree, pending.pop())
        is_inside = is_under(package.folder, root) and package.folder in folders
        if not is_inside or package.folder in members or not package.name:
            continue
        if _is_excluded(manifest, root, package.folder):
            continue
        members[package.folder] = package
        for name, spec in package.dependencies():
            shared = get_dict(get_dict(workspace, "dependencies"), name)
            if path := get_str(get_dict(spec), "path"):
                pending.append(_joined(package.folder, path))
            elif get_dict(spec).get("workspace") and get_str(shared, "path"):
                pending.append(_joined(root, get_str(shared, "path")))
    return [members[folder] for folder in sorted(members)]


def project_packages(tree: Tree, folder: str) -> list[Package]:
    """Return the packages of the project in a folder: those beneath it, or the one around it."""
    packages = workspace_packages(tree, workspace_root(tree, folder))
    around = package_folder(tree, folder)
    return [p for p in packages if is_under(p.folder, folder) or p.folder == around]


def _is_excluded(manifest: Manifest, root: str, folder: str) -> bool:
    workspace = get_dict(manifest, "workspace")
    if folder == root or folder in [_joined(root, str(m)) for m in list_in(workspace, "members")]:
        return False
    return any(is_under(folder, _joined(root, str(path))) for path in list_in(workspace, "exclude"))


def _matches(folder: str, pattern: str) -> bool:
    has_same_depth = "**" in pattern or folder.count("/") == pattern.count("/")
    return has_same_depth and fnmatch.fnmatchcase(folder, pattern)


def _joined(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined
