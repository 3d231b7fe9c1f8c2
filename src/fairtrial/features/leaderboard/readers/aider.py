"""Aider's leaderboard files, which name neither their benchmark nor their metric."""

import statistics
from pathlib import Path

from fairtrial.features.leaderboard.published import Board, Published
from fairtrial.features.leaderboard.readers.rows import split_model, whole_rows
from fairtrial.files.tables import TableReader
from fairtrial.output.format import format_count, format_list

_REQUIRED = ("model", "test_cases", "pass_rate_1")
_OPTIONAL = (
    *("pass_rate_2", "pass_num_1", "pass_num_2", "total_tests", "edit_format", "versions"),
    *("reasoning_effort", "thinking_tokens", "prompt_tokens", "completion_tokens"),
)
_BY_SIZE = {89: "Aider refactoring", 133: "Aider code editing", 225: "Aider polyglot"}
_METRICS = {1: "first try (pass_rate_1)", 2: "second try with test feedback (pass_rate_2)"}


def is_aider(text: str) -> bool:
    return "pass_rate_1" in text.lower() and "test_cases" in text.lower()


def _benchmark(size: float) -> str | None:
    return next((name for full, name in _BY_SIZE.items() if full - 3 <= size <= full), None)


def read_aider(text: str, path: Path) -> Board:
    sheet = TableReader(text, path, dict.fromkeys((*_REQUIRED, *_OPTIONAL), ()), _REQUIRED)
    found = list(whole_rows(sheet))
    if not found:
        return Board([], [])
    # `versions` comes near the end of a row.
    if found[0][1]["versions"] and not found[-1][1]["versions"]:
        raise sheet.error(found[-1][0], "the last row is cut short", "Check that it is whole.")
    counts = [sheet.number(n, "test_cases", row["test_cases"], whole=True) or 0 for n, row in found]
    usual = _benchmark(statistics.mode(counts)) or "Aider benchmark"
    rows, differing = [], []
    for (line, row), cases in zip(found, counts, strict=True):
        tries = 2 if row["pass_rate_2"] else 1
        rate, passed, size, sent, received = (
            sheet.number(line, name, row[name].rstrip("% "), whole="rate" not in name)
            for name in (
                *(f"pass_rate_{tries}", f"pass_num_{tries}", "total_tests"),
                *("prompt_tokens", "completion_tokens"),
            )
        )
        if rate is None or rate > 100 or not cases or not row["model"]:
            cause = "this row lacks a model, its test_cases or a pass rate of 0 to 100"
            raise sheet.error(line, cause, "Complete it, or take it out.")
        model, effort = split_model(row["model"], row["reasoning_effort"], row["edit_format"])
        if passed is not None and abs(100 * passed / cases - rate) > 0.1:
            differing.append(f"{row['model']} has {rate:g}% for {passed:g} of {cases:g}")
        thinking = row["thinking_tokens"] and f"{row['thinking_tokens']} thinking tokens"
        rows.append(
            Published(
                line,
                _benchmark(size or cases) or usual,
                model,
                round(rate / 100, 10),
                tasks=int(cases),
                harness=f"aider {row['versions']}".strip(),
                effort=effort or thinking,
                edit_format=row["edit_format"],
                trials="1",
                metric=_METRICS[tries],
                publisher="Aider",
                tokens=format_count(sent + received) if sent and received else "",
            )
        )
    note = (
        f"A published rate is shown, but does not match its own counts: {format_list(differing)}."
    )
    return Board(rows, [note] if differing else [])
