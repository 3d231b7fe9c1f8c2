"""Our failures. An agent's failure is a result, and is never raised."""

import difflib
from collections.abc import Iterable
from os import PathLike


class FairtrialError(Exception):
    """Something the user can act on: where it is, what is wrong, and how to fix it."""

    def __init__(
        self,
        cause: str,
        fix: str | None = None,
        file: str | PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(cause, fix, file, line)
        self.cause, self.fix, self.file, self.line = cause, fix, file, line

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        text = f"{place}: {self.cause}" if self.file else self.cause
        return f"{text}\nFix: {self.fix}" if self.fix else text


class SandboxError(FairtrialError):
    """The sandbox itself failed, so nothing is known about the command in it."""


class DiskFull(FairtrialError):
    """This machine is out of space, so no result from it can be believed."""


class BuildError(FairtrialError):
    """An environment or a harness could not be installed."""


class Cancelled(BaseException):
    """The user interrupted. Like KeyboardInterrupt, it passes through `except Exception`."""


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.55)
    return close[0] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or all of them when none is close."""
    names = list(choices)
    if close := closest_match(word, names):
        return f"Did you mean '{close}'?"
    return f"Use one of: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."
