"""The pieces of a view. They hold plain text; each renderer escapes it in its own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "strong", "quiet", "warning"] = "plain"


@dataclass(frozen=True)
class TableBlock:
    """`align` has an l or an r for each column."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""


@dataclass(frozen=True)
class Verbatim:
    text: str
    is_diff: bool = False


@dataclass(frozen=True)
class Checklist:
    items: Sequence[str]


Block = Heading | Paragraph | TableBlock | Verbatim | Checklist

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def without_control_characters(text: str) -> str:
    """Control characters, shown as their escapes."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def warnings(texts: Sequence[str]) -> list[Block]:
    return [Paragraph(text, "warning") for text in texts]


def next_step(text: str) -> Block:
    """A bare command is never wrapped, so that it can be pasted."""
    said = f"Next: {text}"
    return Verbatim(said) if text.startswith("fairtrial ") else Paragraph(said)
