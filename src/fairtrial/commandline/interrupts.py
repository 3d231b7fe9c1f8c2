"""Turn Ctrl-C and the signals that ask a program to end into `Cancelled`."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from types import FrameType

from fairtrial.errors import Cancelled

_RETRY_SECONDS = 0.02


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Raise Cancelled in the block at a signal. typer would hide a KeyboardInterrupt."""
    was_interrupted = False

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal was_interrupted
        is_repeated = was_interrupted and number != signal.SIGALRM
        was_interrupted = True
        if is_repeated or not _is_importing(frame):
            raise Cancelled
        # A module may swallow an exception, or be left half made for the code that cleans up.
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)

    def on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is Cancelled:  # It was raised in a finalizer, which cannot fail.
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
        else:
            sys.__unraisablehook__(unraisable)

    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGALRM]  # The alarm is our own retry.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it.
        numbers.append(signal.SIGHUP)
    sys.unraisablehook = on_unraisable
    previous = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in previous.items():
            signal.signal(number, handler)
        if was_interrupted:  # A library may have replaced our exception with one of its own.
            raise Cancelled


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
