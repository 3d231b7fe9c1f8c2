"""Write a row for each trial: as a table in the columns that we read, or as predictions."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

from fairtrial.features.exchange.writers.runs import ExportedRun, file_names
from fairtrial.features.results.readers.table import COLUMNS
from fairtrial.features.results.source import Source

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")


def write_csv(source: Source, path: Path) -> None:
    """Write a source's trials as CSV."""
    with open(path, "x", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(COLUMNS)
        writer.writerows(map(_cell, row.values()) for row in _rows(source))


def write_jsonl(source: Source, path: Path) -> None:
    """Write a source's trials as JSON Lines."""
    with open(path, "x") as stream:
        stream.writelines(json.dumps(row) + "\n" for row in _rows(source))


def write_predictions(run: ExportedRun, folder: Path) -> None:
    """Write a file for each arm and repeat, since SWE-bench keeps only an instance's last row."""
    for arm, name in file_names(run.arms).items():
        for trial in run.arms[arm]:
            row = {
                "instance_id": trial.attempt.task,
                "model_name_or_path": name,  # It becomes the name of a folder and of a container.
                "model_patch": trial.patch_text,
            }
            with open(folder / f"{name}.{trial.attempt.trial}.jsonl", "a") as stream:
                print(json.dumps(row), file=stream)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    # An apostrophe makes a spreadsheet take the cell as text, and our reader drops it.
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _rows(source: Source) -> Iterator[dict[str, object]]:
    for trial in source.trials:
        values = trial._asdict() | {
            "model": source.arms[trial.arm].model,
            "harness": source.arms[trial.arm].harness,
            "category": source.tasks[trial.task].category,
            "cluster": source.tasks[trial.task].cluster,
            "cost_usd": trial.whole_cost,  # A part of a cost would be read as the whole.
        }
        yield {column: values[column] for column in COLUMNS}
