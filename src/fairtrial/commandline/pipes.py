"""Let a command finish, with its own exit code, when the reader of its output has gone."""

import io
import sys
from typing import Any, TextIO


class _PipeWriter(io.FileIO):
    """A file descriptor that discards what is written once its reader has gone."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except (BrokenPipeError, ConnectionResetError):
            return len(data)


def ignore_closed_pipes() -> None:
    """Replace the standard output and error with streams that a closed pipe cannot break.

    Catching the error would be too late: it has ended the command by then, and both typer and rich
    turn it into the exit code 1, which means a finding.
    """
    if sys.stdout is sys.__stdout__ and sys.stdout:
        sys.stdout = _reopen(sys.stdout)
    if sys.stderr is sys.__stderr__ and sys.stderr:
        sys.stderr = _reopen(sys.stderr)


def _reopen(stream: TextIO) -> TextIO:
    if stream.isatty():
        return stream
    buffer = io.BufferedWriter(_PipeWriter(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
