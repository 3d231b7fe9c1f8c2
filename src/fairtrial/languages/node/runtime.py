"""The versions of Node.js on this machine."""

import operator
import re
from pathlib import Path

from fairtrial.environments.builder import Builder
from fairtrial.environments.runtimes import Runtime, answers, numbers
from fairtrial.errors import BuildError

_MANAGED = (
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/installs/node/*/bin",
    "~/.asdf/installs/nodejs/*/bin",
    "~/.volta/tools/image/node/*/bin",
)
_ORDER = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


def installed_nodes(builder: Builder) -> list[Runtime]:
    # Asking sees through the shims of version managers.
    ask = ("-p", "process.versions.node + '\\n' + process.execPath")
    if not (found := answers(builder, "node", ask, _MANAGED)):
        raise BuildError(
            f"Node.js is not installed{' in the image' if builder.in_image else ''}",
            "Install Node.js 20 or later, with npm.",
        )
    return [Runtime(version, Path(program)) for version, program in found]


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
