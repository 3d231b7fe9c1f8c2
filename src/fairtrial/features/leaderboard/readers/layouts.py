"""Find the tables in a file of CSV, JSON, Markdown or YAML."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.readers.markdown import markdown_tables
from fairtrial.files.json_access import get_dicts, parse_json
from fairtrial.files.tables import ParsedRows
from fairtrial.files.text import canonical_key, strip_code_fence
from fairtrial.files.yaml import parse_document

MAX_LINES = 15_000
_JSON_START = re.compile(r"\s*(\{|\[\s*[\[{\]])")
_YAML_ROW = re.compile(r"""(?m)^ *-(?: *\n)? +\{? *["']?\w[^:\n,;]{0,60}:(?:\s|$)""")
_MARGIN_HEADER = re.compile(r"""(?m)(^|[,;\t|"]) *(?:±|\+/?-) *(?=$|[,;\t|"])""")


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
    elif tables := [Table(rows, title) for rows, title in markdown_tables(text, path)]:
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
