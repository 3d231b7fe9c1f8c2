"""Split Rust source code into tokens, so that no string or comment is taken for code."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<space>[\s\ufeff]+ | //(?!!)[^\r\n]* | \A\#!/[^\r\n]*)
    | (?P<block_comment>/\*)
    | //![^\r\n]*
    | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
    | [bc]?"(?:[^"\\]|\\.)*"
    | b?'(?:[^'\\]|\\.[^'\n]*)'
    | '?(?:r\#)?\w+
    | ::
    | .""",
    re.S | re.X,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_OPENERS = ("(", "[", "{")
_CLOSERS = (")", "]", "}")


@dataclass
class Token:
    """A word, literal or sign. For a pair of brackets, `text` is the opening one.

    Of comments, only a module's own documentation (`//!`) is a token, since nothing may precede it.
    """

    text: str
    start: int
    end: int
    inner: list["Token"] = field(default_factory=list)


def tokenize(text: str) -> list[Token]:
    """Return the outermost tokens of a text. Brackets that are never closed reach to its end."""
    root = Token("", 0, len(text))
    open_groups = [root]
    position = 0
    while match := _TOKEN.match(text, position):
        start, position = match.span()
        if match["block_comment"]:
            position = _end_of_comment(text, start)
            if text.startswith("/*!", start):
                open_groups[-1].inner.append(Token(text[start:position], start, position))
        elif match[0] in _OPENERS:
            group = Token(match[0], start, len(text))
            open_groups[-1].inner.append(group)
            open_groups.append(group)
        elif match[0] in _CLOSERS and len(open_groups) > 1:
            open_groups.pop().end = position
        elif not match["space"]:
            open_groups[-1].inner.append(Token(match[0], start, position))
    return root.inner


def _end_of_comment(text: str, start: int) -> int:
    """Return where a block comment ends. It may hold others."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(text)


def flatten(tokens: Iterable[Token]) -> Iterator[str]:
    """Yield the text of every token, with those inside brackets and the closing brackets."""
    pending: list[Token | str] = list(reversed(list(tokens)))
    while pending:
        token = pending.pop()
        if isinstance(token, str):
            yield token
            continue
        yield token.text
        if token.text in _OPENERS:
            pending.append(_CLOSERS[_OPENERS.index(token.text)])
            pending += reversed(token.inner)


def split_at_commas(tokens: Iterable[Token]) -> list[list[Token]]:
    """Return the parts of a list such as `a, b(c, d),`."""
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == ",":
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]
