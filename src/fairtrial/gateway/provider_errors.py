"""Read a provider's error, from a refused request or from an event in a stream."""

import email.utils
import html
import re
import time
from collections.abc import Iterator, Mapping

from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.gateway.faults import MODERATION, Fault

_MAX_MESSAGE = 500
_MAX_PAGE = 20_000
_MAX_WRAPPINGS = 3
_CODE_KEYS = ("code", "type", "status", "error_code", "error_type", "reason")
_NUMBER = re.compile(r"\d{1,9}(\.\d+)?", re.ASCII)


def fault_in_refusal(status: int, data: bytes, headers: Mapping[str, str]) -> Fault:
    """Return the fault of a response with an error status. Header names are in lower case."""
    body = _parse_body(data)
    errors = list(_with_causes(get_dict(body, "error") or body))
    codes = _codes(errors)
    if aws_type := headers.get("x-amzn-errortype"):
        codes |= {aws_type.partition(":")[0].lower()}
    text = data[:_MAX_PAGE].decode(errors="replace")
    if text.lstrip().startswith("<"):
        text = html.unescape(re.sub(r"<[^<>]*>", " ", text))
    wait = _wait_in_headers(headers) or _wait_in_errors(errors)
    return Fault(status, _one_line(_message(errors) or text), wait, codes, _stated_status(errors))


def fault_in_event(event: Json) -> Fault | None:
    """Return the fault in a reply, or in one of its events, that came with a good status."""
    error = _error_in(event)
    if not error:
        return None
    errors = list(_with_causes(error))
    message = _one_line(_message(errors)) or "the provider reported an error"
    return Fault(0, message, _wait_in_errors(errors), _codes(errors), _stated_status(errors))


def _error_in(event: Json) -> Json:
    choices = get_dicts(event.get("choices"))[:1]
    for holder in (event, get_dict(event, "response"), *choices):
        if get_str(holder, "error"):
            return holder
        if error := get_dict(holder, "error"):
            return {"error_type": holder.get("error_type")} | error
    if "error" in (event.get("type"), event.get("object")):
        return event
    if choices and choices[0].get("finish_reason") == "error":
        return choices[0]
    return {}


def _parse_body(data: str | bytes) -> Json:
    """Return the object in an error's body. Google may put it in a list."""
    parsed = parse_json(data)
    items = get_dicts(parsed)
    return items[0] if items else get_dict(parsed)


def _with_causes(error: Json) -> Iterator[Json]:
    """Yield an error, and then those that it wraps, as OpenRouter wraps a provider's."""
    for _ in range(_MAX_WRAPPINGS):
        yield error
        metadata = get_dict(error, "metadata")
        raw = get_str(metadata, "raw")
        inner = get_dict(metadata, "raw") or _parse_body(raw)
        if not inner and not raw:
            return
        error = get_dict(inner, "error") or inner or {"message": raw}


def _details(error: Json) -> list[Json]:
    """Return the objects in which an error says more about itself."""
    nested = [get_dict(error, key) for key in ("details", "metadata", "innererror")]
    return nested + get_dicts(error.get("details"))


def _codes(errors: list[Json]) -> frozenset[str]:
    parts = [part for error in errors for part in (error, *_details(error))]
    codes = {get_str(part, key).lower() for part in parts for key in _CODE_KEYS}
    # OpenRouter's moderation has no code of its own, only these details.
    if any("flagged_input" in part or "reasons" in part for part in parts):
        codes.add(MODERATION)
    return frozenset(codes - {""})


def _stated_status(errors: list[Json]) -> int:
    """Return the HTTP status that the innermost error gives as its code, or 0."""
    for error in reversed(errors):
        text = get_str(error, "code")
        status = int(text) if re.fullmatch(r"[0-9]{3}", text) else get_int(error, "code")
        if 400 <= status < 600:
            return status
    return 0


def _message(errors: list[Json]) -> str:
    """Return the provider's own words, each error's after its code."""
    words = []
    for error in errors:
        text = get_str(error, "message") or get_str(error, "error") or get_str(error, "detail")
        code = get_str(error, "code") or get_str(error, "type") or get_str(error, "status")
        words += [code, text]
    return ": ".join(filter(None, words))


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_MAX_MESSAGE]


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait before a retry, if the headers say."""
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if milliseconds := _number(headers.get(name, "")):
            return milliseconds / 1000
    value = headers.get("retry-after", "")
    try:
        return max(0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return _number(value)


def _wait_in_errors(errors: list[Json]) -> float | None:
    """Return the seconds in Google's `retryDelay`, if there is one."""
    for error in errors:
        for detail in _details(error):
            if seconds := _number(get_str(detail, "retryDelay").removesuffix("s")):
                return seconds
    return None
