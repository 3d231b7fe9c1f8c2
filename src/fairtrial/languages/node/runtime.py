"""The installed versions of Node.js."""

import re
from collections.abc import Sequence
from pathlib import Path

from fairtrial.environments.runtimes import Runtime, RuntimeProbe, find_programs
from fairtrial.environments.steps import StepExecutor
from fairtrial.errors import BuildError

_INSTALL_FOLDERS = (
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/installs/node/*/bin",
    "~/.asdf/installs/nodejs/*/bin",
    "~/.volta/tools/image/node/*/bin",
)
_PRINT_VERSION = ("-p", "process.versions.node + '\\n' + process.execPath")


def installed_nodes(executor: StepExecutor) -> list[Runtime]:
    """Return every Node.js that steps can use, or raise a BuildError if there is none."""
    programs = find_programs("node", _INSTALL_FOLDERS)
    probe = RuntimeProbe(programs, ["node"], _PRINT_VERSION, _parse_node)
    if installed := executor.runtimes(probe):
        return installed
    place = " in the image" if executor.in_image else ""
    raise BuildError(f"Node.js is not installed{place}", "Install Node.js 20 or later, with npm.")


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
