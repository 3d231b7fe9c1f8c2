"""Format versions. Whatever a release stored must open in every later one."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from fairtrial.errors import FairtrialError
from fairtrial.files.yaml import load_document

Model = TypeVar("Model", bound=BaseModel)


def require_readable(found: int, newest: int, path: Path) -> None:
    if found > newest:
        cause = f"has format {found}, and this fairtrial reads formats up to {newest}"
        raise FairtrialError(cause, "Upgrade fairtrial.", path)


def load_versioned(path: Path, model: type[Model], newest: int) -> Model:
    document = load_document(path)
    found = document.data.get("format") if isinstance(document.data, dict) else None
    if isinstance(found, str) and found.isdigit():
        require_readable(int(found), newest, path)
    return document.parse(model)
