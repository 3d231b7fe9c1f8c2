"""What every record shares: immutability, strict keys and a content hash."""

import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from fairtrial.errors import InvalidValue, did_you_mean
from fairtrial.files.text import canonical_key


class Record(BaseModel):
    """The base of all stored data: immutable, with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, **fields: object) -> Self:
        """Return a copy with other values. An unknown field or a wrong type is a TypeError.

        Validators are not run, since they would change values, and with them stored hashes.
        """
        cls = type(self)
        for name, value in fields.items():
            if name not in cls.model_fields:
                raise TypeError(f"{cls.__name__} has no field '{name}'")
            if not _has_type(value, cls.model_fields[name].annotation):
                raise TypeError(f"{cls.__name__}.{name} cannot hold this {type(value).__name__}")
        return self.model_copy(update=fields)


def _has_type(value: object, annotation: Any) -> bool:
    """Return whether a value fits an annotation. The items of a container are not checked."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _has_type(value, arguments[0])
    if origin in (Union, UnionType):
        return any(_has_type(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if annotation is float:
        return isinstance(value, int | float)
    return isinstance(value, origin or annotation)


class UserConfig(Record):
    """A record that people type: keys match in any letter case, and an empty value is no value."""

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        matched = {}
        for key, value in data.items():
            name = canonical_key(str(key))
            if name not in fields:
                context = {"key": key, "fix": did_you_mean(name, fields)}
                raise PydanticCustomError("key", "unknown key '{key}'", context)
            if name in matched:
                context = {"key": key, "fix": "Keep one of them."}
                raise PydanticCustomError("key", "'{key}' is given twice", context)
            matched[name] = value
        required = {name for name in matched if fields[name].is_required()}
        return {key: item for key, item in matched.items() if item is not None or key in required}


Lowercase = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
Keyword = BeforeValidator(lambda v: canonical_key(v) if isinstance(v, str) else v)
OneOrMany = BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)


def _variable_name(value: str) -> str:
    if not (value.isascii() and value.isidentifier()):
        # The value is not echoed: it may be a key that was pasted by mistake.
        raise InvalidValue("this is not a variable's name", "Write the name, such as TEAM_KEY.")
    return value


def _gitignore_pattern(pattern: str) -> str:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        fix = "Write it as in .gitignore, such as 'checks/**' or '!checks/data'."
        raise InvalidValue(f"'{pattern}' is not a valid pattern", fix) from None
    return pattern


Strings = Annotated[tuple[str, ...], OneOrMany]
LowercaseStrings = Annotated[tuple[Annotated[str, Lowercase], ...], OneOrMany]
Patterns = Annotated[tuple[Annotated[str, AfterValidator(_gitignore_pattern)], ...], OneOrMany]
Variable = Annotated[str, AfterValidator(_variable_name)]


def digest(*parts: object) -> str:
    """Hash JSON-like values, bytes and records.

    Fields at their default are left out, so that adding a field keeps stored hashes valid.
    """

    def as_json(value: object) -> object:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", exclude_defaults=True)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        raise TypeError(f"cannot hash {type(value).__name__}")

    text = json.dumps(parts, default=as_json, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def flatten(data: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Return nested fields as text under dotted names, leaving out those with no value."""
    flat: dict[str, str] = {}
    for key, value in data.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            flat[prefix + key] = ", ".join(map(str, value)) or "none"
        elif value is not None:
            flat[prefix + key] = f"{value:.10g}" if isinstance(value, float) else str(value)
    return flat


def now() -> datetime:
    """Return the time in UTC, in whole seconds."""
    return datetime.now(UTC).replace(microsecond=0)


def parse_time(text: object) -> datetime | None:
    """Return an ISO 8601 time in UTC, or None if it is not one. A time with no zone is in UTC."""
    try:
        time = datetime.fromisoformat(str(text).strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
