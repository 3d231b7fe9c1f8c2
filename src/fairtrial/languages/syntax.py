"""Reading source code."""

from typing import Protocol


class Syntax(Protocol):
    """Reads a language's source code."""
