"""Tests that lie inside source files, so that one file can hold both a fix and its hidden tests."""

from typing import Protocol

from fairtrial.files.trees import PLAIN, File


class InlineTests(Protocol):
    """Tells the tests in one language's source files from the rest. No text raises an error."""

    def code(self, text: str) -> str:
        """Return a file's text without its tests."""

    def tests(self, text: str) -> str:
        """Return a file's tests and their helpers. The text is empty if it has none."""

    def with_tests_of(self, text: str, donor: str, *, to_run: bool) -> str:
        """Return a file's text, with the tests of another version of it in place of its own.

        With `to_run`, the tests may be adjusted or left out so that the result compiles.
        """


def exact_text(file: File | None) -> str:
    """Return a file's text in a form that `with_text` turns back into the same bytes."""
    return file.data.decode(errors="surrogateescape") if file else ""


def with_text(file: File | None, text: str) -> File:
    """Return a file of the same mode with another text."""
    return File(text.encode(errors="surrogateescape"), file.mode if file else PLAIN)
