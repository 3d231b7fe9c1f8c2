"""Small faults that can be planted in source code, such as `<` in place of `<=`."""

from collections.abc import Iterator
from typing import NamedTuple

from fairtrial.languages.registry import language_of_file
from fairtrial.languages.syntax import TreeSitterSyntax, source_of

_PAIRS = (
    ("==", "!="), ("===", "!=="), ("<", ">="), (">", "<="), ("is", "is not"), ("in", "not in"),
    ("and", "or"), ("&&", "||"), ("+", "-"), ("True", "False"), ("true", "false"),
)  # fmt: skip
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
# Elsewhere the same tokens mean other things, as in `for x in` or `List<T>`.
_OPERATIONS = ("binary_expression", "binary_operator", "boolean_operator", "comparison_operator")


class Mutation(NamedTuple):
    """One token of a file, and what to put in its place. `start` and `end` count bytes."""

    line: int
    start: int
    end: int
    old: str
    new: str

    def applied_to(self, source: bytes) -> bytes:
        """Return the file with the fault in it."""
        return source[: self.start] + self.new.encode() + source[self.end :]


def mutations(path: str, source: bytes) -> Iterator[Mutation]:
    """Yield the opposite of each comparison, logical operator, sum and truth value in a file.

    There are none in a file whose language has no grammar here, or that is not in UTF-8.
    """
    syntax = language_of_file(path).syntax
    text = source.decode(errors="replace")
    if not isinstance(syntax, TreeSitterSyntax) or text.encode() != source:
        return
    root = syntax.parse(path, text)
    not_code = set(syntax.find(path, root, f"{syntax.comments} {syntax.not_code}"))
    pending = [(root, "")]
    while pending:
        node, parent = pending.pop()
        is_truth_value = node.type in ("true", "false")
        if is_truth_value or (node.type in _OPPOSITES and parent in _OPERATIONS):
            if opposite := _OPPOSITES.get(old := source_of(node)):
                yield Mutation(
                    node.start_point.row + 1, node.start_byte, node.end_byte, old, opposite
                )
        elif node not in not_code:
            pending += [(child, node.type) for child in reversed(node.children)]
