"""The image that jobs run in: the user's own, or a default for the project's language."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fairtrial.files.json_access import Json
from fairtrial.records.base import digest
from fairtrial.sandbox.container.tool import LABEL, ContainerTool


@dataclass(frozen=True)
class Image:
    """An image: its `name`, or a `dockerfile` in its context, or a Dockerfile's text (`recipe`)."""

    name: str | None = None
    dockerfile: Path | None = None
    recipe: str | None = None


def ensure_image(tool: ContainerTool, image: Image, note: Callable[[str], None]) -> Json:
    """Build or pull an image if needed, and return the engine's description of it."""
    tag = image.name or f"localhost/{LABEL}:{digest(image.recipe, str(image.dockerfile))[:12]}"
    if image.dockerfile:
        # Always, since only the engine knows whether the context has changed.
        note(f"Building {image.dockerfile} with {tool.name}")
        context = str(image.dockerfile.parent)
        tool.call("build", "-q", "-t", tag, "-f", str(image.dockerfile), context)
    elif description := tool.inspect("image", tag):
        return description
    elif image.recipe:
        note(f"Building the default image with {tool.name}, which takes a few minutes once")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "Dockerfile").write_text(image.recipe)
            tool.call("build", "-q", "-t", tag, folder)
    else:
        note(f"Pulling {tag}")
        tool.call("pull", "-q", tag)
    return tool.inspect("image", tag)
