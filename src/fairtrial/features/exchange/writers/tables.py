"""Any source as a table with a row for each trial, in the columns that we read."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

from fairtrial.features.results.readers.table import COLUMNS
from fairtrial.features.results.source import Source

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")


def write_csv(source: Source, path: Path) -> None:
    with open(path, "x", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(COLUMNS)
        writer.writerows(map(_cell, row.values()) for row in _rows(source))


def write_jsonl(source: Source, path: Path) -> None:
    with open(path, "x") as stream:
        stream.writelines(json.dumps(row) + "\n" for row in _rows(source))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    # An apostrophe makes a spreadsheet take the cell as text, and our reader drops it.
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _rows(source: Source) -> Iterator[dict[str, object]]:
    for trial in source.trials:
        arm, task = source.arms[trial.arm], source.tasks[trial.task]
        known = trial._asdict() | {
            "model": arm.model,
            "harness": arm.harness,
            "category": task.category,
            "cluster": task.cluster,
            # A part of a cost would be read as the whole.
            "cost_usd": trial.whole_cost,
        }
        yield {column: known.get(column) for column in COLUMNS}
