"""Aider's leaderboard files, which name neither their benchmark nor their metric."""

import statistics
from pathlib import Path

from fairtrial.features.leaderboard.published import Leaderboard, PublishedRow
from fairtrial.features.leaderboard.readers.layouts import Table
from fairtrial.features.leaderboard.readers.rows import intact_rows, split_model
from fairtrial.files.tables import TableReader
from fairtrial.output.format import format_count, format_list
from fairtrial.output.warnings import CodedWarning, WarningCode

_REQUIRED = ("model", "test_cases", "pass_rate_1")
_OPTIONAL = (
    *("pass_rate_2", "pass_num_1", "pass_num_2", "total_tests", "edit_format", "versions"),
    *("reasoning_effort", "thinking_tokens", "prompt_tokens", "completion_tokens"),
)
_BENCHMARKS = {89: "Aider refactoring", 133: "Aider code editing", 225: "Aider polyglot"}
# A run that lost up to three cases is still recognised.
_BY_SIZE = {size - lost: name for size, name in _BENCHMARKS.items() for lost in range(4)}
_METRICS = {1: "first try (pass_rate_1)", 2: "second try with test feedback (pass_rate_2)"}


def is_aider(text: str) -> bool:
    """Return whether the text has the keys of Aider's files."""
    return "pass_rate_1" in text.lower() and "test_cases" in text.lower()


def read_aider(table: Table, path: Path) -> Leaderboard:
    """Read Aider's rows. The score is that of the second try, where there was one."""
    reader = TableReader(table.content, path, dict.fromkeys(_REQUIRED + _OPTIONAL, ()), _REQUIRED)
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
