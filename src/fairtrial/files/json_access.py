"""Read JSON that someone else wrote, assuming nothing about its shape."""

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def parse_json(data: str | bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def get_dict(value: object, *keys: str) -> Json:
    """A nested object, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def get_dicts(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def get_int(value: Json, key: str) -> int:
    found = value.get(key)
    return int(found) if isinstance(found, int | float) and 0 < found < 1e12 else 0


def get_str(value: Json, key: str) -> str:
    found = value.get(key)
    return found if isinstance(found, str) else ""


def text_in(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (get_str(part, "text") for part in get_dicts(content))))


def arguments_in(value: object) -> Json:
    if isinstance(value, dict):
        return value
    parsed = parse_json(value) if isinstance(value, str) and value else {}
    return parsed if isinstance(parsed, dict) else {"input": value}


def error_in(body: Json) -> str | None:
    error = body.get("error")
    if isinstance(error, dict):
        kind = get_str(error, "code") or get_str(error, "type") or get_str(error, "status")
        return ": ".join(filter(None, [kind, get_str(error, "message")])) or "error"
    return error if isinstance(error, str) and error else None


def nested(value: object, depth: int = 8) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list) and depth:
        for item in value:
            if isinstance(item, dict | list):
                yield from nested(item, depth - 1)
