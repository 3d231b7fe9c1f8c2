"""Draw blocks in a terminal. Any text stays text: no markup, no escape codes."""

import itertools
import textwrap
from collections.abc import Iterable
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from fairtrial.output.blocks import (
    Block,
    Checklist,
    Heading,
    Paragraph,
    TableBlock,
    Verbatim,
    escape_controls,
)

PIPE_WIDTH = 80
LONGEST_UNBROKEN_WORD = 16
_COLUMN_GAP = 2
_TONES = {"plain": "", "strong": "bold", "quiet": "dim", "warning": "yellow"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def open_console(stream: TextIO) -> Console:
    """Return a console that reads no markup, and uses no styles in a pipe or under NO_COLOR."""
    console = Console(file=stream, markup=False, highlight=False, emoji=False)
    if stream.isatty() and not console.no_color:
        return console
    width = console.width if stream.isatty() else PIPE_WIDTH
    return Console(
        file=stream, markup=False, highlight=False, emoji=False, color_system=None, width=width
    )


def draw(blocks: Iterable[Block], stream: TextIO) -> None:
    """Print blocks with blank lines between them, except after a heading or between warnings."""
    console = open_console(stream)
    previous = None
    for block in blocks:
        both_warn = _is_warning(previous) and _is_warning(block)
        if previous and not isinstance(previous, Heading) and not both_warn:
            console.print()
        _draw_block(console, block)
        previous = block


def print_prose(console: Console, text: str, style: str = "") -> None:
    """Print text. In a terminal, lines break only between words, so a long path can be copied."""
    lines = escape_controls(text).split("\n")
    # In a pipe a sentence stays on one line, ready to be pasted or searched.
    if console.file.isatty():
        wrapper = textwrap.TextWrapper(
            console.width, break_long_words=False, break_on_hyphens=False
        )
        lines = [wrapper.fill(line) for line in lines]
    console.print(Text("\n".join(lines).rstrip(), style), soft_wrap=True)


def _is_warning(block: Block | None) -> bool:
    return isinstance(block, Paragraph) and block.tone == "warning"


def _draw_block(console: Console, block: Block) -> None:
    match block:
        case Heading(text):
            console.print(Text(escape_controls(text), "bold underline"))
        case Paragraph(text, tone):
            prefix = "Warning: " if tone == "warning" else ""
            print_prose(console, prefix + text, _TONES[tone])
        case Verbatim(text, is_diff):
            colours = _DIFF_COLOURS if is_diff else {}
            lines = escape_controls(text).rstrip("\n").split("\n")
            styled = (Text(line, colours.get(line[:1], "")) for line in lines)
            console.print(Text("\n").join(styled), soft_wrap=True)
        case Checklist(items):
            console.print(Text("\n".join(f"[ ] {escape_controls(item)}" for item in items)))
        case TableBlock():
            with console.capture() as captured:
                console.print(_rich_table(block, console.width))
            console.file.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _rich_table(block: TableBlock, room: int) -> Table:
    has_header = any(block.headers)
    table = Table(
        box=box.SIMPLE_HEAD if has_header else None,
        show_header=has_header,
        show_edge=False,
        pad_edge=False,
        padding=(0, _COLUMN_GAP - 1 if has_header else _COLUMN_GAP, 0, 0),  # A box adds a space.
    )
    headers, *rows = [list(map(escape_controls, row)) for row in (block.headers, *block.rows)]
    for index, width in enumerate(_column_widths(block, [headers, *rows], room)):
        side: JustifyMethod = "right" if block.is_right_aligned(index) else "left"
        table.add_column(Text(headers[index]), justify=side, overflow="fold", max_width=width)
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _column_widths(block: TableBlock, rows: list[list[str]], room: int) -> list[int]:
    """Narrow the widest column first. Unlike rich's own widths, keep numbers and words whole."""
    widths, minimums = [], []
    for index, (header, *cells) in enumerate(itertools.zip_longest(*rows, fillvalue="")):
        widths.append(min(room, max(1, *map(cell_len, [header, *cells]))))
        if block.is_right_aligned(index):
            minimums.append(max(map(cell_len, cells), default=1))
        else:
            words = " ".join([header, *cells]).split()
            minimums.append(min(LONGEST_UNBROKEN_WORD, max(map(len, words), default=1)))
    columns = range(len(widths))
    while sum(widths) + _COLUMN_GAP * (len(widths) - 1) > room and max(widths) > 1:
        shrinkable = [index for index in columns if widths[index] > max(minimums[index], 1)]
        widest = max(shrinkable or columns, key=lambda index: widths[index])
        widths[widest] -= 1
    return widths
