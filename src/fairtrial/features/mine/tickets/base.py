"""Tickets, and the protocol of the trackers that hold them."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

MAX_TICKETS = 3
_CLOSED_ISSUE = re.compile(
    r"(?i)\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|issue):? +#(\d+)|[:{]issue[:}]`(\d+)`"
)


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

    def find(self, commit: str, messages: str) -> Sequence[Ticket]:
        """Return the tickets behind a change, given its commit messages and changelog entry."""


def closed_issues(text: str) -> list[str]:
    """Return the numbers of the issues that a text says it closes."""
    numbers = [match[1] or match[2] for match in _CLOSED_ISSUE.finditer(text)]
    return list(dict.fromkeys(numbers))[:MAX_TICKETS]
