"""Draw blocks in a terminal. Text from anywhere stays text: no markup, no escape codes."""

import itertools
from collections.abc import Iterable
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fairtrial.output.blocks import (
    Block,
    Checklist,
    Heading,
    Paragraph,
    TableBlock,
    Verbatim,
    without_control_characters,
)

WHOLE_WORD = 16
_TONES = {"plain": "", "strong": "bold", "quiet": "dim", "warning": "yellow"}
_DIFF = {"+": "green", "-": "red", "@": "cyan"}


def open_console(stream: TextIO) -> Console:
    console = Console(file=stream, markup=False, highlight=False, emoji=False)
    if console.no_color or not stream.isatty():
        width = console.width if stream.isatty() else 80
        return Console(
            file=stream, markup=False, highlight=False, emoji=False, color_system=None, width=width
        )
    return console


def draw(blocks: Iterable[Block], stream: TextIO) -> None:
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
            console.print(Text(without_control_characters(text), "bold underline"))
        case Paragraph(text, tone):
            whole = Text(
                ("Warning: " if tone == "warning" else "") + without_control_characters(text),
                _TONES[tone],
            )
            # In a pipe a sentence stays on one line, ready to be pasted or searched.
            for line in whole.wrap(console, console.width) if console.file.isatty() else [whole]:
                line.rstrip()
                console.print(line, soft_wrap=True)
        case Verbatim(text, is_diff):
            lines = without_control_characters(text).rstrip("\n").split("\n")
            styled = (Text(line, _DIFF.get(line[:1], "") if is_diff else "") for line in lines)
            console.print(Text("\n").join(styled), soft_wrap=True)
        case Checklist(items):
            console.print(
                Text("\n".join(f"[ ] {without_control_characters(item)}" for item in items))
            )
        case TableBlock():
            with console.capture() as captured:
                console.print(_table(block, console.width))
            console.file.write(
                "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
            )


def _table(grid: TableBlock, room: int) -> Table:
    has_header = any(grid.headers)
    table = Table(
        box=box.SIMPLE_HEAD if has_header else None,
        show_header=has_header,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1 if has_header else 2, 0, 0),
    )
    rows = [
        [without_control_characters(cell) for cell in row] for row in (grid.headers, *grid.rows)
    ]
    is_number = [grid.align[index : index + 1] == "r" for index in range(len(grid.headers))]
    for header, right, width in zip(
        rows[0], is_number, _widths(rows, is_number, room), strict=True
    ):
        table.add_column(
            Text(header), justify="right" if right else "left", overflow="fold", max_width=width
        )
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return table


def _widths(rows: list[list[str]], is_number: list[bool], room: int) -> list[int]:
    """The widest column gives way first. A number stays on one line, and so does a short word."""
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    widths = [min(room, max(1, *map(cell_len, column))) for column in columns]
    floors = [
        max(map(cell_len, column[1:]), default=1)
        if right
        else min(
            WHOLE_WORD, max((len(word) for cell in column for word in cell.split()), default=1)
        )
        for column, right in zip(columns, is_number, strict=True)
    ]
    while sum(widths) + 2 * (len(widths) - 1) > room and max(widths) > 1:
        loose = [place for place, width in enumerate(widths) if width > max(floors[place], 1)]
        widths[max(loose or range(len(widths)), key=widths.__getitem__)] -= 1
    return widths
