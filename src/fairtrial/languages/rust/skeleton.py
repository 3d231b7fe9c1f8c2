"""A Cargo project with its dependencies and none of its code, for steps that commits can share."""

import posixpath
from dataclasses import dataclass
from functools import cached_property

from fairtrial.files.json_access import get_dict
from fairtrial.files.trees import File, Tree, folder_and_parents, in_folder, text_of
from fairtrial.languages.rust.core import packages
from fairtrial.languages.rust.core.manifests import as_toml
from fairtrial.languages.rust.core.packages import LOCK, MANIFEST, Manifest

_SETTINGS_FILES = (".cargo/config.toml", ".cargo/config")
_UNUSED_TABLES = ("lib", "bin", "test", "example", "bench", "badges", "lints")
_PACKAGE_KEYS = ("name", "version", "edition", "rust-version", "resolver", "workspace", "links")
# No project has files of these names, so Cargo never takes what they compile to for its code.
_EMPTY_LIBRARY = "empty-library.rs"
_EMPTY_BUILD_SCRIPT = "empty-build-script.rs"


@dataclass(frozen=True)
class Skeleton:
    """The skeleton of the project in a folder of a tree."""

    tree: Tree
    folder: str

    @cached_property
    def files(self) -> dict[str, File]:
        """The lock, Cargo's settings and every manifest, with an empty library for each."""
        files = dict(self._settings)
        lock = in_folder(packages.workspace_root(self.tree, self.folder), LOCK)
        if lock_file := self.tree.get(lock):
            files[lock] = lock_file
        for path in self.tree.paths:
            parent, name = posixpath.split(path)
            if name == MANIFEST and (manifest := packages.read_manifest(self.tree, parent)):
                files[path] = File(as_toml(_without_code(manifest)).encode())
                files[in_folder(parent, _EMPTY_LIBRARY)] = File(b"")
                files[in_folder(parent, _EMPTY_BUILD_SCRIPT)] = File(b"fn main() {}\n")
        return files

    @cached_property
    def sources(self) -> dict[str, Manifest]:
        """The sources of packages, such as a mirror or a folder, that its settings name."""
        sources: dict[str, Manifest] = {}
        for file in self._settings.values():
            tables = get_dict(packages.parse_toml(text_of(file.data)), "source")
            sources |= {name: get_dict(table) for name, table in tables.items()}
        return sources

    @property
    def is_vendored(self) -> bool:
        """Whether the project takes its dependencies from one of its own folders."""
        return any(
            table.keys() & {"directory", "local-registry"} for table in self.sources.values()
        )

    @cached_property
    def _settings(self) -> dict[str, File]:
        """The project's own settings that Cargo reads when it runs in the folder."""
        parents = folder_and_parents(self.folder)
        paths = [in_folder(parent, name) for parent in parents for name in _SETTINGS_FILES]
        return {path: file for path in paths if (file := self.tree.get(path))}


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
