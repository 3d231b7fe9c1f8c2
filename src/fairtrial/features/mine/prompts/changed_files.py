"""A file as a change found it and left it."""

import difflib
from collections.abc import Callable
from functools import cached_property

from fairtrial.files.trees import Tree, read_text
from fairtrial.languages.registry import language_of_file

MAX_FILE_LENGTH = 500_000


class ChangedFile:
    """A file's text before and after a change, and what its language reads in both.

    `part` picks what counts of a file that holds both code and tests.
    """

    def __init__(
        self, path: str, base: Tree, reference: Tree, part: Callable[[str], str] = str
    ) -> None:
        language = language_of_file(path)
        self.path = path
        self.syntax = language.syntax
        self.is_code = path.endswith(tuple(language.extensions))
        self.old = part(read_text(base, path))[:MAX_FILE_LENGTH]
        self.new = part(read_text(reference, path))[:MAX_FILE_LENGTH]
        self.old_definitions = self.syntax.definitions(path, self.old)
        self.new_definitions = self.syntax.definitions(path, self.new)
        self.old_strings = self.syntax.strings(path, self.old)
        self.new_strings = self.syntax.strings(path, self.new)
        self.added_strings = set(self.new_strings) - set(self.old_strings)

    @cached_property
    def added_code(self) -> str:
        """The added lines without comments, in which a name is only mentioned."""
        old = self.syntax.without_comments(self.path, self.old)
        new = self.syntax.without_comments(self.path, self.new)
        return added_lines(old, new)


def added_lines(old: str, new: str) -> str:
    """Return the lines that a diff of two texts shows as added."""
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
    hunks = list(diff)[2:]  # The first two lines name the files.
    return "\n".join(line.removeprefix("+") for line in hunks if line.startswith("+"))
