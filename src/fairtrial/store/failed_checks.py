"""Which tasks failed their latest `fairtrial check`.

This is kept outside the suite, since a task may fail on one machine and pass on another.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from fairtrial.files.json_access import get_dict, get_str, parse_json
from fairtrial.files.text import write_atomically
from fairtrial.records.task import Task


class FailedChecks:
    """A folder with a file for each such task, which holds its hash and the failed controls."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def record(self, task: Task, failed_controls: Sequence[str]) -> None:
        """Store the outcome of a task's check. One with no failed control clears the record."""
        path = self._path(task)
        if failed_controls:
            self.root.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps({"hash": task.hash, "controls": failed_controls}))
        else:
            path.unlink(missing_ok=True)

    def failed_controls(self, task: Task) -> list[str]:
        """Return the names of the controls that a task failed, unless it has changed since."""
        path = self._path(task)
        if not path.is_file():
            return []
        stored = get_dict(parse_json(path.read_bytes()))
        controls = stored.get("controls")
        if get_str(stored, "hash") != task.hash or not isinstance(controls, list):
            return []
        return list(map(str, controls))

    def _path(self, task: Task) -> Path:
        return self.root / f"{task.id}.json"
