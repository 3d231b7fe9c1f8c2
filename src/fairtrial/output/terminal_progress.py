"""Show progress as a live bar in a terminal, and as a line now and then anywhere else."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from rich import progress as live
from rich.console import Console, RenderableType
from rich.text import Text

from fairtrial.output.blocks import escape_controls
from fairtrial.output.format import duration
from fairtrial.output.progress import Progress
from fairtrial.output.terminal import open_console, print_prose

LINE_EVERY_SECONDS = 15
SLOW_JOB_SECONDS = 60
# The first steps include downloads, and say little about the rest.
STEPS_BEFORE_ESTIMATE = 3


class TerminalProgress(Progress):
    """Shows each stage's steps, the time left, and what any slow job is doing."""

    def __init__(self) -> None:
        self._console = open_console(sys.stderr)
        self._bar: _Bar | None = None
        self._stage_ended = threading.Event()
        # For each thread: when its job began, and its activities from the outermost in.
        self._jobs: dict[int, tuple[float, tuple[str, ...]]] = {}
        self.stage("", 0)

    def stage(self, title: str, total: int) -> None:
        self.close()
        self._title = title
        self._total = total
        self._steps = 0
        self._began = self._last_line_time = time.monotonic()
        self._stage_ended = threading.Event()
        if total and sys.stderr.isatty():
            self._bar = _Bar(title, self._console, self._slow_jobs)
            self._bar.add_task(self._time_left(), total=total)
            self._bar.start()
        elif total:
            self.note(f"{title}: 0/{total}")
            ended = self._stage_ended
            threading.Thread(target=self._note_slow_jobs, args=[ended], daemon=True).start()

    def step(self, status: str = "") -> None:
        self._steps += 1
        is_last = self._steps == self._total
        status = ", ".join(filter(None, [status, self._time_left()]))
        if self._bar:
            self._bar.update(self._bar.task_ids[0], advance=1, description=escape_controls(status))
        elif is_last or time.monotonic() - self._last_line_time > LINE_EVERY_SECONDS:
            self._last_line_time = time.monotonic()
            suffix = f" ({status})" if status else ""
            self.note(f"{self._title}: {self._steps}/{self._total}{suffix}")
        if is_last:
            self.close()

    def note(self, text: str) -> None:
        print_prose(self._console, text)

    @contextlib.contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        thread = threading.get_ident()
        began, outer = self._jobs.get(thread, (time.monotonic(), ()))
        self._jobs[thread] = (began, (*outer, activity))
        try:
            yield
        finally:
            if outer:
                self._jobs[thread] = (began, outer)
            else:
                del self._jobs[thread]

    def close(self) -> None:
        """Stop showing the current stage."""
        self._stage_ended.set()
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _time_left(self) -> str:
        if self._total <= max(self._steps, STEPS_BEFORE_ESTIMATE):
            return ""
        if self._steps < STEPS_BEFORE_ESTIMATE:
            return f"no estimate until {STEPS_BEFORE_ESTIMATE} are done"
        seconds_for_each = (time.monotonic() - self._began) / self._steps
        minutes = round(seconds_for_each * (self._total - self._steps) / 60)
        return f"about {minutes:,} min left" if minutes else ""

    def _slow_jobs(self) -> list[str]:
        lines = []
        for began, (job, *inner) in self._jobs.copy().values():
            seconds = time.monotonic() - began
            if seconds >= SLOW_JOB_SECONDS:
                now = f", and is {inner[-1]}" if inner else ""
                lines.append(f"  {job[:1].upper()}{job[1:]} has taken {duration(seconds)}{now}.")
        return lines

    def _note_slow_jobs(self, ended: threading.Event) -> None:
        while not ended.wait(SLOW_JOB_SECONDS):
            for line in self._slow_jobs():
                self.note(line)


class _Bar(live.Progress):
    """A bar with its status and other lines beneath it. Beside it, they would crowd it out."""

    def __init__(self, title: str, console: Console, lines: Callable[[], list[str]]) -> None:
        self._lines = lines
        super().__init__(
            live.TextColumn(title, markup=False),
            live.BarColumn(16),
            live.MofNCompleteColumn(),
            live.TimeElapsedColumn(),
            console=console,
            refresh_per_second=2,
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        for task in self.tasks:
            if task.description:
                yield Text(f"  {task.description}")
        for line in self._lines():
            yield Text(escape_controls(line), "dim")
