"""Server-sent events, split as they arrive."""

import re

from fairtrial.files.json_access import Json, parse_json

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class EventSplitter:
    def __init__(self) -> None:
        self.rest = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that this chunk completes, each with its blank line."""
        data, start, events = self.rest + chunk, 0, []
        for end in _END.finditer(data, max(0, len(self.rest) - 3)):
            events.append(data[start : end.end()])
            start = end.end()
        self.rest = data[start:]
        return events


def parse_event(event: bytes) -> Json:
    data = b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
    parsed = {"done": True} if data == b"[DONE]" else parse_json(data)
    return parsed if isinstance(parsed, dict) else {}


def parse_stream(data: bytes) -> list[Json]:
    return [parse_event(event) for event in _END.split(data)]
