"""Read a leaderboard file. Aider's files name neither their benchmark nor their metric."""

import statistics
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.published import Leaderboard, PublishedRow
from fairtrial.features.leaderboard.rows import NoScores, intact_rows, read_rows, split_model
from fairtrial.features.leaderboard.tables import Table, find_tables
from fairtrial.files.tables import TableReader
from fairtrial.files.text import decode, is_packed, read_bytes
from fairtrial.output.format import format_count, format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.units import MIB

MAX_ROWS = 500
_AIDER_REQUIRED = ("model", "test_cases", "pass_rate_1")
_AIDER_OPTIONAL = (
    *("pass_rate_2", "pass_num_1", "pass_num_2", "total_tests", "edit_format", "versions"),
    *("reasoning_effort", "thinking_tokens", "prompt_tokens", "completion_tokens"),
)
_AIDER_SIZES = {89: "Aider refactoring", 133: "Aider code editing", 225: "Aider polyglot"}
# A run that lost up to three cases is still recognised.
_BY_SIZE = {size - lost: name for size, name in _AIDER_SIZES.items() for lost in range(4)}
_METRICS = {1: "first try (pass_rate_1)", 2: "second try with test feedback (pass_rate_2)"}


def read_leaderboard(path: Path) -> Leaderboard:
    """Read every table of scores in a file. Other tables are left out, with a warning."""
    data = read_bytes(path, MIB)
    if is_packed(data) or data.startswith(b"%PDF"):
        raise FairtrialError("is a workbook, an archive or a PDF", "Save the table as CSV.", path)
    content = decode(data, path)
    rows, warnings, skipped = [], [], []
    if content[-1:].isdigit() and not _is_aider(content):
        text = "The file ends on a digit, with no line break: check that it is whole."
        warnings.append(CodedWarning(WarningCode.MISSING_RESULTS, text))
    for table in find_tables(content, path):
        read = _read_aider if _is_aider(table.searchable_text) else read_rows
        try:
            part = read(table, path)
        except NoScores as error:
            skipped.append(error)
            continue
        rows += part.rows
        warnings += [warning for warning in part.warnings if warning not in warnings]
        if len(rows) > MAX_ROWS:
            raise FairtrialError(f"has more than {MAX_ROWS} rows", "Split it by benchmark.", path)
    if not rows:
        empty = FairtrialError("has no row with a score", "Check that the file is whole.", path)
        raise skipped[0] if skipped else empty
    for reason in skipped:
        text = f"The table at line {reason.line} was left out: {reason.cause}."
        warnings.append(CodedWarning(WarningCode.INPUT_IGNORED, text))
    return Leaderboard(rows, warnings)


def _is_aider(text: str) -> bool:
    return "pass_rate_1" in text.lower() and "test_cases" in text.lower()


def _read_aider(table: Table, path: Path) -> Leaderboard:
    """Read Aider's rows. The score is that of the second try, where there was one."""
    spellings = dict.fromkeys(_AIDER_REQUIRED + _AIDER_OPTIONAL, ())
    reader = TableReader(table.content, path, spellings, _AIDER_REQUIRED)
    rows = list(intact_rows(reader))
    board = Leaderboard()
    if not rows:
        return board
    (_, first_row), (last_line, last_row) = rows[0], rows[-1]
    if first_row["versions"] and not last_row["versions"]:  # This key comes near the end of a row.
        raise reader.error(last_line, "the last row is cut short", "Check that it is whole.")

    def count(line: int, row: dict[str, str], column: str) -> int | None:
        number = reader.number(line, column, row[column].rstrip("% "), whole=True)
        return None if number is None else int(number)

    case_counts = [count(line, row, "test_cases") or 0 for line, row in rows]
    usual_benchmark = _BY_SIZE.get(statistics.mode(case_counts), "Aider benchmark")
    mismatches = []
    for (line, row), cases in zip(rows, case_counts, strict=True):
        tries = 2 if row["pass_rate_2"] else 1
        rate = reader.number(line, f"pass_rate_{tries}", row[f"pass_rate_{tries}"].rstrip("% "))
        columns = (f"pass_num_{tries}", "total_tests", "prompt_tokens", "completion_tokens")
        passed, size, sent, received = (count(line, row, column) for column in columns)
        if rate is None or rate > 100 or not cases or not row["model"]:
            cause = "this row lacks a model, its test_cases or a pass rate of 0 to 100"
            raise reader.error(line, cause, "Complete it, or take it out.")
        if passed is not None and abs(100 * passed / cases - rate) > 0.1:
            mismatches.append(f"{row['model']} has {rate:g}% for {passed} of {cases}")
        model, effort = split_model(row["model"], row["reasoning_effort"], row["edit_format"])
        if not effort and row["thinking_tokens"]:
            effort = f"{row['thinking_tokens']} thinking tokens"
        published = PublishedRow(
            line=line,
            benchmark=_BY_SIZE.get(size or cases, usual_benchmark),
            model=model,
            score=round(rate / 100, 10),
            tasks=cases,
            harness=f"aider {row['versions']}".strip(),
            effort=effort,
            edit_format=row["edit_format"],
            trials="1",
            metric=_METRICS[tries],
            publisher="Aider",
            tokens=format_count(sent + received) if sent and received else "",
        )
        board.rows.append(published)
    if examples := format_list(mismatches):
        text = f"A published rate is shown, but does not match its own counts: {examples}."
        board.warnings.append(CodedWarning(WarningCode.RESULTS_DISAGREE, text))
    return board
