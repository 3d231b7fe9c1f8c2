"""How long work on a job's files may go on after the user has interrupted."""

import threading
import time

from fairtrial.errors import Cancelled

# Enough for an ordinary workspace, so that work which was paid for is kept.
GRACE_SECONDS = 2.0


class Grace:
    """The time left to one piece of work. It runs from when that first sees `cancelled` set."""

    def __init__(self, cancelled: threading.Event) -> None:
        self._cancelled = cancelled
        self._ends_at: float | None = None

    def is_over(self) -> bool:
        """Say whether the work should be given up."""
        if self._ends_at is None and self._cancelled.is_set():
            self._ends_at = time.monotonic() + GRACE_SECONDS
        return self._ends_at is not None and time.monotonic() >= self._ends_at

    def check(self) -> None:
        """Raise Cancelled if the work should be given up."""
        if self.is_over():
            raise Cancelled
