"""The container image that jobs run in when the user names none."""

from pathlib import Path

from fairtrial.config.settings import TestSettings
from fairtrial.languages.registry import languages
from fairtrial.sandbox.container.images import Image


def default_image(root: Path, settings: TestSettings) -> Image:
    """Return an image with every runtime that the project at `root` and the agents need.

    Each language adds its lines in the registry's order, so the first supplies the FROM line.
    """
    lines: list[str] = []
    for language in languages().values():
        key = language.installer.version_key
        version = getattr(settings, key, None) if key else None
        lines += language.installer.default_image_lines(root, version)
    return Image(recipe="\n".join(lines) + "\n")
