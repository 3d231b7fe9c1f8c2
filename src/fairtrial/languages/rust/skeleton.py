"""A Cargo project with its dependencies and none of its code, for steps that commits can share."""

import posixpath
import tomllib
from collections.abc import Mapping

from fairtrial.files.json_access import get_dict
from fairtrial.files.trees import File, Tree, folder_and_parents, in_folder, text_of
from fairtrial.languages.rust.core import packages
from fairtrial.languages.rust.core.manifests import as_toml
from fairtrial.languages.rust.core.packages import LOCK, MANIFEST, Manifest

_UNUSED_TABLES = ("lib", "bin", "test", "example", "bench", "badges", "lints")
_PACKAGE_KEYS = ("name", "version", "edition", "rust-version", "resolver", "workspace", "links")
# No project has files of these names, so Cargo never takes what they compile to for its code.
_EMPTY_LIBRARY = "empty-library.rs"
_EMPTY_BUILD_SCRIPT = "empty-build-script.rs"


def skeleton_of(tree: Tree, folder: str) -> dict[str, File]:
    """Return the lock, Cargo's settings and every manifest, with an empty library for each."""
    files = settings_files(tree, folder)
    lock = in_folder(packages.workspace_root(tree, folder), LOCK)
    if lock_file := tree.get(lock):
        files[lock] = lock_file
    for path in tree.paths:
        parent, name = posixpath.split(path)
        if name == MANIFEST and (manifest := packages.read_manifest(tree, parent)):
            files[path] = File(as_toml(_without_code(manifest)).encode())
            files[in_folder(parent, _EMPTY_LIBRARY)] = File(b"")
            files[in_folder(parent, _EMPTY_BUILD_SCRIPT)] = File(b"fn main() {}\n")
    return files


def _without_code(manifest: Manifest) -> Manifest:
    if "package" not in manifest:
        return manifest
    kept = {key: value for key, value in manifest.items() if key not in _UNUSED_TABLES}
    package = get_dict(manifest, "package")
    kept["package"] = {key: package[key] for key in _PACKAGE_KEYS if key in package}
    tables = packages.platform_tables(manifest).values()
    if "links" in package or any(table.get("build-dependencies") for table in tables):
        kept["package"]["build"] = _EMPTY_BUILD_SCRIPT
    kept["lib"] = {"path": _EMPTY_LIBRARY}
    if any(get_dict(manifest, "lib").get(key) for key in ("proc-macro", "proc_macro")):
        kept["lib"]["proc-macro"] = True
    return kept


def settings_files(tree: Tree, folder: str) -> dict[str, File]:
    """Return the project's own settings that Cargo reads when it runs in a folder."""
    names = (".cargo/config.toml", ".cargo/config")
    paths = [in_folder(parent, name) for parent in folder_and_parents(folder) for name in names]
    return {path: file for path in paths if (file := tree.get(path))}


def sources_in(settings: Mapping[str, File]) -> dict[str, Manifest]:
    """Return the sources of packages, such as a mirror or a folder, that Cargo's settings name."""
    sources: dict[str, Manifest] = {}
    for file in settings.values():
        try:
            tables = get_dict(tomllib.loads(text_of(file.data)), "source")
        except tomllib.TOMLDecodeError:
            continue
        sources |= {name: get_dict(table) for name, table in tables.items()}
    return sources
