"""uv, as a build step sees it."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from pathlib import Path

from uv import find_uv_bin

from fairtrial.records.files import File
from fairtrial.sandbox.base import HOME, SYSTEM_PATH, Mount
from fairtrial.toolchains.builder import DOWNLOADS
from fairtrial.toolchains.python.interpreters import Interpreter

VENV = ".venv"
_TOOLS = "/opt/uv"
UV = f"{_TOOLS}/uv"
VENV_VARIABLES = {
    "VIRTUAL_ENV": f"{HOME}/{VENV}",
    "PATH": f"{HOME}/{VENV}/bin:{_TOOLS}:{SYSTEM_PATH}",
}
BUILD_VARIABLES = VENV_VARIABLES | {
    "UV_CACHE_DIR": f"{DOWNLOADS}/uv",
    "UV_LINK_MODE": "copy",
    "UV_NO_PROGRESS": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "NO_COLOR": "1",
}


def uv_mounts(python: Interpreter) -> list[Mount]:
    return [Mount.in_place(python.prefix), Mount(Path(find_uv_bin()), UV)]


def make_venv(python: Interpreter) -> str:
    program = shlex.quote(str(python.program))
    return f'{UV} venv -q --no-config --no-project --relocatable -p {program} "$VIRTUAL_ENV"'


def lines_file(lines: Iterable[str]) -> File:
    return File("".join(f"{line}\n" for line in lines).encode())
