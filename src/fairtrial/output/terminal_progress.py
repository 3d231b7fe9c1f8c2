"""Progress on stderr."""

import sys
import time

from rich import progress as live

from fairtrial.output.blocks import escape_controls
from fairtrial.output.progress import Progress
from fairtrial.output.terminal import open_console

LINE_EVERY_SECONDS = 15


class TerminalProgress(Progress):
    """Shows a live bar in a terminal, and a line now and then anywhere else."""

    def __init__(self) -> None:
        self._console = open_console(sys.stderr)
        self._bar: live.Progress | None = None
        self.stage("", 0)

    def stage(self, title: str, total: int) -> None:
        self.close()
        self._title = title
        self._total = total
        self._steps = 0
        self._last_line_time = time.monotonic()
        if total and sys.stderr.isatty():
            self._bar = live.Progress(
                live.TextColumn(title, markup=False),
                live.BarColumn(16),
                live.MofNCompleteColumn(),
                live.TimeElapsedColumn(),
                live.TextColumn("{task.description}", markup=False),
                console=self._console,
                refresh_per_second=2,
            )
            self._bar.add_task("", total=total)
            self._bar.start()
        elif total:
            self.note(f"{title}: 0/{total}")

    def step(self, status: str = "") -> None:
        self._steps += 1
        is_last = self._steps == self._total
        if self._bar:
            self._bar.update(self._bar.task_ids[0], advance=1, description=escape_controls(status))
            if is_last:
                self.close()
        elif is_last or time.monotonic() - self._last_line_time > LINE_EVERY_SECONDS:
            self._last_line_time = time.monotonic()
            suffix = f" ({status})" if status else ""
            self.note(f"{self._title}: {self._steps}/{self._total}{suffix}")

    def note(self, text: str) -> None:
        self._console.print(escape_controls(text), soft_wrap=True)

    def close(self) -> None:
        """Stop the live bar, if there is one."""
        if self._bar:
            self._bar.stop()
            self._bar = None
