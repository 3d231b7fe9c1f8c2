import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

MOST = 3


class Ticket(NamedTuple):
    kind: Literal["issue", "pull_request"]
    id: str
    title: str
    body: str
    labels: tuple[str, ...] = ()


class Unavailable(Exception):
    """The tracker cannot be asked now. A later mining asks again."""


class Tracker(Protocol):
    @property
    def identity(self) -> str:
        """Changes when its answers may have."""

    def find(self, commit: str, said: str) -> Sequence[Ticket]:
        """The tickets behind a change, given all that its messages and changelog entry say."""


def closed_by(text: str) -> list[str]:
    """The numbers of the issues that a text says it settles."""
    pattern = (
        r"(?i)\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|issue):? +#(\d+)|[:{]issue[:}]`(\d+)`"
    )
    numbers = (first or second for first, second in re.findall(pattern, text))
    return list(dict.fromkeys(numbers))[:MOST]
