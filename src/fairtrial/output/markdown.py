"""Blocks as Markdown. Text from anywhere stays text."""

import re
from collections.abc import Iterable, Sequence

from fairtrial.output.blocks import (
    Block,
    Checklist,
    Heading,
    Paragraph,
    TableBlock,
    Verbatim,
    escape_controls,
)

_MARKS = re.compile(r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+=-](?![\d.])|:(?=//)")
_TONES = {"strong": "**{}**", "warning": "> **Warning:** {}"}


def escape(text: str) -> str:
    """Return the text on one line, with a backslash before whatever could be read as markup."""
    return _MARKS.sub(r"\\\g<0>", " ".join(escape_controls(text).split()))


def render(blocks: Iterable[Block]) -> str:
    """Return a Markdown document. A heading at the very start is its title."""
    parts: list[str] = []
    for block in blocks:
        match block:
            case Heading(text):
                parts.append(f"{'##' if parts else '#'} {escape(text)}")
            case Paragraph(text, tone):
                parts.append(_TONES.get(tone, "{}").format(escape(text)))
            case Checklist(items):
                parts.append("\n".join(f"- [ ] {escape(item)}" for item in items))
            case Verbatim(text, is_diff):
                # A fence must be longer than any run of backticks inside it.
                fence = max(re.findall("`{2,}", text), key=len, default="``") + "`"
                language = "diff" if is_diff else ""
                parts.append(f"{fence}{language}\n{escape_controls(text).rstrip()}\n{fence}")
            case TableBlock(headers, rows):
                columns = range(len(headers))
                rule = ["---:" if block.is_right_aligned(column) else "---" for column in columns]
                parts.append("\n".join([_row(headers), f"|{'|'.join(rule)}|", *map(_row, rows)]))
    return "\n\n".join(parts) + "\n"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
