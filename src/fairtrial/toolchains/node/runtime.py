"""The Node.js on this machine."""

from __future__ import annotations

import functools
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from fairtrial.errors import BuildError


class Node(NamedTuple):
    version: str
    program: Path

    @property
    def prefix(self) -> Path:
        return self.program.parent.parent


@functools.cache
def default_node() -> Node:
    if not (found := shutil.which("node")):
        raise BuildError("Node.js is not installed", "Install Node.js 20 or later, with npm.")
    # Asking sees through the shims of version managers.
    ask = [found, "-p", "process.versions.node + '\\n' + process.execPath"]
    answer = subprocess.run(ask, capture_output=True, text=True).stdout.splitlines()
    if len(answer) != 2:
        raise BuildError(f"{found} does not run", "Install Node.js 20 or later, with npm.")
    return Node(answer[0], Path(answer[1]))
