"""Tables as people save them: CSV in any dialect, a pasted Markdown table, or JSON Lines."""

import csv
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path

from fairtrial.errors import FairtrialError, closest_match
from fairtrial.files.text import unfenced

MAX_CELL = 1 << 20
HEADER_WITHIN = 50
_DELIMITERS = ",;\t|"
_NO_VALUE = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_YES = "true t 1 1.0 1,0 1.00 1,00 yes y pass passed resolved wahr vrai verdadero"
_NO = "false f 0 0.0 0,0 0.00 0,00 no n fail failed unresolved falsch faux falso"
_TRUTHS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_PLAIN = re.compile(r"\d+|(0|\d{4,})\.\d+|\d*\.(\d{1,2}|\d{4,})")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FORMS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"),
}

Row = tuple[int, Sequence[str]]
"""A line's number, and its cells in the order of the columns that were asked for."""


def column_key(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def stated(cell: str) -> str:
    """Blank, if the cell only says that it has no value."""
    return "" if cell.lower() in _NO_VALUE else cell


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r"[^\n]*\n|[^\n]+", text))


class TableReader:
    """`columns` maps each wanted column to its other spellings. An absent one reads as blank."""

    def __init__(
        self, text: str, path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]
    ) -> None:
        text = unfenced(unicodedata.normalize("NFC", text))
        self.text, self.path, self.columns, self.required = text, path, list(columns), required
        self._spellings = {word: name for name, more in columns.items() for word in (name, *more)}
        self.is_json = text.lstrip()[:1] in ("{", "[")
        self.unused: dict[str, None] = {}
        # Of the row last read: its columns as they are spelt, and its cells beyond the header's.
        self.headers: dict[str, str] = {}
        self.surplus = 0
        self._marks: dict[str, str | None] = {}
        if not text.strip():
            raise FairtrialError("is empty", f"It needs the columns {', '.join(required)}.", path)
        if not self.is_json:
            self._delimiter, self._start, self._header = self._find_header()

    def error(self, line: int, cause: str, fix: str) -> FairtrialError:
        return FairtrialError(cause, fix, self.path, line)

    def rows(self) -> Iterator[Row]:
        return self._json_rows() if self.is_json else self._csv_rows()

    def truth(self, line: int, column: str, cell: str) -> bool:
        if (found := _TRUTHS.get(cell.lower())) is None:
            cause = f"{column} is {f'{cell[:40]!r}' if cell else 'blank'}"
            raise self.error(
                line, cause, "Write true or false, 1 or 0, yes or no, or pass or fail."
            )
        return found

    def number(self, line: int, column: str, cell: str, *, whole: bool = False) -> float | None:
        """A number that is not negative, in whichever convention the file uses."""
        if len(cell) < 20 and _PLAIN.fullmatch(cell):
            value = float(cell)
        elif cell.lower() in _NO_VALUE:
            return None
        else:
            digits = _bare(cell)
            marks = [mark for mark, form in _FORMS.items() if form.fullmatch(digits)]
            if _EITHER.fullmatch(digits):
                if whole and not digits.endswith(".000"):
                    marks = ["," if "." in digits else "."]  # Its own mark groups thousands.
                else:
                    marks = [self._mark(line, column, cell)]
            try:
                value = float(digits.replace("." if marks[0] == "," else ",", "").replace(",", "."))
            except (IndexError, ValueError):
                value = math.inf
        if value > 1e15 or (whole and value % 1):
            kind = "whole number, such as 1200" if whole else "number, such as 12.5"
            raise self.error(
                line, f"{column} is {cell[:40]!r}", f"Write a plain {kind}, or leave it blank."
            )
        return value

    def _mark(self, line: int, column: str, cell: str) -> str:
        """1,234 and 1.234 mean what the column's other numbers say that they mean."""
        if column not in self._marks:
            place = self.columns.index(column)
            others = (_bare(cells[place]) for _, cells in self.rows())
            fits = ([m for m, form in _FORMS.items() if form.fullmatch(o)] for o in others)
            self._marks[column] = next((marks[0] for marks in fits if len(marks) == 1), None)
        if mark := self._marks[column]:
            return mark
        if "." in cell and (self.is_json or self._delimiter != ";"):
            return "."
        cause = f"{column} is {cell!r}, which could be about one or about a thousand"
        raise self.error(
            line, cause, "Save the column with no thousands separator, and 2 or 4 decimals."
        )

    def _places(self, header: Sequence[str], line: int) -> dict[str, int]:
        """A column under its own name wins over one under another spelling."""
        keys, places = [column_key(cell) for cell in header], dict[str, int]()
        for place, key in enumerate(keys):
            name = self._spellings.get(key)
            if name is None or (key != name and name in keys):
                self.unused.update({header[place].strip(): None} if key else {})
            elif places.setdefault(name, place) != place:
                cause = (
                    f"'{header[places[name]]}' and '{header[place]}' both name the column {name}"
                )
                raise self.error(line, cause, "Keep one of them.")
        self.headers = {name: header[place].strip() for name, place in places.items()}
        return places

    def _missing(self, found: Sequence[str], line: int) -> FairtrialError:
        named = {self._spellings.get(column_key(cell)) for cell in found}
        name = next(name for name in self.required if name not in named)
        close = closest_match(name, filter(None, map(column_key, found)))
        hint = f" Is it '{close}'?" if close else ""
        return self.error(
            line,
            f"there is no column called {name}",
            f"Name the columns {', '.join(self.required)}.{hint}",
        )

    def _find_header(self) -> tuple[str, int, list[str]]:
        best: tuple[int, int, list[str]] = (-1, 1, [])
        for number, line in enumerate(itertools.islice(_lines(self.text), HEADER_WITHIN), 1):
            for delimiter in _DELIMITERS:
                cells = next(
                    csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []
                )
                named = {self._spellings.get(column_key(cell)) for cell in cells}
                if (score := len(named & {*self.required})) == len(self.required):
                    return delimiter, number, cells
                best = max(best, (score, number, cells), key=lambda found: found[0])
        raise self._missing(best[2], best[1])

    def _csv_rows(self) -> Iterator[Row]:
        header, start, known = self._header, self._start, self._places(self._header, self._start)
        places, width = [known.get(name, -1) for name in self.columns], len(header)
        used = max(place for place, cell in enumerate(header) if cell.strip()) + 1
        lines = itertools.islice(_lines(self.text), start, None)
        pick, clean = itemgetter(*places), _text if re.search("['=]", self.text) else str.strip
        is_markdown = self._delimiter == "|"
        csv.field_size_limit(MAX_CELL)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        line = start + 1
        try:
            for cells in reader:
                is_rule = is_markdown and not "".join(cells).strip("-: ")
                is_remark = len(cells) == 1 and cells[0].startswith("#")
                if "".join(cells).strip() and cells != header and not is_rule and not is_remark:
                    if "".join(cells[used:]).strip():
                        cause = f"this row has more cells than the header's {used}"
                        raise self.error(
                            line, cause, f"Quote any value that holds '{self._delimiter}'."
                        )
                    self.surplus = len(cells) - width
                    cells += [""] * (max(-self.surplus, 0) + 1)
                    yield line, list(map(clean, pick(cells)))
                line = start + reader.line_num + 1
        except csv.Error as error:
            fix = f"Check the quotes on this line. A cell holds up to {MAX_CELL:,} characters."
            raise self.error(line, f"not valid CSV ({error})", fix) from None

    def _json_rows(self) -> Iterator[Row]:
        keys: list[str] = []
        places: list[int] = []
        for line, row in self._objects():
            if not isinstance(row, dict):
                raise self.error(
                    line, "a row is not an object", 'Write rows like {"name": "value"}.'
                )
            if list(row) != keys:
                known = self._places(keys := list(row), line)
                if not known.keys() >= {*self.required}:
                    raise self._missing(keys, line)
                places = [known.get(name, -1) for name in self.columns]
            values = [*row.values(), None]
            yield line, [_json_text(values[place]) for place in places]

    def _objects(self) -> Iterator[tuple[int, object]]:
        """One after another, or in one list, however they are laid out."""
        decoder = json.JSONDecoder(object_pairs_hook=_once_each)
        begins, text = re.compile(r"[^\s,\[\]]"), self.text
        place, line = 0, 1
        while found := begins.search(text, place):
            start = found.start()
            line += text.count("\n", place, start)
            try:
                row, place = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                said = getattr(error, "msg", "it nests too deeply, or repeats a key")
                raise self.error(
                    line, f"not valid JSON ({said})", "Check that the file is whole."
                ) from None
            yield line, row
            line += text.count("\n", start, place)
        if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
            raise self.error(line, "the list has no end", "Check that the file is whole.")


def _text(cell: str) -> str:
    """Without the marks that make a spreadsheet take a cell as text."""
    cell = cell.strip()
    if cell[:1] in ("'", "="):
        return re.sub(r'^\'(?=[-=+@\d])|^="(.*)"$', r"\1", cell)
    return cell


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found


def _json_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return f"{value:.10f}" if value % 1 else f"{value:.0f}"
    return "" if value is None else json.dumps(value)


def _bare(cell: str) -> str:
    return re.sub(r"(?i)^(\+|(us)?\$|usd)|(\$|usd)$|[\s'’]", "", cell)
