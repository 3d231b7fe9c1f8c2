"""Reading source code: the `Syntax` protocol, and a base class that builds it on tree-sitter."""

import functools
import importlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tree_sitter import Language, Node, Parser, Query, QueryCursor, Tree

# The shape of the syntax tree already says all that these do.
_PUNCTUATION = {"(", ")", ",", ";", '"', "'"}
_NOT_IN_SIGNATURES = ("comment", "decorator")
_COMMENT_MARKS = re.compile(r"(?m)\s*\*/\Z|^[ \t]*(/\*+|//[/!]?|\*) ?")


@dataclass(frozen=True)
class Definition:
    """A name that a file defines.

    `signature` has no body or value, and is empty for a name that is only re-exported.
    `keywords` holds the names by which arguments can be passed; it is None in a language that
    passes them by position only. A member is reached through its owner, as in `owner.name`.
    Rust also gives a member's `owner`, and the `types` that code which uses a name must agree with.
    A field of a record, such as a dataclass, names the class that is called with it in `field_of`.
    Where there are `keywords`, `positions` holds the parameters that can be passed in order.
    """

    name: str
    signature: str
    is_member: bool = False
    is_class: bool = False
    keywords: frozenset[str] | None = None
    owner: str = ""
    types: str = ""
    field_of: str = ""
    positions: tuple[str, ...] = ()

    @property
    def is_callable(self) -> bool:
        """Whether the signature has a list of parameters or of base classes."""
        return "(" in self.signature

    @property
    def takes_arguments(self) -> bool:
        """Whether this is a function that needs more than its name to be called."""
        parameters = re.search(rf"{re.escape(self.name)} ?\((?!\)|self\))", self.signature)
        return parameters is not None and not self.is_class


class Syntax(Protocol):
    """Reads one language's files. Text that does not parse gives what can be read, not an error."""

    def definitions(self, path: str, text: str) -> Mapping[str, Definition]:
        """Return what other files can use, by qualified name such as `Money.add`."""

    def tests(self, path: str, text: str) -> Mapping[str, str]:
        """Return the text of each test by its name or title. Helpers may be among them."""

    def shared_code(self, path: str, text: str) -> Collection[str]:
        """Return the pieces of a test file that several tests may use, such as helpers and data.

        Imports are left out. Where tests cannot be told from the rest, the one piece is the file.
        """

    def strings(self, path: str, text: str) -> Sequence[str]:
        """Return the contents of the string literals, leaving out documentation."""

    def without_comments(self, path: str, text: str) -> str:
        """Return the text with its comments and documentation removed."""

    def code(self, path: str, text: str) -> str:
        """Return what is left without comments, documentation, imports and type annotations.

        The result is only for comparing: it is equal for two texts that differ in nothing else.
        """

    def dependencies(self, path: str, text: str) -> Collection[str]:
        """Return the packages that a manifest needs, beyond those in `Environment.packages`."""


class TreeSitterSyntax:
    """The parts of `Syntax` that a grammar and a few tree-sitter queries settle.

    A subclass sets the attributes below, and adds `definitions`, `tests` and `strings`.
    """

    grammar: str
    """The function that returns the grammar, as `module:function`. It is imported on first use."""
    comments = "(comment) @comment"
    """A query for comments and documentation."""
    not_code = ""
    """A query for what else `code` leaves out: imports and type annotations."""
    declaration_files: tuple[str, ...] = ()
    """The endings of files that hold only types."""
    wrappers: tuple[str, ...] = ("parenthesized_expression",)
    """Types of node that add nothing to the meaning of their children."""
    tokens: tuple[str, ...] = ()
    """Types of node whose children do not cover all of their text."""

    def grammar_for(self, path: str) -> str:
        """Return a file's grammar. A language with dialects overrides this."""
        return self.grammar

    def parse(self, path: str, text: str) -> Node:
        """Return the root of a file's syntax tree."""
        return _parse(self.grammar_for(path), text).root_node

    def find(self, path: str, node: Node, query: str) -> list[Node]:
        """Return the nodes that a query captures at or under `node`, in the order of the file."""
        captures = QueryCursor(_compile(self.grammar_for(path), query)).captures(node)
        nodes = [captured for group in captures.values() for captured in group]
        return sorted(nodes, key=lambda captured: captured.start_byte)

    def without_comments(self, path: str, text: str) -> str:
        source = bytearray(text.encode(errors="replace"))
        for comment in reversed(self.find(path, self.parse(path, text), self.comments)):
            del source[comment.start_byte : comment.end_byte]
        return source.decode(errors="replace")

    def code(self, path: str, text: str) -> str:
        if path.endswith(self.declaration_files):
            return ""
        root = self.parse(path, text)
        left_out = set(self.find(path, root, f"{self.comments} {self.not_code}"))
        parts = []
        pending = [(root, 0)]
        while pending:
            node, depth = pending.pop()
            if node in left_out or node.type in _PUNCTUATION:
                continue
            if node.type not in self.wrappers:
                is_token = node != root and (not node.children or node.type in self.tokens)
                parts.append(f"{depth} {source_of(node) if is_token else node.type}")
                depth += 1
            pending += [(child, depth) for child in reversed(node.children)]
        return "\n".join(parts)

    def documentation(self, path: str, text: str) -> dict[str, str]:
        """Return the comment above each definition outside functions, by the definition's name."""
        comments: dict[str, list[str]] = {}
        for comment in self.find(path, self.parse(path, text), self.comments):
            if name := _documented_name(comment):
                lines = _COMMENT_MARKS.sub("", source_of(comment)).strip("\n")
                comments.setdefault(name, []).append(lines)
        return {name: "\n".join(lines).strip() for name, lines in comments.items()}

    def shared_code(self, path: str, text: str) -> Collection[str]:
        return [text]

    def dependencies(self, path: str, text: str) -> Collection[str]:
        return ()


def _documented_name(comment: Node) -> str:
    """Return the name of what is defined directly below a comment, unless in a function."""
    outer = comment.parent
    while outer:
        if re.search("function|method|constructor|lambda", outer.type):
            return ""
        outer = outer.parent
    node = comment
    while re.search("comment|attribute|decorator", node.type):
        below = node.next_named_sibling
        if below is None or below.start_point.row > node.end_point.row + 1:
            return ""
        node = below
    # The name may be a level or two further in, as in `export const name` or `type name struct`.
    inner = [each for child in node.named_children for each in (child, *child.named_children[:1])]
    return next(filter(None, (source_of(each, "name") for each in (node, *inner))), "")


def source_of(node: Node | None, field: str = "") -> str:
    """Return the text of a node, or of one of its fields. It is empty if there is no such node."""
    if node and field:
        node = node.child_by_field_name(field)
    return node.text.decode(errors="replace") if node and node.text else ""


def signature_of(node: Node, body: Node | None) -> str:
    """Return a node's text up to its body or value, on one line, with no comments or decorators."""
    header = header_of(node, body, lambda part: "" if part.type in _NOT_IN_SIGNATURES else None)
    return header.removesuffix("=>").rstrip(" =;")


def header_of(node: Node, body: Node | None, replace: Callable[[Node], str | None]) -> str:
    """Return a node's text up to its body, on one line.

    `replace` returns the new text for a node inside it, or None to keep that node.
    """
    end = body.start_byte if body else node.end_byte
    source = bytearray((node.text or b"")[: end - node.start_byte])
    pending = [node]
    while pending:  # From the end backwards, so that an edit moves nothing still to come.
        part = pending.pop()
        replacement = replace(part)
        if replacement is None:
            pending += [child for child in part.children if child.start_byte < end]
        else:
            span = slice(part.start_byte - node.start_byte, part.end_byte - node.start_byte)
            source[span] = replacement.encode()
    return on_one_line(source.decode(errors="replace"))


def on_one_line(signature: str) -> str:
    """Join the lines of a signature that has one parameter on each."""
    return " ".join(signature.split()).replace("( ", "(").replace(", )", ")").replace(" )", ")")


@functools.cache
def _load(grammar: str) -> Language:
    module, function = grammar.split(":")
    return Language(getattr(importlib.import_module(module), function)())


@functools.cache
def _compile(grammar: str, query: str) -> Query:
    return Query(_load(grammar), query)


@functools.lru_cache(maxsize=16)
def _parse(grammar: str, text: str) -> Tree:
    return Parser(_load(grammar)).parse(text.encode(errors="replace"))
