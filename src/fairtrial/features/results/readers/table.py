"""The plainest source: a table with a row for each trial."""

from __future__ import annotations

import re
import sys
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import cast, get_args

import numpy as np

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.files.tables import TableReader, column_key, stated
from fairtrial.output.format import format_list
from fairtrial.records.attempt import Stop
from fairtrial.records.grade import Grade

COLUMNS = {
    "arm": ("arm_name",),
    "task": ("task_id", "instance_id"),
    "resolved": ("is_resolved",),
    "trial": (),
    "model": (),
    "harness": (),
    "category": (),
    "cluster": (),
    "cost_usd": ("costusd",),
    "tokens_in": ("input_tokens", "tokensin"),
    "tokens_out": ("output_tokens", "tokensout"),
    "seconds": (),
    "stop": (),
    "grade": (),
}
_TOTALS = ("total", "totals", "subtotal", "grand total")
_SUMMARIES = {"task": _TOTALS, "arm": (*_TOTALS, "sum", "average", "mean")}
_DAMAGED = re.compile(r"#(REF!|N/A|VALUE!|NAME\?|DIV/0!)|#{3,}|\d[.,]\d+E\+\d\d")


class _Names:
    """Arms or tasks, each with two labels that all of its rows must agree on."""

    def __init__(self, sheet: TableReader, kind: str, labels: tuple[str, str]) -> None:
        self.sheet, self.kind, self.labels = sheet, kind, labels
        self.known: dict[str, tuple[str, str]] = {}
        self._folded: dict[str, str] = {}

    def see(self, line: int, name: str, labels: tuple[str, str]) -> str:
        if (before := self.known.get(name)) != labels:
            labels = (stated(labels[0]), stated(labels[1]))
            if before is None:
                self._check(line, name)
            self.known[name] = self._merged(line, name, before or labels, labels)
        return sys.intern(name)

    def _check(self, line: int, name: str) -> None:
        if not name:
            raise self.sheet.error(
                line,
                f"{self.kind} is blank",
                "Fill it in on every row, and remove totals and notes.",
            )
        if name.lower().strip(": ") in _SUMMARIES[self.kind]:
            raise self.sheet.error(
                line, f"'{name}' looks like a summary, not a trial", "Remove the row."
            )
        if _DAMAGED.fullmatch(name):
            raise self.sheet.error(
                line,
                f"a spreadsheet has damaged this {self.kind}: {name}",
                "Import the column as text, and save it again.",
            )
        if (twin := self._folded.setdefault(" ".join(name.lower().split()), name)) != name:
            cause = f"'{name}' and '{twin}' may or may not be the same {self.kind}"
            raise self.sheet.error(
                line, cause, "Spell it one way, or give them clearly different names."
            )

    def _merged(
        self, line: int, name: str, old: tuple[str, str], new: tuple[str, str]
    ) -> tuple[str, str]:
        for label, first, second in zip(self.labels, old, new, strict=True):
            if first and second and first.lower() != second.lower():
                cause = f"{self.kind} '{name}' has the {label} '{second}' here, and '{first}' above"
                raise self.sheet.error(line, cause, f"Give each {self.kind} one {label}.")
        return old[0] or new[0], old[1] or new[1]


def read_table(text: str, path: Path) -> Source:
    sheet = TableReader(text, path, COLUMNS, ("arm", "task", "resolved"))
    arms, tasks = (
        _Names(sheet, "arm", ("model", "harness")),
        _Names(sheet, "task", ("category", "cluster")),
    )
    trials, lines, labels = [], array("q"), dict[str, int]()
    stops, grades = get_args(Stop), get_args(Grade)
    for line, cells in sheet.rows():
        (
            arm,
            task,
            resolved,
            trial,
            model,
            harness,
            category,
            cluster,
            cost,
            sent,
            received,
            seconds,
            stop,
            grade,
        ) = cells
        tokens_in = sheet.number(line, "tokens_in", sent, whole=True) if sent else None
        tokens_out = sheet.number(line, "tokens_out", received, whole=True) if received else None
        row = Trial(
            arms.see(line, arm, (model, harness)),
            tasks.see(line, task, (category, cluster)),
            _number_of(trial, labels),
            sheet.truth(line, "resolved", resolved),
            stop=cast(Stop, _word(sheet, line, "stop", stop, stops)) if stop else None,
            grade=cast(Grade, _word(sheet, line, "grade", grade, grades)) if grade else None,
            seconds=sheet.number(line, "seconds", seconds) if seconds else None,
            cost_usd=sheet.number(line, "cost_usd", cost) if cost else None,
            tokens_in=None if tokens_in is None else int(tokens_in),
            tokens_out=None if tokens_out is None else int(tokens_out),
        )
        if row.grade and row.resolved != (row.grade == "resolved"):
            raise sheet.error(
                line, f"resolved is {resolved}, but the grade is {grade}", "Correct one of them."
            )
        trials.append(row)
        lines.append(line)
    if not trials:
        raise FairtrialError("has no rows of results", "Add a row for each trial.", path)
    _number_repeats(sheet, trials, lines)
    unused = f"{path.name}: these columns were not used: {format_list(sheet.unused)}."
    return Source(
        path.name,
        {
            name: ArmInfo.stated(name, model, harness)
            for name, (model, harness) in arms.known.items()
        },
        {
            name: TaskInfo(None, kind.lower() or None, group.lower() or None)
            for name, (kind, group) in tasks.known.items()
        },
        trials,
        warnings=[unused] if sheet.unused else [],
    )


def _number_of(label: str, labels: dict[str, int]) -> int:
    """-1 for a blank. Labels that are not numbers get numbers of their own."""
    if label not in labels:
        whole = label.partition(".0")[0] if label.rstrip("0").endswith(".") else label
        is_number = whole.isascii() and whole.isdigit() and len(whole) < 10
        if is_number:
            labels[label] = int(whole)
        else:
            labels[label] = 10**10 + len(labels) if label else -1
    return labels[label]


def _word(sheet: TableReader, line: int, column: str, cell: str, known: Iterable[str]) -> str:
    if (word := column_key(cell)) not in known:
        raise sheet.error(line, f"{column} is {cell[:40]!r}", did_you_mean(word, known))
    return sys.intern(word)


def _number_repeats(sheet: TableReader, trials: list[Trial], lines: array[int]) -> None:
    """Refuse a trial that is listed twice. Rows with no number are repeats, and get one."""
    cells = np.fromiter((hash(trial[:2]) for trial in trials), np.int64, len(trials))
    numbers = np.fromiter((trial.trial for trial in trials), np.int64, len(trials))
    order = np.lexsort((numbers, cells))
    same_cell = cells[order][1:] == cells[order][:-1]
    earlier, later = numbers[order][:-1], numbers[order][1:]
    repeats = np.flatnonzero(same_cell & (later >= 0) & ((earlier == later) | (earlier < 0)))
    if len(repeats):
        place = repeats[0]
        first, second = sorted(order[place : place + 2])
        row = trials[second]
        cause = f"arm '{row.arm}' on task '{row.task}' may repeat the trial on line {lines[first]}"
        raise sheet.error(
            lines[second], cause, "Remove one row, or give each its own trial number."
        )
    number = 0
    for place in np.flatnonzero(numbers[order] < 0).tolist():
        number = number + 1 if place and same_cell[place - 1] else 1
        trials[order[place]] = trials[order[place]]._replace(trial=number)
