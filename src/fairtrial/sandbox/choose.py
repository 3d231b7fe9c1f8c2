"""Pick a sandbox. A fallback is announced, and running without one is never chosen for the user."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.sandbox.base import Sandbox
from fairtrial.sandbox.bubblewrap import Bubblewrap
from fairtrial.sandbox.container.engine import ENGINES, ContainerTool
from fairtrial.sandbox.container.images import Image
from fairtrial.sandbox.container.sandbox import Container
from fairtrial.sandbox.unconfined import Unconfined

_LAST_RESORT = (
    "Or start Docker or Podman; or pass `--sandbox none`, which lets agents reach all your files."
)


@dataclass(frozen=True)
class SandboxOptions:
    """Which sandbox is wanted. `image` is for a container, and `private` is kept out of sight."""

    kind: str
    image: Image
    private: Sequence[Path] = ()


def open_sandbox(wish: SandboxOptions, cache: Cache, note: Callable[[str], None]) -> Sandbox:
    if wish.kind == "none":
        return Unconfined(cache)
    if wish.kind in ("container", *ENGINES) or (wish.kind == "auto" and not wish.image.recipe):
        return Container(find_engine(wish.kind), cache, wish.image, wish.private, note)
    try:
        return Bubblewrap(cache, wish.private)
    except SandboxError as error:
        problem = SandboxError(error.cause, f"{error.fix} {_LAST_RESORT}")
    if wish.kind != "auto":
        raise problem
    try:
        engine = find_engine("container")
        note(f"Using {engine.name} containers, as {problem.cause}.")
        return Container(engine, cache, wish.image, wish.private, note)
    except SandboxError as error:
        raise SandboxError(f"{problem.cause}, and {error.cause}", problem.fix) from None


def find_engine(kind: str) -> ContainerTool:
    problem = SandboxError("neither Docker nor Podman is installed", "Install one of them.")
    for name in [kind] if kind in ENGINES else filter(shutil.which, ENGINES):
        try:
            if (engine := ContainerTool(name)).info:
                return engine
        except SandboxError as error:
            problem = error
    raise problem
