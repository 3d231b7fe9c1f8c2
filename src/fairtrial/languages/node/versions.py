"""The installed versions of Node.js, and which one suits a commit."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from fairtrial.environments import runtimes
from fairtrial.environments.builder import StepExecutor
from fairtrial.environments.provide import RuntimeKind
from fairtrial.environments.runtimes import Runtime, RuntimeProbe, find_programs
from fairtrial.files.json_access import get_dict, get_str
from fairtrial.languages.installer import EnvironmentRequest
from fairtrial.languages.node.project import NodeProject

_VERSION_FILES = {
    ".nvmrc": r"^v?(\d+)",
    ".node-version": r"^v?(\d+)",
    ".tool-versions": r"(?m)^nodejs\s+(\d+)",
    "mise.toml": r"""(?m)^node\s*=\s*["'](\d+)""",
}
# Our reporters need this, and so do the options that we give to npm.
_OLDEST_USABLE = 12
# The oldest Node.js on which each package manager starts.
_OLDEST_FOR_MANAGER = {"pnpm@8": 16, "pnpm@9": 18, "pnpm@10": 18, "pnpm@11": 22, "pnpm@12": 22}
_INSTALL_FOLDERS = (
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/installs/node/*/bin",
    "~/.asdf/installs/nodejs/*/bin",
    "~/.volta/tools/image/node/*/bin",
)
_PRINT_VERSION = ("-p", "process.versions.node + '\\n' + process.execPath")


def choose_node(
    executor: StepExecutor, project: NodeProject, request: EnvironmentRequest
) -> tuple[Runtime, str | None]:
    """Return the Node.js for a change, and the version that it declares if that cannot be had."""
    if request.settings.node:
        return NODE_JS.require(executor, request.settings.node), None
    pinned = runtimes.declared_version(project.tree, project.folder, _VERSION_FILES)
    pinned = pinned or get_str(get_dict(project.root_package, "volta"), "node").partition(".")[0]
    engines = [get_dict(package, "engines") for package in (project.package, project.root_package)]
    declared = pinned or get_str(engines[0], "node") or get_str(engines[1], "node")
    oldest = _OLDEST_FOR_MANAGER.get(project.manager.partition(".")[0], _OLDEST_USABLE)

    def fits(version: tuple[int, ...]) -> bool:
        return version[0] >= oldest and satisfies(version, declared)

    newest = long_term_release(request.date.date())
    tested = [newest if name == "lts" else int(name) for name in request.tested_versions]
    installed = installed_nodes(executor)
    fitting = [node for node in installed if fits(node.numbers)]
    # Odd versions are short-lived, and seldom kept where we download from.
    series = [int(pinned)] if pinned.isdigit() else sorted(tested, key=lambda n: (n % 2, -n))
    if not (series or fitting):
        series = [*range(newest, oldest - 1, -2), *range(newest + 2, newest + 8, 2)]
    wanted = [str(number) for number in series if fits((number, 99, 0))]
    if not request.installed_runtime:
        if same := [node for node in fitting if any(map(node.has_version, wanted))]:
            return same[0], None
        if download := NODE_JS.first_download(executor, wanted):
            return download, None
    if fitting:
        return fitting[0], None
    node = runtimes.newest_runtime(installed) if installed else NODE_JS.require(executor, "")
    return node, None if satisfies(node.numbers, declared) else declared


def long_term_release(day: date) -> int:
    """Return the newest version with long-term support on a day. One begins each October."""
    year = day.year if day.month > 10 else day.year - 1
    return 2 * (year - 2013)


def installed_nodes(executor: StepExecutor) -> list[Runtime]:
    """Return every installed Node.js that steps can use."""
    programs = find_programs("node", _INSTALL_FOLDERS)
    return executor.runtimes(RuntimeProbe(programs, ["node"], _PRINT_VERSION, _parse_node))


NODE_JS = RuntimeKind("Node.js", "node", "nodejs", "bin/node", installed_nodes)


def _parse_node(lines: Sequence[str]) -> Runtime | None:
    if len(lines) != 2:
        return None
    version, program = lines
    return Runtime(version, Path(program), Path(program).parent.parent)


def satisfies(version: tuple[int, ...], npm_range: str) -> bool:
    """Return whether a version is in an npm range. Text that is no range rules nothing out."""
    import nodesemver

    # Some projects write ">=14." for ">=14".
    npm_range = re.sub(r"\.(?=\s|$)", "", npm_range)
    if nodesemver.valid_range(npm_range, loose=True) is None:
        return True
    return bool(nodesemver.satisfies(".".join(map(str, version)), npm_range, loose=True))
