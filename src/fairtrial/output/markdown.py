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
    without_control_characters,
)

_MARKS = re.compile(r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+=-](?![\d.])|:(?=//)")


def escape(text: str) -> str:
    return _MARKS.sub(r"\\\g<0>", " ".join(without_control_characters(text).split()))


def render(blocks: Iterable[Block]) -> str:
    parts: list[str] = []
    for block in blocks:
        match block:
            case Heading(text):
                parts.append(f"{'##' if parts else '#'} {escape(text)}")
            case Paragraph(text, tone):
                forms = {"strong": "**{}**", "warning": "> **Warning:** {}"}
                parts.append(forms.get(tone, "{}").format(escape(text)))
            case Checklist(items):
                parts.append("\n".join(f"- [ ] {escape(item)}" for item in items))
            case Verbatim(text, is_diff):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                parts.append(
                    f"{fence}{'diff' if is_diff else ''}\n{without_control_characters(text).rstrip()}\n{fence}"
                )
            case TableBlock(headers, rows, align):
                rule = ["---:" if align[i : i + 1] == "r" else "---" for i in range(len(headers))]
                parts.append("\n".join([_row(headers), f"|{'|'.join(rule)}|", *map(_row, rows)]))
    return "\n\n".join(parts) + "\n"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
