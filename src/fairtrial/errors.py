"""The errors that fairtrial raises. An agent's failure is a result, and is never raised."""

import difflib
from collections.abc import Iterable
from os import PathLike

_MIN_SIMILARITY = 0.55
_MAX_CHOICES_LISTED = 30


class FairtrialError(Exception):
    """A problem that the user can act on: where it is, what is wrong, and how to fix it."""

    def __init__(
        self,
        cause: str,
        fix: str | None = None,
        file: str | PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(cause, fix, file, line)
        self.cause = cause
        self.fix = fix
        self.file = file
        self.line = line

    @property
    def located_cause(self) -> str:
        """The cause, after its file and line when those are known."""
        place = f"{self.file}, line {self.line}" if self.line else self.file
        return f"{place}: {self.cause}" if self.file else self.cause

    def __str__(self) -> str:
        return f"{self.located_cause}\nFix: {self.fix}" if self.fix else self.located_cause


class InvalidValue(ValueError):
    """A value that a parser or validator refuses. The caller adds where the value came from."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}"


class SandboxError(FairtrialError):
    """The sandbox itself failed, so nothing is known about the command in it."""


class DiskFull(FairtrialError):
    """This machine is out of space, so no result from it can be believed."""


class BuildError(FairtrialError):
    """An environment or a harness could not be installed."""


class Cancelled(BaseException):
    """The user interrupted. Like KeyboardInterrupt, it passes through `except Exception`."""


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that the word is most likely a misspelling of, if any is close."""
    matches = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=_MIN_SIMILARITY)
    return matches[0] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest choice, or lists them when none is close."""
    names = list(choices)
    if match := closest_match(word, names):
        return f"Did you mean '{match}'?"
    ellipsis = ", …" if len(names) > _MAX_CHOICES_LISTED else ""
    return f"Use one of: {', '.join(names[:_MAX_CHOICES_LISTED])}{ellipsis}."
