"""Sizes, durations, shares and dollars as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from fairtrial.errors import InvalidValue

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_SHARE = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(%|pp|pts?|points?|percent)?")
_POWERS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}
_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}


def parse_size(value: object) -> object:
    """Turn text such as 512MiB into bytes. GiB and G count in 1024s, as in Docker; GB in 1000s."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])(ib|i|b)?|b)", value.strip().lower())
    if not match:
        fix = "Write it like 512MiB or 1.5GiB."
        raise InvalidValue(f"'{value}' is not a size with a unit", fix)
    number, prefix, suffix = match.groups()
    base = 1000 if suffix == "b" else 1024
    return round(float(number) * base ** _POWERS[prefix])


def format_size(size: int) -> str:
    """Return a size as text that reads back as exactly the same size."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit and size * 4 % unit == 0:
            return f"{size / unit:.2f}".rstrip("0").rstrip(".") + name
    return f"{size}B"


def parse_duration(value: object) -> object:
    """Turn text such as 90s or 1h 30m into seconds."""
    if not isinstance(value, str):
        return value
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    text = value.strip().lower()
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise InvalidValue(f"'{value}' is not a time with a unit", "Write it like 90s, 30m or 8h.")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def format_duration(seconds: float) -> str:
    """Return a duration in the largest unit that holds it exactly."""
    for unit, name in ((3600, "h"), (60, "m")):
        if seconds >= unit and seconds % unit == 0:
            return f"{seconds / unit:.0f}{name}"
    return f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"


def parse_share(value: object, *, is_gap: bool = False) -> object:
    """Read 5%, 5 points, 0.05 or 5 as 0.05. Refuse a bare number that could be either kind."""
    if not isinstance(value, str):
        return value
    match = _SHARE.fullmatch(value.strip().lower())
    if not match:
        raise InvalidValue(f"'{value}' is not a share", "Write it like 5% or 2.5%.")
    number, unit = float(match[1]), match[2]
    lowest_ambiguous = 0.2 if is_gap else 1
    if not unit and lowest_ambiguous <= number <= 1:
        cause = f"'{value}' could mean {number:g}% or {100 * number:g}%"
        raise InvalidValue(cause, "Write the one that you mean, with its % sign.")
    if number > 100:
        raise InvalidValue(f"'{value}' is more than 100%", "Write it like 5%.")
    return round(number / 100, 12) if unit or number > 1 else number


def parse_gap(value: object) -> object:
    """Read a share that is usually small, so that a bare 0.5 could well mean half a point."""
    return parse_share(value, is_gap=True)


def _format_share(share: float) -> str:
    return f"{100 * share:.10f}".rstrip("0").rstrip(".") + "%"


def _parse_dollars(value: object) -> object:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


_TEXT = WithJsonSchema({"type": "string"})
Size = Annotated[
    int,
    BeforeValidator(parse_size),
    Field(gt=0, le=1 << 50),
    PlainSerializer(format_size, when_used="json"),
    _TEXT,
]
Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    Field(gt=0, le=366 * 86400),
    PlainSerializer(format_duration, when_used="json"),
    _TEXT,
]
Dollars = Annotated[float, Field(ge=0), BeforeValidator(_parse_dollars)]
_Percent = Annotated[
    float,
    Field(ge=0, le=1),
    PlainSerializer(_format_share, when_used="json"),
    WithJsonSchema({"type": ["string", "number"]}),
]
Share = Annotated[_Percent, BeforeValidator(parse_share)]
Gap = Annotated[_Percent, BeforeValidator(parse_gap)]
