"""Progress on stderr: a live bar in a terminal, and a line now and then anywhere else."""

import sys
import time

from rich import progress as live

from fairtrial.output.blocks import without_control_characters
from fairtrial.output.progress import Progress
from fairtrial.output.terminal import open_console

LINE_EVERY_SECONDS = 15


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._console = open_console(sys.stderr)
        self._bar: live.Progress | None = None
        self._title, self._total, self._done, self._said = "", 0, 0, 0.0

    def stage(self, title: str, total: int) -> None:
        self.close()
        self._title, self._total, self._done, self._said = title, total, 0, time.monotonic()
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
        self._done += 1
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], advance=1, description=without_control_characters(status)
            )
            if self._done == self._total:
                self.close()
        elif self._done == self._total or time.monotonic() - self._said > LINE_EVERY_SECONDS:
            self._said = time.monotonic()
            self.note(
                f"{self._title}: {self._done}/{self._total}" + (f" ({status})" if status else "")
            )

    def note(self, text: str) -> None:
        self._console.print(without_control_characters(text), soft_wrap=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
