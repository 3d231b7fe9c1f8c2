"""The tables of a Markdown page, and the text that a cell shows.

markdown-it splits the rows and reads their markup. It does not find the tables, because its rule
for that misses those that a careless copy has damaged, and drops a row's extra cells in silence.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit

from fairtrial.errors import FairtrialError
from fairtrial.files.tables import ParsedRows

MAX_CELL = 2_000
_PARSER = MarkdownIt("commonmark").disable("autolink")
_HEADER_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_FOOTNOTE = re.compile(r"<sup>[^<]*</sup>|\[\^\w+\]")
_STYLE_TAG = re.compile(r"</?(a|b|i|u|em|strong|span|code|img|sub|small|ins|mark|font|div)\b")
# A link whose reference is defined outside the cell, or whose address has a space.
_UNRESOLVED_LINK = re.compile(r"\[([^\[\]]*)\](?:\[[^\]]*\]|\([^()]*\))")


def visible_text(cell: str) -> str:
    """Return the text that a cell shows, with † for a footnote."""
    text = cell[:MAX_CELL]
    if re.search(r"[\[<*`_\\&]", text):
        # Without its tag, a footnote's number would join the digits before it.
        text = re.sub("<br */?>", " ", _FOOTNOTE.sub("†", text))
        parts = []
        for token in _PARSER.parseInline(text.replace("\n", " "))[0].children or ():
            is_style = token.type == "html_inline" and _STYLE_TAG.match(token.content)
            if token.type != "image" and not is_style:
                parts.append(token.content)
        text = _UNRESOLVED_LINK.sub(r"\1", "".join(parts))
    return " ".join(re.sub("[\u200b\u200e\u200f\ufeff]", "", text).split())


def markdown_tables(text: str, path: Path) -> Iterator[tuple[ParsedRows, str]]:
    """Yield each table's rows, with a title made of the page's and the heading above the table."""
    page_title = heading = ""
    used_headings = set()
    # A copy from a chat often has a blank line after each row.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    headers = {
        index - 1
        for index, (_, line) in enumerate(lines)
        if "|" in line and _HEADER_RULE.fullmatch(line)
    }
    for index, (number, line) in enumerate(lines):
        if "|" not in line:
            if line.startswith("# ") and not heading:
                page_title = heading = visible_text(line.removeprefix("# ")).partition(":")[0]
            elif re.fullmatch(r"#+ .*|\*\*.*\*\*:?", line.strip()):
                heading = ": ".join(filter(None, [page_title, visible_text(line.strip("# :"))]))
        elif index in headers:
            end = index + 2
            while end < len(lines) and "|" in lines[end][1] and end not in headers:
                end += 1
            # Two tables are two benchmarks, until a column says otherwise.
            suffix = f" (table at line {number})" if heading in used_headings else ""
            used_headings.add(heading)
            yield _parse_rows(lines[index:end], lines[-1][0], path), (heading + suffix).strip()


def _parse_rows(lines: Sequence[tuple[int, str]], last_line: int, path: Path) -> ParsedRows:
    (header_number, header_line), _, *body = lines
    header = _cells(header_line)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        cause = f"two columns are called '{min(repeated)}'"
        raise FairtrialError(cause, "Keep one of them.", path, header_number)
    rows = []
    fix = "Copy the whole row, and write a | within a cell as \\|."
    for number, line in body:
        cells = _cells(line)
        is_unclosed = header_line.rstrip().endswith("|") and not line.rstrip().endswith("|")
        if number == last_line and (is_unclosed or len(cells) < len(header)):
            raise FairtrialError("this row is cut short", fix, path, number)
        if any(cells[len(header) :]):
            raise FairtrialError("this row has more cells than the header", fix, path, number)
        rows.append((number, dict(zip(header, cells + [""] * len(header), strict=False))))
    return rows or [(header_number, dict.fromkeys(header, ""))]


def _cells(line: str) -> list[str]:
    without_edges = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [visible_text(cell) for cell in escapedSplit(without_edges)]
