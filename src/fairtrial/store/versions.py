"""Format versions. Whatever a release stored must open in every later one."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from fairtrial.errors import FairtrialError
from fairtrial.files.yaml import load_document

Model = TypeVar("Model", bound=BaseModel)


def require_readable(version: int, newest: int, path: Path) -> None:
    """Raise if a file's format is newer than this release can read."""
    if version > newest:
        cause = f"has format {version}, and this fairtrial reads formats up to {newest}"
        raise FairtrialError(cause, "Upgrade fairtrial.", path)


def load_versioned(path: Path, model: type[Model], newest: int) -> Model:
    """Read a YAML file as a record, after checking its `format`."""
    document = load_document(path)
    version = document.data.get("format") if isinstance(document.data, dict) else None
    if isinstance(version, str) and version.isdigit():
        require_readable(int(version), newest, path)
    return document.parse(model)
