"""The pieces of a view. They hold plain text; each renderer escapes it in its own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Heading:
    """The title of what follows."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Text that may be wrapped."""

    text: str
    tone: Literal["plain", "strong", "quiet", "warning"] = "plain"


@dataclass(frozen=True)
class TableBlock:
    """A table. Its `align` has an l or an r for each column; the default is left."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""

    def is_right_aligned(self, column: int) -> bool:
        return self.align[column : column + 1] == "r"


@dataclass(frozen=True)
class Verbatim:
    """Text that is never wrapped, such as code or a command."""

    text: str
    is_diff: bool = False


@dataclass(frozen=True)
class Checklist:
    """Items for a person to tick."""

    items: Sequence[str]


Block = Heading | Paragraph | TableBlock | Verbatim | Checklist

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Return the text with each control character replaced by its escape, such as `\\x1b`."""
    return _CONTROL.sub(lambda match: ascii(match[0]).strip("'"), text.replace("\r\n", "\n"))


def next_step(text: str) -> Block:
    """Return a view's last line. A bare command is never wrapped, so that it can be pasted."""
    line = f"Next: {text}"
    return Verbatim(line) if text.startswith("fairtrial ") else Paragraph(line)
