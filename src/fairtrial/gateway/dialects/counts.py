"""Read a provider's token counts, so that what cannot be read is never taken for zero."""

import re

from fairtrial.files.json_access import MAX_COUNT, Json, get_dict


class UnreadableUsage(Exception):
    """Raised when a reply's usage lacks a count, or holds one that is no count."""


def count(counts: Json, *names: str) -> int:
    """Return the first count that is not zero, or zero. A name may be dotted, as in `a.b`."""
    for name in names:
        *parents, key = name.split(".")
        if number := _as_count(get_dict(counts, *parents).get(key)):
            return number
    return 0


def required_count(counts: Json, name: str) -> int:
    """Return a count that every reply must have."""
    if counts.get(name) is None:
        raise UnreadableUsage
    return count(counts, name)


def _as_count(value: object) -> int:
    if value is None:
        return 0
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,12}(\.0+)?", value):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise UnreadableUsage
    if not 0 <= value < MAX_COUNT or value != int(value):
        raise UnreadableUsage
    return int(value)
