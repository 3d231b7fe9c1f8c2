"""Server-sent events, split as they arrive."""

import re

from fairtrial.files.json_access import Json, parse_json

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class EventSplitter:
    """Splits a stream into events, and keeps an unfinished one in `rest`."""

    def __init__(self) -> None:
        self.rest = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that this chunk completes, each with its blank line."""
        data = self.rest + chunk
        start = 0
        events = []
        for end in _END.finditer(data, max(0, len(self.rest) - 3)):
            events.append(data[start : end.end()])
            start = end.end()
        self.rest = data[start:]
        return events


def parse_event(event: bytes) -> Json:
    """Return an event's data as a JSON object, which is empty if it has none."""
    data = b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
    parsed = {"done": True} if data == b"[DONE]" else parse_json(data)
    return parsed if isinstance(parsed, dict) else {}


def parse_stream(data: bytes) -> list[Json]:
    """Return the data of each event in a whole stream."""
    return [parse_event(event) for event in _END.split(data)]
