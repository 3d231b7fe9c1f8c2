"""What every record shares: immutability, strict keys and a content hash."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from fairtrial.errors import did_you_mean
from fairtrial.files.text import canonical_key


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class UserConfig(Record):
    """A record that people type: keys match in any letter case, and an empty value is no value."""

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields, matched = cls.model_fields, {}
        for key, value in data.items():
            name = canonical_key(str(key))
            if name not in fields:
                context = {"key": key, "fix": did_you_mean(name, fields)}
                raise PydanticCustomError("key", "unknown key '{key}'", context)
            if name in matched:
                context = {"key": key, "fix": "Keep one of them."}
                raise PydanticCustomError("key", "'{key}' is given twice", context)
            matched[name] = value
        return {
            name: value
            for name, value in matched.items()
            if value is not None or fields[name].is_required()
        }


Lowercase = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
Keyword = BeforeValidator(lambda v: canonical_key(v) if isinstance(v, str) else v)
OneOrMany = BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)


def _variable_name(value: str) -> str:
    if not (value.isascii() and value.isidentifier()):
        # The value is not echoed: it may be a key that was pasted by mistake.
        raise ValueError("this is not a variable's name. Write the name, such as TEAM_KEY.")
    return value


Strings = Annotated[tuple[str, ...], OneOrMany]
Variable = Annotated[str, AfterValidator(_variable_name)]


def digest(*parts: object) -> str:
    """Hash JSON-like values, bytes and records.

    Fields at their default are left out, so that adding a field keeps stored hashes valid.
    """

    def plain(value: object) -> object:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", exclude_defaults=True)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        raise TypeError(f"cannot hash {type(value).__name__}")

    text = json.dumps(parts, default=plain, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def flatten(data: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested fields as text under dotted names. Those with no value are left out."""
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
    return datetime.now(UTC).replace(microsecond=0)
