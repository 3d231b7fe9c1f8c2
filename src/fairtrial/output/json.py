"""Results as the JSON documents that commands print and the Python API returns.

JSON keys are a promise to users, so no class gets into a document by accident. A result type
declares its keys with `json_keys`. A stored record is written as it is stored.
"""

import dataclasses
import json
from collections.abc import Callable
from datetime import date
from pathlib import PurePath
from typing import Any, TypeVar

from fairtrial.files.json_access import Json
from fairtrial.records.estimate import Estimate
from fairtrial.records.notes import Judgement, Labels

SCHEMA = 1
Class = TypeVar("Class", bound=type)
_ATTRIBUTES_BY_KEY: dict[type, dict[str, str]] = {}


def json_keys(keys: str, /, **renamed: str) -> Callable[[Class], Class]:
    """Declare the JSON keys of a dataclass, separated by spaces.

    Each key holds the attribute of the same name, unless `renamed` gives another for it.
    """

    def declare(cls: Class) -> Class:
        attributes = {key: renamed.get(key, key) for key in keys.split()}
        available = {field.name for field in dataclasses.fields(cls)} | set(dir(cls))
        if unknown := set(attributes.values()) - available:
            raise TypeError(f"{cls.__name__} has no attribute for the JSON keys {sorted(unknown)}")
        _ATTRIBUTES_BY_KEY[cls] = attributes
        return cls

    return declare


# Records sit below this module, so they cannot declare their own keys.
json_keys("value low high level")(Estimate)
json_keys("rulings review cause judgements")(Labels)


def json_fields(result: object) -> Json:
    """Return the declared keys of a result, with their values."""
    attributes = _ATTRIBUTES_BY_KEY.get(type(result))
    if attributes is None:
        raise TypeError(f"{type(result).__name__} has not declared its JSON keys")
    return {key: getattr(result, attribute) for key, attribute in attributes.items()}


def to_document(result: object) -> Json:
    """Return a result, or a dict that holds results, as plain JSON data with a schema number."""
    fields = result if isinstance(result, dict) else _to_json(result)
    text = json.dumps({"schema": SCHEMA, **fields}, default=_to_json, allow_nan=False)
    document: Json = json.loads(text)
    return document


def _to_json(value: Any) -> Any:
    if isinstance(value, PurePath | date):
        return str(value)
    if isinstance(value, Judgement):
        return value.model_dump(mode="json", exclude={"is_malformed"})
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return json_fields(value)
