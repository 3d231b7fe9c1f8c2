"""The size of a task: how many lines of code its reference fix adds and removes."""

from collections.abc import Sequence

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.files.diffs import changed_lines
from fairtrial.grading.core.ignored_work import is_source
from fairtrial.records.task import Task

# Each size, with the most lines that it can have.
SIZES = {"small": 15, "medium": 60, "large": None}


def lines_of(task: Task) -> int | None:
    """Return the lines of code in a task's reference fix, or None if it has none."""
    if task.fix is None:
        return None
    return sum(count for path, count in changed_lines(task.fix).items() if is_source(path))


def size_name(lines: int | None) -> str | None:
    """Return `small`, `medium` or `large` for a number of lines."""
    if lines is None:
        return None
    return next(name for name, most in SIZES.items() if most is None or lines <= most)


def parse_sizes(arguments: Sequence[str]) -> tuple[str, ...]:
    """Return the sizes that `--size` names, of which each argument may hold several."""
    names = [part.strip().lower() for argument in arguments for part in argument.split(",")]
    for name in names:
        if name not in SIZES:
            raise FairtrialError(f"--size: '{name}' is not a size", did_you_mean(name, SIZES))
    return tuple(name for name in SIZES if name in names)
