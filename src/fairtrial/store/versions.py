"""Format versions. Whatever a release stored must open in every later one."""

from pathlib import Path
from typing import TypeVar

from fairtrial.errors import FairtrialError
from fairtrial.files.yaml import load_document
from fairtrial.records.base import Record

Model = TypeVar("Model", bound=Record)


def require_readable(version: int, newest: int, path: Path) -> None:
    """Raise if a file's format is newer than this release can read."""
    if version > newest:
        cause = f"has format {version}, and this fairtrial reads formats up to {newest}"
        raise FairtrialError(cause, "Upgrade fairtrial.", path)


def load_versioned(path: Path, model: type[Model], newest: int) -> Model:
    """Read a YAML file as a record in the newest format. The file is left as it is.

    Format 2 only adds keys to format 1, with defaults that mean what format 1 meant.
    """
    document = load_document(path)
    version = document.data.get("format") if isinstance(document.data, dict) else None
    if isinstance(version, str) and version.isdigit():
        require_readable(int(version), newest, path)
    return document.parse(model).replace(format=newest)
