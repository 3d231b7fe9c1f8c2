"""uv, as a build step sees it."""

import platform
import shlex
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from uv import find_uv_bin

from fairtrial.environments.builder import DOWNLOADS, Builder, BuildStep
from fairtrial.files.trees import File
from fairtrial.languages.python.interpreters import Interpreter
from fairtrial.sandbox.base import HOME, SYSTEM_PATH, Mount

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


def uv_mounts(builder: Builder, python: Interpreter) -> list[Mount]:
    """The interpreter, then uv: our own copy, unless it cannot run in the image."""
    program, machine = Path(find_uv_bin()), builder.sandbox.isolation.architecture
    ours = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
    if builder.in_image and (sys.platform, ours) != ("linux", machine):
        script = (
            f"{shlex.quote(str(python.program))} -m pip install -q --target uv uv=={version('uv')}"
        )
        step = BuildStep("installing uv in the image", script, "Use an image that has pip.")
        program = (
            builder.layer("harnesses", builder.key(script), step, keep=["uv/bin"]) / "uv/bin/uv"
        )
    return [*builder.runtime_mounts(python.prefix), Mount(program, UV)]


def make_venv(python: Interpreter) -> str:
    program = shlex.quote(str(python.program))
    return f'{UV} venv -q --no-config --no-project --relocatable -p {program} "$VIRTUAL_ENV"'


def lines_file(lines: Iterable[str]) -> File:
    return File("".join(f"{line}\n" for line in lines).encode())
