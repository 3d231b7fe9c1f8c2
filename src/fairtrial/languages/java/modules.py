"""Find a project's build: its tool, its root folder and its modules."""

import functools
import posixpath
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import cast

from fairtrial.files.trees import Tree, folder_and_parents, from_folder, in_folder, is_under
from fairtrial.languages.installer import nearest_folder
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.pom import read_pom

_ANY_MODULE = ".//modules/module"  # Those of profiles too.


def build_tool_of(tree: Tree, folder: str) -> str | None:
    """Return `maven` or `gradle`, by the nearest build file. With both, it is Maven."""
    for parent in folder_and_parents(folder):
        if tree.get(in_folder(parent, layout.POM)):
            return "maven"
        gradle_names = (*layout.GRADLE_SCRIPTS, *layout.GRADLE_SETTINGS)
        if any(tree.get(in_folder(parent, name)) for name in gradle_names):
            return "gradle"
    return None


def gradle_root(tree: Tree, folder: str) -> str:
    """Return the root folder of the Gradle build that a folder is part of."""
    for names in (layout.GRADLE_SETTINGS, layout.GRADLE_SCRIPTS):
        for parent in folder_and_parents(folder):
            if any(tree.get(in_folder(parent, name)) for name in names):
                return parent
    return folder


def starts_a_build(tree: Tree, folder: str) -> bool:
    """Return whether a folder with a build file is no module of a build above it."""
    return _starts_a_build(cast(Hashable, tree), folder)


# This is asked once for each test file.
@functools.lru_cache(maxsize=256)
def _starts_a_build(tree: Tree, folder: str) -> bool:
    if build_tool_of(tree, folder) == "gradle":
        return gradle_root(tree, folder) == folder
    above = folder_and_parents(folder)[1:]
    return not any(folder in _listed_in(tree, parent, _ANY_MODULE) for parent in above)


@dataclass(frozen=True)
class Reactor:
    """The Maven modules that are built together, by their folders.

    The `optional` ones are built only under some profile, so Maven may refuse to select them.
    """

    root: str
    modules: tuple[str, ...]
    optional: frozenset[str]

    @classmethod
    def around(cls, tree: Tree, folder: str) -> "Reactor":
        """Return the outermost build that includes the module at or above a folder."""
        module = nearest_folder(tree, folder, layout.POM) or ""
        for root in reversed(folder_and_parents(module)):
            modules = _modules_from(tree, root, _ANY_MODULE)
            if module in modules:
                always = _modules_from(tree, root, "modules/module")
                return cls(root, tuple(modules), frozenset(modules) - frozenset(always))
        return cls(module, (module,), frozenset())

    def module_of(self, path: str) -> str:
        """Return the innermost module that holds a file or a folder."""
        holders = (module for module in self.modules if is_under(path, module))
        return max(holders, key=len, default=self.root)

    def modules_in(self, folder: str) -> list[str]:
        """Return the module that holds a folder, and those beneath it."""
        beneath = [module for module in self.modules if is_under(module, folder)]
        return sorted({self.module_of(folder), *beneath})

    def selecting(self, modules: list[str]) -> list[str]:
        """Return Maven's options for building some modules, and those that they depend on."""
        if set(modules) >= set(self.modules) or not self.optional.isdisjoint(modules):
            return []
        names = [from_folder(self.root, module) for module in modules]
        return ["--projects", ",".join(names), "--also-make"]


def _modules_from(tree: Tree, root: str, query: str) -> list[str]:
    """Return a folder's module, and those that a query finds in its POM and in theirs."""
    found: list[str] = []
    pending = [root]
    while pending:
        folder = pending.pop()
        if folder in found or not tree.get(in_folder(folder, layout.POM)):
            continue
        found.append(folder)
        pending += _listed_in(tree, folder, query)
    return sorted(found)


def _listed_in(tree: Tree, folder: str, query: str) -> Iterator[str]:
    """Yield the folders of the modules that a query finds in a folder's POM."""
    pom = read_pom(tree, in_folder(folder, layout.POM))
    if pom is None:
        return
    for element in pom.findall(query):
        name = (element.text or "").strip().removesuffix(f"/{layout.POM}")
        module = posixpath.normpath(posixpath.join(folder, name))
        if not module.startswith(("..", "/")):
            yield "" if module == "." else module
