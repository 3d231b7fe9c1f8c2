"""How build steps call uv."""

import shlex
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from uv import find_uv_bin

from fairtrial.environments.builder import DOWNLOADS, BuildStep, HostTool
from fairtrial.environments.runtimes import Runtime
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import File
from fairtrial.sandbox.base import SYSTEM_PATH, Mount

VENV = ".venv"
_UV_FOLDER = "/opt/uv"
UV = f"{_UV_FOLDER}/uv"
VENV_VARIABLES = {
    "VIRTUAL_ENV": f"{HOME}/{VENV}",
    "PATH": f"{HOME}/{VENV}/bin:{_UV_FOLDER}:{SYSTEM_PATH}",
}
BUILD_VARIABLES = VENV_VARIABLES | {
    "UV_CACHE_DIR": f"{DOWNLOADS}/uv",
    "UV_LINK_MODE": "copy",
    "UV_NO_PROGRESS": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "NO_COLOR": "1",
}


def uv_tool(python: Runtime) -> HostTool:
    """Return our own uv, with the step that installs the same version in an image."""
    program = shlex.quote(str(python.program))
    script = f"{program} -m pip install -q --target uv uv=={version('uv')}"
    advice = "Use an image that has pip."
    step = BuildStep("installing uv in the image", script, advice, keep=["uv/bin"])
    return HostTool(Mount(Path(find_uv_bin()), UV), step, "uv/bin/uv")


def export_uv_commands(series: str) -> list[str]:
    """Return the commands that put uv in an exported image, for its steps and for its users."""
    return [
        f"python{series} -m pip install -q --no-cache-dir --target /uv uv=={version('uv')}",
        f"mkdir -p {_UV_FOLDER} /out{_UV_FOLDER}; cp /uv/bin/uv {UV}; cp {UV} /out{UV}",
    ]


def make_venv(python: Runtime) -> str:
    """Return the command that creates the virtual environment."""
    program = shlex.quote(str(python.program))
    return f'{UV} venv -q --no-config --no-project --relocatable -p {program} "$VIRTUAL_ENV"'


def lines_file(lines: Iterable[str]) -> File:
    """Return a file that holds these lines."""
    return File("".join(f"{line}\n" for line in lines).encode())
