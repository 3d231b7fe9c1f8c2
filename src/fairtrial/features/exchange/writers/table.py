"""Write a row for each trial, in the columns that we read."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.writers.runs import cost_warnings, flag_warnings
from fairtrial.features.results.readers.base import InputFile
from fairtrial.features.results.readers.table import COLUMNS, read_table
from fairtrial.features.results.source import Source
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")


def write_csv(source: Source, path: Path) -> None:
    """Write a source's trials as CSV."""
    with open(path, "x", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(_columns(source))
        writer.writerows(map(_cell, row.values()) for row in _rows(source))


def write_jsonl(source: Source, path: Path) -> None:
    """Write a source's trials as JSON Lines."""
    with open(path, "x") as stream:
        stream.writelines(json.dumps(row) + "\n" for row in _rows(source))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    # An apostrophe makes a spreadsheet take the cell as text, and our reader drops it.
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _columns(source: Source) -> list[str]:
    is_needed = {
        "task_family": any(task.family for task in source.tasks.values()),
        "partial_check": any(trial.is_partly_checked for trial in source.trials),
    }
    return [column for column in COLUMNS if is_needed.get(column, True)]


def _rows(source: Source) -> Iterator[dict[str, object]]:
    columns = _columns(source)
    for trial in source.trials:
        values = trial._asdict() | {
            "model": source.arms[trial.arm].model,
            "harness": source.arms[trial.arm].harness,
            "category": source.tasks[trial.task].category,
            "cluster": source.tasks[trial.task].cluster,
            "task_family": source.tasks[trial.task].family,
            "partial_check": trial.regression_check_reason if trial.is_partly_checked else None,
            "cost_usd": trial.whole_cost,  # A part of a cost would be read as the whole.
        }
        yield {column: values[column] for column in columns}


def table_warnings(source: Source, path: Path) -> Iterator[CodedWarning]:
    """Yield the warnings for a source that has been written to `path` as a table."""
    yield from cost_warnings(source)
    if source.weights:
        weights = ", ".join(f"{name}: {weight:g}" for name, weight in source.weights.items())
        text = "A table holds no weights. It gives the same rates only where fairtrial.yaml has"
        yield CodedWarning(WarningCode.NOT_EXPORTED, f"{text} `weights: {{{weights}}}`.")
    if source.early_stop:
        text = "A table cannot say that its run stopped early, so its intervals will be too narrow."
        yield CodedWarning(WarningCode.STOPPED_EARLY, f"{text} A bundle can.")
    yield from flag_warnings(source)
    # Our reader refuses or changes what spreadsheets leave, such as an arm called Total.
    try:
        reread = read_table(InputFile(path).text, path)
    except FairtrialError as error:
        text = f"`fairtrial report` will refuse this table: {error.cause}."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)
        return
    names = {name for trial in source.trials for name in (trial.arm, trial.task)}
    if changed := sorted(names - reread.arms.keys() - reread.tasks.keys()):
        text = f"These names will read back changed: {format_list(map(repr, changed))}."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)
