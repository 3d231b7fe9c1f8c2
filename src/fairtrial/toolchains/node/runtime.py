"""The versions of Node.js on this machine."""

from __future__ import annotations

import functools
import operator
import re
import subprocess
from pathlib import Path

from fairtrial.errors import BuildError
from fairtrial.toolchains.runtimes import Runtime, numbers, programs

_MANAGED = (
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/installs/node/*/bin",
    "~/.asdf/installs/nodejs/*/bin",
    "~/.volta/tools/image/node/*/bin",
)
_ORDER = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


@functools.cache
def installed_nodes() -> list[Runtime]:
    found = []
    for program in programs("node", _MANAGED):
        # Asking sees through the shims of version managers.
        ask = [program, "-p", "process.versions.node + '\\n' + process.execPath"]
        if (
            len(answer := subprocess.run(ask, capture_output=True, text=True).stdout.splitlines())
            == 2
        ):
            found.append(Runtime(answer[0], Path(answer[1])))
    if not found:
        raise BuildError("Node.js is not installed", "Install Node.js 20 or later, with npm.")
    return list(dict.fromkeys(found))


def satisfies(version: tuple[int, ...], wanted: str) -> bool:
    """npm's ranges, as far as `engines` uses them."""

    def holds(sign: str, text: str) -> bool:
        bound = numbers(text)
        if sign in _ORDER:
            return bool(_ORDER[sign](version[: len(bound)], bound))
        fixed = {"^": 1, "~": 2}.get(sign, 3)
        return version >= bound and version[: len(bound[:fixed])] == bound[:fixed]

    choices = (re.sub(r"(\S+) - (\S+)", r">=\1 <=\2", choice) for choice in wanted.split("||"))
    return any(
        all(holds(*part) for part in re.findall(r"([<>]=?|[\^~]?)\s*v?(\d[\d.]*)", choice))
        for choice in choices
    )
