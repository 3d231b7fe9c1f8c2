"""What both drivers do: read their plan, and write each result as a line of JSON.

This module stays loaded beside the project's, so its name is one that no project would choose.
"""

from __future__ import annotations

import json
import os
import random
import sys
from typing import Any, Sequence

SEED = 1
MAX_MESSAGE = 1500


def read_plan(paths_in_home: Sequence[str]) -> dict[str, Any]:
    """Read and remove the plan that the first argument names, and make some paths absolute."""
    with open(sys.argv[1], encoding="utf-8") as stream:
        plan: dict[str, Any] = json.load(stream)
    os.remove(sys.argv[1])
    home = os.path.realpath(os.environ["HOME"])
    for name in ("report", "workspace", *paths_in_home):
        plan[name] = plan[name] and os.path.join(home, plan[name])
    if plan["only"] is not None:
        random.seed(SEED)  # Every patch's targets get the same data.
    return plan


class EventWriter:
    """Writes the report that a plan names."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.pid = os.getpid()
        self.report = os.open(plan["report"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # Kept here because tests patch these.
        self.dumps, self.write, self.getpid = json.dumps, os.write, os.getpid

    def emit(self, **fields: Any) -> None:
        """Write one event to the report, unless this is a process that a test forked."""
        if self.getpid() == self.pid:
            self.write(self.report, (self.dumps(fields) + "\n").encode())

    def finish(self, code: int) -> None:
        """Leave at once: clean-up is wasted here, and a stray thread could hold the job."""
        for name in self.plan["packages"]:
            file = getattr(sys.modules.get(name), "__file__", None)
            if file and not os.path.realpath(file).startswith(self.plan["workspace"] + os.sep):
                self.emit(fault="%s was imported from %s" % (name, file))
        self.emit(exit=code)
        sys.stdout.flush()
        os._exit(code)
