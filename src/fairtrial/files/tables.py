"""Read tables as people save them: CSV in any dialect, a pasted Markdown table, or JSON Lines."""

import csv
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path

from fairtrial.errors import FairtrialError, closest_match
from fairtrial.files.text import strip_code_fence

MAX_CELL = 1 << 20
MAX_NUMBER = 1e15
HEADER_WITHIN_LINES = 50
_MAX_HEADER_LENGTH = 100_000
_DELIMITERS = ",;\t|"
_NO_VALUE = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_YES = "true t 1 1.0 1,0 1.00 1,00 yes y pass passed resolved wahr vrai verdadero"
_NO = "false f 0 0.0 0,0 0.00 0,00 no n fail failed unresolved falsch faux falso"
_BOOLEANS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_UNAMBIGUOUS_NUMBER = re.compile(r"\d+|(0|\d{4,})\.\d+|\d*\.(\d{1,2}|\d{4,})")
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
_CHECK_WHOLE = "Check that the file is whole."

Row = tuple[int, Sequence[str]]
"""A line's number, and its cells in the order of the columns that were asked for."""
ParsedRows = Sequence[tuple[int, Mapping[str, object]]]
"""Rows that another parser has read: each one's line number, and its values by header."""


class MissingColumn(FairtrialError):
    """A table lacks a required column. `closest` is the header most like it, if any is."""

    closest: str | None = None


def column_key(header: str) -> str:
    """Return a header in lower case, with underscores in place of spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def blank_if_missing(cell: str) -> str:
    """Return the cell, or a blank if it only says that it has no value, as "n/a" does."""
    return "" if cell.lower() in _NO_VALUE else cell


class TableReader:
    """Reads the named columns of a table, from its text or from rows that are already parsed.

    `columns` maps each column to its other spellings. An absent optional one reads as blank.
    """

    def __init__(
        self,
        source: str | ParsedRows,
        path: Path,
        columns: Mapping[str, Sequence[str]],
        required: Sequence[str],
    ) -> None:
        self.path = path
        self.columns = list(columns)
        self.required = required
        self.unused_headers: dict[str, None] = {}  # the headers that were not asked for, in order
        self.headers: dict[str, str] = {}  # how the file spells each column of the latest row
        self.extra_cells = 0  # how many more cells the latest row has than the header
        self._spellings = {word: name for name, more in columns.items() for word in (name, *more)}
        self._decimal_marks: dict[str, str | None] = {}
        self._delimiter: str | None = None
        self._parsed = () if isinstance(source, str) else source
        self.text = ""
        if isinstance(source, str):
            self.text = strip_code_fence(unicodedata.normalize("NFC", source))
        first_character = self.text.lstrip()[:1]
        if not first_character and not self._parsed:
            raise FairtrialError("is empty", f"It needs the columns {', '.join(required)}.", path)
        if first_character not in ("", "{", "["):
            self._delimiter, self._header_line, self._header = self._find_header()

    def error(self, line: int, cause: str, fix: str) -> FairtrialError:
        """Return an error that names this file and a line of it."""
        return FairtrialError(cause, fix, self.path, line)

    def rows(self) -> Iterator[Row]:
        """Yield the rows, leaving out blank lines, comments and repeats of the header."""
        return self._csv_rows(self._delimiter) if self._delimiter else self._object_rows()

    def boolean(self, line: int, column: str, cell: str) -> bool:
        """Parse a cell as true or false."""
        value = _BOOLEANS.get(cell.lower())
        if value is None:
            quoted = repr(cell[:40]) if cell else "blank"
            fix = "Write true or false, 1 or 0, yes or no, or pass or fail."
            raise self.error(line, f"{column} is {quoted}", fix)
        return value

    def number(self, line: int, column: str, cell: str, *, whole: bool = False) -> float | None:
        """Parse a cell as a number that is not negative, with the file's own decimal mark."""
        if _UNAMBIGUOUS_NUMBER.fullmatch(cell):
            value: float | None = float(cell)
        elif cell.lower() in _NO_VALUE:
            return None
        else:
            value = self._formatted_number(line, column, cell, whole)
        if value is None or value > MAX_NUMBER or (whole and value % 1):
            kind = "whole number, such as 1200" if whole else "number, such as 12.5"
            fix = f"Write a plain {kind}, or leave it blank."
            raise self.error(line, f"{column} is {cell[:40]!r}", fix)
        return value

    def _formatted_number(self, line: int, column: str, cell: str, whole: bool) -> float | None:
        digits = _strip_currency(cell)
        marks = _possible_decimal_marks(digits)
        if _AMBIGUOUS_NUMBER.fullmatch(digits):
            if whole and not digits.endswith(".000"):
                marks = ["," if "." in digits else "."]  # Its own mark groups thousands.
            else:
                marks = [self._resolve_decimal_mark(line, column, cell)]
        try:
            return float(digits.replace(_OTHER_MARK[marks[0]], "").replace(",", "."))
        except (IndexError, ValueError):
            return None

    def _resolve_decimal_mark(self, line: int, column: str, cell: str) -> str:
        """Return the decimal mark for a cell such as 1,234, going by the rest of its column."""
        if column not in self._decimal_marks:
            self._decimal_marks[column] = None
            index = self.columns.index(column)
            for _, cells in self.rows():
                marks = _possible_decimal_marks(_strip_currency(cells[index]))
                if len(marks) == 1:
                    self._decimal_marks[column] = marks[0]
                    break
        if mark := self._decimal_marks[column]:
            return mark
        if "." in cell and self._delimiter != ";":
            return "."
        cause = f"{column} is {cell!r}, which could be about one or about a thousand"
        fix = "Save the column with no thousands separator, and 2 or 4 decimals."
        raise self.error(line, cause, fix)

    def _column_indexes(self, header: Sequence[str], line: int) -> list[int]:
        """Return where each column is in the header, or -1. Its own name beats other spellings."""
        keys = [column_key(cell) for cell in header]
        indexes: dict[str, int] = {}
        for index, key in enumerate(keys):
            name = self._spellings.get(key)
            if name is None or (key != name and name in keys):
                if key:
                    self.unused_headers[header[index].strip()] = None
            elif name in indexes:
                both = f"'{header[indexes[name]]}' and '{header[index]}'"
                raise self.error(line, f"{both} both name the column {name}", "Keep one of them.")
            else:
                indexes[name] = index
        self.headers = {name: header[index].strip() for name, index in indexes.items()}
        return [indexes.get(name, -1) for name in self.columns]

    def _absent_columns(self, header: Sequence[str]) -> list[str]:
        present = {self._spellings.get(column_key(cell)) for cell in header}
        return [name for name in self.required if name not in present]

    def _missing_column(self, header: Sequence[str], line: int) -> MissingColumn:
        name = self._absent_columns(header)[0]
        closest = closest_match(name, filter(None, map(column_key, header)))
        hint = f" Is it '{closest}'?" if closest else ""
        fix = f"Name the columns {', '.join(self.required)}.{hint}"
        error = MissingColumn(f"there is no column called {name}", fix, self.path, line)
        error.closest = closest
        return error

    def _find_header(self) -> tuple[str, int, list[str]]:
        """Return the delimiter, number and cells of the first line with every required column."""
        candidates = []
        for number, line in enumerate(itertools.islice(_lines(self.text), HEADER_WITHIN_LINES), 1):
            for delimiter in _DELIMITERS:
                start = line[:_MAX_HEADER_LENGTH]
                [cells] = csv.reader([start], delimiter=delimiter, skipinitialspace=True)
                if not self._absent_columns(cells):
                    return delimiter, number, cells
                candidates.append((cells, number))
        cells, number = min(candidates, key=lambda pair: len(self._absent_columns(pair[0])))
        raise self._missing_column(cells, number)

    def _csv_rows(self, delimiter: str) -> Iterator[Row]:
        header = self._header
        pick_columns = itemgetter(*self._column_indexes(header, self._header_line))
        width = max(index for index, cell in enumerate(header) if cell.strip()) + 1
        clean = _strip_spreadsheet_quoting if re.search("['=]", self.text) else str.strip
        lines = itertools.islice(_lines(self.text), self._header_line, None)
        csv.field_size_limit(MAX_CELL)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        line = self._header_line + 1
        try:
            for cells in reader:
                is_markdown_rule = delimiter == "|" and not "".join(cells).strip("-: ")
                is_comment = len(cells) == 1 and cells[0].startswith("#")
                is_blank = not "".join(cells).strip()
                if not (is_blank or is_markdown_rule or is_comment or cells == header):
                    if "".join(cells[width:]).strip():
                        cause = f"this row has more cells than the header's {width}"
                        raise self.error(line, cause, f"Quote any value that holds '{delimiter}'.")
                    self.extra_cells = len(cells) - len(header)
                    # Pad a short row, and add one more blank for absent columns to read.
                    cells += [""] * (max(-self.extra_cells, 0) + 1)
                    yield line, list(map(clean, pick_columns(cells)))
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            fix = f"Check the quotes on this line. A cell holds up to {MAX_CELL:,} characters."
            raise self.error(line, f"not valid CSV ({error})", fix) from None

    def _object_rows(self) -> Iterator[Row]:
        keys: list[str] | None = None
        indexes: list[int] = []
        for line, row in self._parsed or self._json_values():
            if not isinstance(row, Mapping):
                fix = 'Write rows like {"name": "value"}.'
                raise self.error(line, "a row is not an object", fix)
            if list(row) != keys:
                keys = list(row)
                indexes = self._column_indexes(keys, line)
                if self._absent_columns(keys):
                    raise self._missing_column(keys, line)
            values = [*row.values(), None]  # Absent columns read the last.
            yield line, [_value_as_cell(values[index]) for index in indexes]

    def _json_values(self) -> Iterator[tuple[int, object]]:
        """Yield each JSON value with its line, whether they follow one another or are in a list."""
        decoder = json.JSONDecoder(object_pairs_hook=_dict_without_repeats)
        value_start = re.compile(r"[^\s,\[\]]")
        end = 0
        line = 1
        while match := value_start.search(self.text, end):
            line += self.text.count("\n", end, match.start())
            try:
                value, end = decoder.raw_decode(self.text, match.start())
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "it nests too deeply, or repeats a key")
                raise self.error(line, f"not valid JSON ({reason})", _CHECK_WHOLE) from None
            yield line, value
            line += self.text.count("\n", match.start(), end)
        if self.text.lstrip().startswith("[") and not self.text.rstrip().endswith("]"):
            raise self.error(line, "the list has no end", _CHECK_WHOLE)


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _strip_spreadsheet_quoting(cell: str) -> str:
    """Remove the marks that make a spreadsheet take a cell as text: '007 and ="007"."""
    cell = cell.strip()
    if cell[:1] in ("'", "="):
        return re.sub(r'^\'(?=[-=+@\d])|^="(.*)"$', r"\1", cell)
    return cell


def _dict_without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError
    return values


def _value_as_cell(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return f"{value:.10f}" if value % 1 else f"{value:.0f}"
    return "" if value is None else json.dumps(value)


def _strip_currency(cell: str) -> str:
    """Remove a plus sign, a dollar sign, and the spaces or apostrophes that group digits."""
    return re.sub(r"(?i)^(\+|(us)?\$|usd)|(\$|usd)$|[\s'’]", "", cell)


def _possible_decimal_marks(digits: str) -> list[str]:
    return [mark for mark, form in _NUMBER_BY_DECIMAL_MARK.items() if form.fullmatch(digits)]
