"""Draw blocks in a terminal. Text from anywhere stays text: no markup, no escape codes."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fairtrial.report.blocks import Block, Checklist, Grid, Heading, Paragraph, Verbatim, safe

_TONES = {"plain": "", "strong": "bold", "quiet": "dim", "warning": "yellow"}
_DIFF = {"+": "green", "-": "red", "@": "cyan"}


def open_console(stream: TextIO | None = None) -> Console:
    stream = stream or sys.stdout
    console = Console(file=stream, markup=False, highlight=False, emoji=False)
    if console.no_color or not stream.isatty():
        width = console.width if stream.isatty() else 80
        return Console(
            file=stream, markup=False, highlight=False, emoji=False, color_system=None, width=width
        )
    return console


def draw(blocks: Iterable[Block], stream: TextIO | None = None) -> None:
    console, previous = open_console(stream), None
    for block in blocks:
        runs_on = (
            isinstance(block, Paragraph)
            and isinstance(previous, Paragraph)
            and block.tone == previous.tone == "warning"
        )
        if previous and not isinstance(previous, Heading) and not runs_on:
            console.print()
        _draw(console, block)
        previous = block


def _draw(console: Console, block: Block) -> None:
    match block:
        case Heading(text):
            console.print(Text(safe(text), "bold underline"))
        case Paragraph(text, tone):
            whole = Text(("Warning: " if tone == "warning" else "") + safe(text), _TONES[tone])
            # In a pipe a sentence stays on one line, ready to be pasted or searched.
            for line in whole.wrap(console, console.width) if console.file.isatty() else [whole]:
                line.rstrip()
                console.print(line, soft_wrap=True)
        case Verbatim(text, is_diff):
            lines = safe(text).rstrip("\n").split("\n")
            styled = (Text(line, _DIFF.get(line[:1], "") if is_diff else "") for line in lines)
            console.print(Text("\n").join(styled), soft_wrap=True)
        case Checklist(items):
            console.print(Text("\n".join(f"[ ] {safe(item)}" for item in items)))
        case Grid():
            with console.capture() as captured:
                console.print(_table(block))
            console.file.write(
                "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
            )


def _table(grid: Grid) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD if any(grid.headers) else None,
        show_header=any(grid.headers),
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0) if any(grid.headers) else (0, 2, 0, 0),
    )
    for index, header in enumerate(grid.headers):
        is_number = grid.align[index : index + 1] == "r"
        table.add_column(
            Text(safe(header)),
            justify="right" if is_number else "left",
            overflow="fold",
            no_wrap=is_number,
        )
    for row in grid.rows:
        table.add_row(*(Text(safe(cell)) for cell in row))
    return table
