"""Tickets exported from any tracker, as CSV or JSON."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from fairtrial.features.mine.tickets.base import MOST, Ticket, closed_by
from fairtrial.files.json_access import get_dict, get_dicts, get_str, nested, parse_json
from fairtrial.files.tables import TableReader
from fairtrial.files.text import read_text_file
from fairtrial.records.base import digest
from fairtrial.units import MIB

_COLUMNS = {
    "key": ("issue_key", "identifier", "ticket"),
    "number": ("iid",),
    "id": ("issue_id", "ticket_id"),
    "title": ("summary", "subject"),
    "body": ("description",),
    "commit": ("fix_commit",),
    "type": ("issue_type", "category"),
}


class Export:
    def __init__(self, path: Path) -> None:
        text = read_text_file(path, 256 * MIB)
        sheet = TableReader(_flattened(text), path, _COLUMNS, ["title"])
        self.identity = digest(text)
        self._by_key: dict[str, Ticket] = {}
        self._by_commit: dict[str, Ticket] = {}
        for line, (key, number, id, title, body, commit, kind) in sheet.rows():
            name = (key or number or id).removeprefix("#").removesuffix(".0")
            if not (name or commit):
                raise sheet.error(
                    line,
                    "this ticket has no key, number, id or commit",
                    "Add a column with one of those.",
                )
            ticket = Ticket("issue", name or commit, title, body, (kind,))
            self._by_key[name.upper()] = ticket
            self._by_commit |= {commit.lower()[:7]: ticket} if commit else {}

    def find(self, commit: str, said: str) -> Sequence[Ticket]:
        names = [*closed_by(said), *re.findall(r"(?<=#)\d+|\b[A-Z][A-Z\d]*-\d+", said.upper())]
        found = [self._by_commit.get(commit[:7]), *map(self._by_key.get, names)]
        return list(dict.fromkeys(filter(None, found)))[:MOST]


def _flattened(text: str) -> str:
    """Jira's JSON wraps its rows, their fields, and the words of a description."""
    document = get_dict(parse_json(text))
    if not (rows := get_dicts(document.get("issues") or document.get("tickets"))):
        return text
    flat = [row | get_dict(row, "fields") for row in rows]
    for row in flat:
        if isinstance(row.get("description"), dict):
            row["description"] = " ".join(
                filter(None, (get_str(part, "text") for part in nested(row["description"], 30)))
            )
    return json.dumps(flat)
