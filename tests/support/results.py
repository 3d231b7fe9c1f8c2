"""Results written by hand, for the commands that read any source."""

from pathlib import Path

from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.table import ResultsTable


def csv_of(arms, trials=5, **columns):
    """`arms` gives each task's passes. A further column is a function of arm, task and pass."""
    lines = [",".join(["arm", "task", "trial", "resolved", *columns])]
    for arm, passes in arms.items():
        for task, count in enumerate(passes):
            for trial in range(trials):
                more = [str(value(arm, task, trial < count)) for value in columns.values()]
                lines.append(",".join([arm, f"t{task}", str(trial + 1), str(trial < count), *more]))
    return "\n".join(lines) + "\n"


def table_of(arms, trials=5, **columns):
    return ResultsTable(read_table(csv_of(arms, trials, **columns), Path("results.csv")))
