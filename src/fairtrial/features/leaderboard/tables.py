"""Find the tables in a file of CSV, JSON, Markdown or YAML.

A CommonMark parser would miss tables that a careless copy has damaged, drop a row's extra cells in
silence, and take the stars out of a name such as 8*7B*2.
"""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dicts, parse_json
from fairtrial.files.tables import ParsedRows
from fairtrial.files.text import canonical_key, strip_code_fence
from fairtrial.files.yaml import parse_document

MAX_LINES = 15_000
_JSON_START = re.compile(r"\s*(\{|\[\s*[\[{\]])")
_YAML_ROW = re.compile(r"""(?m)^ *-(?: *\n)? +\{? *["']?\w[^:\n,;]{0,60}:(?:\s|$)""")
_MARGIN_HEADER = re.compile(r"""(?m)(^|[,;\t|"]) *(?:±|\+/?-) *(?=$|[,;\t|"])""")
MAX_CELL = 2_000
_HEADER_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
# Patterns of markup with what replaces them, in the order in which they are applied.
_MARKUP = [
    (r"!\[[^\]]*\]\([^)]*\)", ""),  # an image
    (r"\[([^\[\]]*)\](?:\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])", r"\1"),  # a link
    (r"<sup>[^<]*</sup>|\[\^\w+\]", "†"),  # a footnote, whose number must not join a score
    (r"<br */?>", " "),
    (r"</?(?:a|b|i|u|em|strong|span|code|img|sub|small|ins|mark|font|div)\b[^<>]*>", ""),
    (r"(\*\*|`)(.+?)\1", r"\2"),  # bold or code
    (r"(?<![\w\\])(__|[*_])(?=\S)(.+?)\1(?!\w)", r"\2"),  # emphasis, unless within a word
    (r"\\([|*_\[\]^%$])", r"\1"),  # an escaped character
]


class Table(NamedTuple):
    """One table of a file: the text of CSV or JSON, or rows that are already parsed."""

    content: str | ParsedRows
    title: str = ""

    @property
    def searchable_text(self) -> str:
        """All headers and cells, in which to look for signs of the kind of table."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(str(row) for _, row in self.content)


def find_tables(text: str, path: Path) -> list[Table]:
    """Return the tables in a file. Only Markdown can hold more than one."""
    if text.count("\n") > MAX_LINES:
        raise FairtrialError(f"has more than {MAX_LINES:,} lines", "Split it by benchmark.", path)
    text = _MARGIN_HEADER.sub(r"\1margin", strip_code_fence(unicodedata.normalize("NFC", text)))
    has_model_key = re.search(r"(?i)(model|llm|name|system)\W? *:", text)
    if _JSON_START.match(text):
        data = parse_json(text)
        if has_model_key and isinstance(data, dict) and any(map(get_dicts, data.values())):
            # JSON is YAML too, and the YAML parser keeps line numbers.
            return [Table(_yaml_rows(text.replace("\t", " "), path))]
    elif tables := list(_markdown_tables(text, path)):
        return tables
    elif has_model_key and _YAML_ROW.search(text):
        return [Table(_yaml_rows(text, path))]
    return [Table(text)]


def _yaml_rows(text: str, path: Path) -> ParsedRows:
    """Read a list of rows, by itself or beside keys that hold for all of them."""
    # The parser is slow, so a file that would be refused anyway is refused before it.
    if text.count(":") > 2 * MAX_LINES:
        raise FairtrialError("holds too many values", "Keep one leaderboard's rows.", path)
    document = parse_document(text, path)
    items = data = document.data
    shared = {}
    list_place = []
    if isinstance(data, dict):
        list_keys = [key for key in data if get_dicts(data[key])]
        if len(list_keys) == 1:
            shared = {key: value for key, value in data.items() if isinstance(value, str)}
            shared.pop("name", None)  # It names the leaderboard, not a model.
            items = data[list_keys[0]]
            list_place = [canonical_key(list_keys[0])]
    if not isinstance(items, list):
        fix = "Write one list, with a model and a score in each item."
        raise FairtrialError("does not hold one list of rows", fix, path)
    rows = []
    for index, item in enumerate(items):
        place = (*list_place, str(index))
        if not isinstance(item, dict):
            cause = "a row is not a block of `key: value` lines"
            raise document.error(place, cause, "Check that the file is whole.")
        rows.append((document.lines[place], shared | item))
    return rows


def visible_text(cell: str) -> str:
    """Return the text that a cell shows, with † for a footnote."""
    text = cell[:MAX_CELL]
    if re.search(r"[\[<*`_\\]", text):
        for pattern, replacement in _MARKUP:
            text = re.sub(pattern, replacement, text)
    if ";" in text:
        text = html.unescape(text)
    return " ".join(re.sub("[\u200b\u200e\u200f\ufeff]", "", text).split())


def _markdown_tables(text: str, path: Path) -> Iterator[Table]:
    """Yield each table, with a title made of the page's and the heading above the table."""
    page_title = heading = ""
    used_headings = set()
    # A copy from a chat often has a blank line after each row.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    is_rule = ["|" in line and _HEADER_RULE.fullmatch(line) for _, line in lines]
    headers = {index - 1 for index in range(len(lines)) if is_rule[index]}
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
            rows = _parse_rows(lines[index:end], lines[-1][0], path)
            yield Table(rows, (heading + suffix).strip())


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
    return [visible_text(cell) for cell in re.split(r"(?<!\\)\|", without_edges)]
