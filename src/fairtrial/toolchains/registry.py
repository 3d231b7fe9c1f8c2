"""The toolchains that we know, and which one a project uses."""

from __future__ import annotations

import functools
from importlib.metadata import entry_points

from fairtrial.errors import FairtrialError
from fairtrial.records.base import nearest
from fairtrial.records.files import Tree, is_under
from fairtrial.records.task import Environment
from fairtrial.toolchains.base import Toolchain
from fairtrial.toolchains.custom.toolchain import Bare, Custom
from fairtrial.toolchains.go.toolchain import Go
from fairtrial.toolchains.node.toolchain import Node
from fairtrial.toolchains.python.toolchain import Python

_BUILT_IN: dict[str, Toolchain] = {
    "python": Python(),
    "node": Node(),
    "go": Go(),
    "command": Bare(),
}


@functools.cache
def toolchains() -> dict[str, Toolchain]:
    added = {entry.name: entry.load()() for entry in entry_points(group="fairtrial.toolchains")}
    return _BUILT_IN | added


def toolchain_named(name: str) -> Toolchain:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if name not in toolchains():
        raise FairtrialError(f"no toolchain is called '{name}'", nearest(name, toolchains()))
    return toolchains()[name]


def toolchain_of(environment: Environment) -> Toolchain:
    """With the user's own command, or own idea of what a test is, in front."""
    named = toolchain_named(environment.toolchain)
    is_custom = environment.runner in ("command", "script") or environment.test_patterns
    return Custom(named, environment) if is_custom else named


def runners() -> dict[str, str]:
    return {runner: name for name, found in toolchains().items() for runner in found.runners}


def detect(tree: Tree, path: str) -> str | None:
    """The toolchain that recognises the most test files beneath a folder."""
    paths = [found for found in tree.paths if is_under(found, path)]
    counts = {
        name: sum(toolchain.role(found, tree) == "test" for found in paths)
        for name, toolchain in toolchains().items()
        if name != "command"
    }
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] else None
