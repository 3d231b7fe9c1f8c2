"""Read a table with a row for each trial, as CSV, Markdown or JSON."""

import re
import sys
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.readers.arms import named_arm
from fairtrial.features.results.readers.base import InputFile
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.files.tables import TableReader, blank_if_missing, column_key
from fairtrial.files.text import is_packed
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.attempt import CUT_SHORT, Grade, Stop

# Each column, with its other spellings.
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
    "task_family": (),
    "partial_check": (),
}
_CHOICES = {"stop": get_args(Stop), "grade": get_args(Grade)}
_PARTIAL_CHECKS = ("narrowed", *sorted(filter(None, CUT_SHORT)))
_NOT_PARTIAL = ("false", "no", "0", "0.0")
_TOTALS = ("total", "totals", "subtotal", "grand total")
_SUMMARY_NAMES = {"task": _TOTALS, "arm": (*_TOTALS, "sum", "average", "mean")}
_SPREADSHEET_DAMAGE = re.compile(r"#(REF!|N/A|VALUE!|NAME\?|DIV/0!)|#{3,}|\d[.,]\d+E\+\d\d")
_UNNUMBERED = -1
_FIRST_LABEL_NUMBER = 10**10  # Above any trial number that is read as a number.


def read(file: InputFile) -> list[Source]:
    """Read a table. It is recognised by its columns' names, so a large one is parsed only once."""
    if is_packed(file.head) or file.head.lstrip().startswith(b"<"):
        return []
    start = file.text[:20_000].lstrip()
    if start.startswith(("{", "[")):
        first_row = start.partition("}")[0]
        keys = {column_key(key) for key in re.findall(r'"([^"]*)"\s*:', first_row)}
        is_table = first_row.count("{") == 1 and bool(keys & {"arm", "arm_name"})
    else:
        is_table = {"arm", "resolved"} <= set(re.findall("[a-z]+", start.lower()))
    return [read_table(file.text, file.path)] if is_table else []


def read_as_last_resort(file: InputFile) -> Source | None:
    """Read a file that no reader recognised if it is at all like a table, to say what it lacks."""
    start = file.text[:2000]
    if re.search(r"(?i)pass_rate|\bscore\b", start) and "task_id" not in start:
        fix = f"Audit its totals with `fairtrial leaderboard {file.path.name}`."
        raise file.error("has no result for each task", fix)
    row = file.first_row
    if file.json is None or "resolved" in map(column_key, row) or "arm" in row:
        return read_table(file.text, file.path)
    return None


def read_table(text: str, path: Path) -> Source:
    """Return the trials in a table's text. Errors name `path` and the line."""
    table = TableReader(text, path, COLUMNS, ("arm", "task", "resolved"))
    arms = _NameColumn(table, "arm", ("model", "harness"))
    tasks = _NameColumn(table, "task", ("category", "cluster", "task_family"))
    trials = []
    lines = array("q")
    numbers: dict[str, int] = {"": _UNNUMBERED}
    for line, cells in table.rows():
        arm, task, resolved, label, model, harness, category, cluster, *outcome = cells
        cost, tokens_in, tokens_out, seconds, stop, grade, family, partial = outcome
        if label not in numbers:
            number = re.fullmatch(r"([0-9]{1,9})(\.0+)?", label)
            numbers[label] = int(number[1]) if number else _FIRST_LABEL_NUMBER + len(numbers) - 1
        trial = Trial(
            arms.add(line, arm, (model, harness)),
            tasks.add(line, task, (category, cluster, family)),
            numbers[label],
            table.boolean(line, "resolved", resolved),
            stop=_choice(table, line, "stop", stop) if stop else None,
            grade=_choice(table, line, "grade", grade) if grade else None,
            seconds=table.number(line, "seconds", seconds) if seconds else None,
            cost_usd=table.number(line, "cost_usd", cost) if cost else None,
            tokens_in=_count(table, line, "tokens_in", tokens_in) if tokens_in else None,
            tokens_out=_count(table, line, "tokens_out", tokens_out) if tokens_out else None,
        )
        if partial and blank_if_missing(partial) and partial.lower() not in _NOT_PARTIAL:
            reason = _partial_check(table, line, partial)
            trial = trial._replace(regression_check="partial", regression_check_reason=reason)
        if trial.grade and trial.resolved != (trial.grade == "resolved"):
            cause = f"resolved is {resolved}, but the grade is {grade}"
            raise table.error(line, cause, "Correct one of them.")
        trials.append(trial)
        lines.append(line)
    if not trials:
        raise FairtrialError("has no rows of results", "Add a row for each trial.", path)
    _number_repeats(table, trials, lines)
    arm_infos = {
        name: ArmInfo.imported(name, named_arm(name, harness, model).conditions)
        for name, (model, harness) in arms.labels.items()
    }
    task_infos = {
        name: TaskInfo(
            None, category.lower() or None, cluster.lower() or None, family=family.lower() or None
        )
        for name, (category, cluster, family) in tasks.labels.items()
    }
    unused = f"{path.name}: these columns were not used: {format_list(table.unused_headers)}."
    warnings = [CodedWarning(WarningCode.INPUT_IGNORED, unused)] if table.unused_headers else []
    return Source(path.name, arm_infos, task_infos, trials, warnings=warnings)


class _NameColumn:
    """A table's arms or tasks, each with labels that all of its rows must agree on."""

    def __init__(self, table: TableReader, column: str, label_columns: tuple[str, ...]) -> None:
        self.table = table
        self.column = column
        self.label_columns = label_columns
        self.labels: dict[str, tuple[str, ...]] = {}
        self._spellings: dict[str, str] = {}

    def add(self, line: int, name: str, labels: tuple[str, ...]) -> str:
        """Record a row's name and labels, and return the name as one string for all its rows."""
        if name not in self.labels:
            self._check_name(line, name)
            self.labels[name] = ("",) * len(labels)
        old = self.labels[name]
        if labels != old:
            new = tuple(map(blank_if_missing, labels))
            for label, above, here in zip(self.label_columns, old, new, strict=True):
                if above and here and above.lower() != here.lower():
                    cause = f"{self.column} '{name}' has the {label} '{here}' here"
                    fix = f"Give each {self.column} one {label}."
                    raise self.table.error(line, f"{cause}, and '{above}' above", fix)
            self.labels[name] = tuple(above or here for above, here in zip(old, new, strict=True))
        return sys.intern(name)

    def _check_name(self, line: int, name: str) -> None:
        first_spelling = self._spellings.setdefault(" ".join(name.lower().split()), name)
        if not name:
            cause = f"{self.column} is blank"
            fix = "Fill it in on every row, and remove totals and notes."
        elif name.lower().strip(": ") in _SUMMARY_NAMES[self.column]:
            cause = f"'{name}' looks like a summary, not a trial"
            fix = "Remove the row."
        elif _SPREADSHEET_DAMAGE.fullmatch(name):
            cause = f"a spreadsheet has damaged this {self.column}: {name}"
            fix = "Import the column as text, and save it again."
        elif first_spelling != name:
            cause = f"'{name}' and '{first_spelling}' may or may not be the same {self.column}"
            fix = "Spell it one way, or give them clearly different names."
        else:
            return
        raise self.table.error(line, cause, fix)


def _choice(table: TableReader, line: int, column: str, cell: str) -> Any:
    """Return the stop or grade that a cell names."""
    word = column_key(cell)
    if word not in _CHOICES[column]:
        raise table.error(line, f"{column} is {cell[:40]!r}", did_you_mean(word, _CHOICES[column]))
    return sys.intern(word)


def _partial_check(table: TableReader, line: int, cell: str) -> Any:
    """Return the reason that a cell gives for a partial check for regressions."""
    if (word := column_key(cell)) not in _PARTIAL_CHECKS:
        reasons = format_list(_PARTIAL_CHECKS, conjunction="or")
        fix = f"Write {reasons}, or leave it blank if the trial was fully checked."
        raise table.error(line, f"partial_check is {cell[:40]!r}", fix)
    return sys.intern(word)


def _count(table: TableReader, line: int, column: str, cell: str) -> int | None:
    number = table.number(line, column, cell, whole=True)
    return None if number is None else int(number)


def _number_repeats(table: TableReader, trials: list[Trial], lines: Sequence[int]) -> None:
    """Number the rows that have no trial number, and refuse a trial that may be listed twice.

    A table may hold millions of rows, so this sorts arrays and compares neighbours.
    """
    pairs = np.fromiter((hash((t.arm, t.task)) for t in trials), np.int64, len(trials))
    numbers = np.fromiter((trial.trial for trial in trials), np.int64, len(trials))
    order = np.lexsort((numbers, pairs))
    is_same_pair = pairs[order][1:] == pairs[order][:-1]
    earlier = numbers[order][:-1]
    later = numbers[order][1:]
    may_be_equal = (later != _UNNUMBERED) & ((earlier == later) | (earlier == _UNNUMBERED))
    clashes = np.flatnonzero(is_same_pair & may_be_equal)
    if len(clashes):
        first, second = sorted(order[clashes[0] : clashes[0] + 2])
        row = trials[second]
        cause = f"arm '{row.arm}' on task '{row.task}' may repeat the trial on line {lines[first]}"
        fix = "Remove one row, or give each its own trial number."
        raise table.error(lines[second], cause, fix)
    number = 0
    for place in np.flatnonzero(numbers[order] == _UNNUMBERED).tolist():
        number = number + 1 if place and is_same_pair[place - 1] else 1
        trials[order[place]] = trials[order[place]]._replace(trial=number)
