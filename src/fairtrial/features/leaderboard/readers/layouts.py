"""Find the tables in a file, and put each in a form that `Sheet` reads.

Markdown and YAML become JSON Lines with each row on its own line number, so errors point home.
"""

import html
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dicts, parse_json
from fairtrial.files.text import canonical_key, unfenced
from fairtrial.files.yaml import parse_document

MAX_LINES, MAX_TEXT = 15_000, 2_000
_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_YAML_ROW = re.compile(r"""(?m)^ *-(?: *\n)? +\{? *["']?\w[^:\n,;]{0,60}:(?:\s|$)""")
_MARGIN_HEADER = re.compile(r"""(?m)(^|[,;\t|"]) *(?:±|\+/?-) *(?=$|[,;\t|"])""")
_MARKUP = [
    (r"!\[[^\]]*\]\([^)]*\)", ""),
    (r"\[([^\[\]]*)\](?:\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])", r"\1"),
    # Without its tag, a footnote's number would join the digits before it.
    (r"<sup>[^<]*</sup>|\[\^\w+\]", "†"),
    (r"<br */?>", " "),
    (r"</?(?:a|b|i|u|em|strong|span|code|img|sub|small|ins|mark|font|div)\b[^<>]*>", ""),
    (r"(\*\*|`)(.+?)\1", r"\2"),
    (r"(?<![\w\\])(__|[*_])(?=\S)(.+?)\1(?!\w)", r"\2"),
    (r"\\([|*_\[\]^%$])", r"\1"),
]


def plain(cell: str) -> str:
    """The text that a Markdown cell shows."""
    cell = cell[:MAX_TEXT]
    if re.search(r"[\[<*`_\\]", cell):
        for pattern, replacement in _MARKUP:
            cell = re.sub(pattern, replacement, cell)
    cell = html.unescape(cell) if ";" in cell else cell
    return " ".join(re.sub("[\u200b\u200e\u200f\ufeff]", "", cell).split())


def tables_in(text: str, path: Path) -> list[tuple[str, str]]:
    """Each table's text, and a name for it from the page's title and the heading above it."""
    if text.count("\n") > MAX_LINES:
        raise FairtrialError(f"has more than {MAX_LINES:,} lines", "Split it by benchmark.", path)
    text = _MARGIN_HEADER.sub(r"\1margin", unfenced(unicodedata.normalize("NFC", text)))
    has_models = re.search(r"(?i)(model|llm|name|system)\W? *:", text)
    if re.match(r"\s*(\{|\[\s*[\[{\]])", text):
        whole = parse_json(text)
        if has_models and isinstance(whole, dict) and any(map(get_dicts, whole.values())):
            return [(_from_yaml(text.replace("\t", " "), path), "")]
        return [(text, "")]
    if tables := list(_from_markdown(text, path)):
        return tables
    if _YAML_ROW.search(text) and has_models:
        return [(_from_yaml(text, path), "")]
    return [(text, "")]


def _json_lines(rows: Iterable[tuple[int, Mapping[str, object]]]) -> str:
    parts, reached = [], 1
    for line, row in rows:
        parts.append("\n" * (line - reached) + json.dumps(row))
        reached = max(line, reached)
    return "".join(parts)


def _from_yaml(text: str, path: Path) -> str:
    """A list of rows, by itself or beside keys that hold for all of them."""
    # The parser is slow, so a file that would be refused anyway is refused before it.
    if text.count(":") > 2 * MAX_LINES:
        raise FairtrialError("holds too many values", "Keep one leaderboard's rows.", path)
    document = parse_document(text, path)
    rows, shared, place = document.data, {}, list[str]()
    if isinstance(rows, dict):
        lists = [key for key, value in rows.items() if get_dicts(value)]
        if len(lists) == 1:
            shared = {k: v for k, v in rows.items() if isinstance(v, str) and k != "name"}
            rows, place = rows[lists[0]], [canonical_key(lists[0])]
    if not isinstance(rows, list):
        fix = "Write one list, with a model and a score in each item."
        raise FairtrialError("does not hold one list of rows", fix, path)
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            cause = "a row is not a block of `key: value` lines"
            raise document.error((*place, str(index)), cause, "Check that the file is whole.")
    return _json_lines(
        (document.lines[(*place, str(index))], shared | row) for index, row in enumerate(rows)
    )


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [plain(cell) for cell in re.split(r"(?<!\\)\|", inner)]


def _from_markdown(text: str, path: Path) -> Iterator[tuple[str, str]]:
    page, heading, titles = "", "", set[str]()
    lines = enumerate(text.split("\n"), 1)
    # A copy from a chat often has a blank line after each row.
    filled = [(number, line) for number, line in lines if line.strip()]
    rules = {i for i, (_, line) in enumerate(filled) if "|" in line and _RULE.fullmatch(line)}
    for index, (start, top) in enumerate(filled):
        if "|" not in top:
            if top.startswith("# ") and not heading:
                page = heading = plain(top[2:]).partition(":")[0]
            elif re.fullmatch(r"#+ .*|\*\*.*\*\*:?", top.strip()):
                heading = ": ".join(filter(None, [page, plain(top.strip("# :"))]))
        elif index + 1 in rules:
            header, rows = _cells(top), []
            if twice := [n for n, same in itertools.groupby(sorted(header)) if n and [*same][1:]]:
                cause = f"two columns are called '{twice[0]}'"
                raise FairtrialError(cause, "Keep one of them.", path, start)
            for below in range(index + 2, len(filled)):
                number, line = filled[below]
                if "|" not in line or below + 1 in rules:
                    break
                cells = _cells(line)
                is_open = top.rstrip()[-1] == "|" != line.rstrip()[-1]
                is_cut = below + 1 == len(filled) and (is_open or len(cells) < len(header))
                if is_cut or any(cells[len(header) :]):
                    cause = "is cut short" if is_cut else "has more cells than the header"
                    fix = "Copy the whole row, and write a | within a cell as \\|."
                    raise FairtrialError(f"this row {cause}", fix, path, number)
                cells += [""] * len(header)
                rows.append((number, dict(zip(header, cells, strict=False))))
            # Two tables are two benchmarks, until a column says otherwise.
            title = f"{heading} (table at line {start})".strip() if heading in titles else heading
            titles.add(heading)
            yield _json_lines(rows or [(start, dict.fromkeys(header, ""))]), title
