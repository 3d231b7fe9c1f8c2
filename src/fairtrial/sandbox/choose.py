"""Pick a sandbox. A fallback is announced, and running without one is never chosen for the user."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.sandbox.base import Sandbox
from fairtrial.sandbox.bubblewrap import Bubblewrap
from fairtrial.sandbox.container.sandbox import Container
from fairtrial.sandbox.container.tool import CONTAINER_TOOLS, ContainerTool, Image
from fairtrial.sandbox.unconfined import Unconfined

_LAST_RESORT = (
    "Or start Docker or Podman; or pass `--sandbox none`, which lets agents reach all your files."
)


@dataclass(frozen=True)
class SandboxOptions:
    """Which sandbox to open. `image` is for a container, and `private` is kept out of sight."""

    kind: str
    image: Image
    private: Sequence[Path] = ()


def open_sandbox(options: SandboxOptions, cache: Cache, note: Callable[[str], None]) -> Sandbox:
    """Open the sandbox asked for. `auto` tries bubblewrap and then a container."""
    if options.kind == "none":
        return Unconfined(cache)
    auto_with_own_image = options.kind == "auto" and not options.image.recipe
    if options.kind in ("container", *CONTAINER_TOOLS) or auto_with_own_image:
        tool = find_container_tool(options.kind)
        return Container(tool, cache, options.image, options.private, note)
    try:
        return Bubblewrap(cache, options.private)
    except SandboxError as error:
        problem = SandboxError(error.cause, f"{error.fix} {_LAST_RESORT}")
    if options.kind != "auto":
        raise problem
    try:
        tool = find_container_tool("container")
        note(f"Using {tool.name} containers, as {problem.cause}.")
        return Container(tool, cache, options.image, options.private, note)
    except SandboxError as error:
        raise SandboxError(f"{problem.cause}, and {error.cause}", problem.fix) from None


def find_container_tool(kind: str) -> ContainerTool:
    """Return the container tool named, or else the first whose engine is running."""
    problem = SandboxError("neither Docker nor Podman is installed", "Install one of them.")
    for name in [kind] if kind in CONTAINER_TOOLS else filter(shutil.which, CONTAINER_TOOLS):
        try:
            tool = ContainerTool(name)
            if tool.info:
                return tool
        except SandboxError as error:
            problem = error
    raise problem
