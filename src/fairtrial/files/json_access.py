"""Read JSON that someone else wrote, assuming nothing about its shape.

Exported graders copy this file, so it needs only the standard library of Python 3.10.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
MAX_COUNT = 1e12
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(data: str | bytes) -> object:
    """Return the parsed value, or None if this is not valid JSON.

    Half of a character, as a program leaves when it cuts an emoji in two, becomes a `?`.
    """
    text = data.decode("utf-8-sig", "replace") if isinstance(data, bytes) else data
    try:
        value = json.loads(text)
        if _SURROGATE_ESCAPE.search(text):
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value


def get_dict(value: object, *keys: str) -> Json:
    """Return the object found by following `keys`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def get_dicts(value: object) -> list[Json]:
    """Return the objects in a list, or none if the value is not a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def get_int(value: Json, key: str) -> int:
    """Return the count under a key, or 0 if it is absent or not a plausible count."""
    number = value.get(key)
    return int(number) if isinstance(number, int | float) and 0 < number < MAX_COUNT else 0


def get_str(value: Json, key: str) -> str:
    """Return the string under a key, or an empty one."""
    text = value.get(key)
    return text if isinstance(text, str) else ""


def content_text(content: object) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (get_str(part, "text") for part in get_dicts(content))))


def tool_arguments(value: object) -> Json:
    """Return a tool call's arguments as an object, parsing them if they came as a string."""
    if isinstance(value, dict):
        return value
    parsed = parse_json(value) if isinstance(value, str) and value else {}
    return parsed if isinstance(parsed, dict) else {"input": value}


def nested_dicts(value: object, depth: int = 8) -> Iterator[Json]:
    """Yield every object within a value, outermost first, down to `depth` levels."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list) and depth:
        for item in value:
            if isinstance(item, dict | list):
                yield from nested_dicts(item, depth - 1)
