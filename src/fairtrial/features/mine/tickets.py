"""Tickets, what a source of them must do, and the source that reads an exported file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from fairtrial.features.mine.ticket_references import closed_issues, own_words
from fairtrial.files.json_access import get_dict, get_dicts, get_str, nested_dicts, parse_json
from fairtrial.files.tables import TableReader
from fairtrial.files.text import read_text_file
from fairtrial.records.base import digest
from fairtrial.units import MIB

MAX_TICKETS = 3
_OTHER_PROJECTS_ISSUE = re.compile(r"/[\w.-]+#\d+")
_SHORT_COMMIT_LENGTH = 7
_MAX_DESCRIPTION_DEPTH = 30
_COLUMNS = {
    "key": ("issue_key", "identifier", "ticket"),
    "number": ("iid",),
    "id": ("issue_id", "ticket_id"),
    "title": ("summary", "subject"),
    "body": ("description",),
    "commit": ("fix_commit",),
    "type": ("issue_type", "category"),
}


class Ticket(NamedTuple):
    """An issue or a pull request."""

    kind: Literal["issue", "pull_request"]
    id: str
    title: str
    body: str
    labels: tuple[str, ...] = ()


class TrackerUnavailable(Exception):
    """The tracker cannot be asked now. A later mining asks again."""


class Tracker(Protocol):
    """A source of tickets."""

    @property
    def identity(self) -> str:
        """A text that changes whenever the tracker's answers may have."""

    def find(self, commit: str, messages: str, template: str = "") -> Sequence[Ticket]:
        """Return the tickets behind a change, given its commit messages and changelog entry.

        `template` is the project's template for pull requests, whose examples name no ticket.
        """


class ExportedTickets:
    """A `Tracker` that reads a file. It finds a ticket by its commit, or by a key in a message."""

    def __init__(self, path: Path) -> None:
        text = read_text_file(path, 256 * MIB)
        table = TableReader(_flatten_jira_json(text), path, _COLUMNS, ["title"])
        self.identity = digest(text)
        self._by_key: dict[str, Ticket] = {}
        self._by_commit: dict[str, Ticket] = {}
        for line, (key, number, ticket_id, title, body, commit, label) in table.rows():
            name = (key or number or ticket_id).removeprefix("#").removesuffix(".0")
            if not (name or commit):
                cause = "this ticket has no key, number, id or commit"
                raise table.error(line, cause, "Add a column with one of those.")
            ticket = Ticket("issue", name or commit, title, body, (label,))
            self._by_key[name.upper()] = ticket
            if commit:
                self._by_commit[commit.lower()[:_SHORT_COMMIT_LENGTH]] = ticket

    def find(self, commit: str, messages: str, template: str = "") -> Sequence[Ticket]:
        words = _OTHER_PROJECTS_ISSUE.sub("", own_words(messages, template))
        closed = [issue.number for issue in closed_issues(words) if not issue.project]
        mentioned = re.findall(r"(?<=#)\d+|\b[A-Z][A-Z\d]*-\d+", words.upper())
        tickets = [self._by_commit.get(commit[:_SHORT_COMMIT_LENGTH])]
        tickets += [self._by_key.get(key) for key in (*closed, *mentioned)]
        return list(dict.fromkeys(filter(None, tickets)))[:MAX_TICKETS]


def _flatten_jira_json(text: str) -> str:
    """Return Jira's JSON as a plain list of rows. Any other text is returned as it is."""
    document = get_dict(parse_json(text))
    issues = get_dicts(document.get("issues") or document.get("tickets"))
    rows = [issue | get_dict(issue, "fields") for issue in issues]
    for row in rows:
        if isinstance(row.get("description"), dict):
            parts = nested_dicts(row["description"], _MAX_DESCRIPTION_DEPTH)
            row["description"] = " ".join(filter(None, (get_str(part, "text") for part in parts)))
    return json.dumps(rows) if rows else text
