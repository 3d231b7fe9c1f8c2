"""The pieces of a view. They hold plain text; each renderer escapes it in its own way."""

from __future__ import annotations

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
class Grid:
    """`align` has an l or an r for each column."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""


@dataclass(frozen=True)
class Verbatim:
    text: str
    is_diff: bool = False


Block = Heading | Paragraph | Grid | Verbatim


def warnings(texts: Sequence[str]) -> list[Block]:
    return [Paragraph(text, "warning") for text in texts]


def next_step(text: str) -> Paragraph:
    return Paragraph(f"Next: {text}", "quiet")
