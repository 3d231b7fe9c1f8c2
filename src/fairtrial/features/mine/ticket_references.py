"""Find the issues that the author of a pull request or a commit says it closes.

The issue becomes the task's prompt, so a wrong one is far worse than a missed one.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fairtrial.files.trees import Tree, read_text
from fairtrial.git import Commit

_MAX_TEXT_LENGTH = 200_000
_TEMPLATE_PATH = re.compile(
    r"(\.github/|docs/)?pull_request_template(\.\w+|/.+)?|\.gitlab/merge_request_templates/.+", re.I
)
# Stands for what is left out, so that the words on its two sides do not become neighbours.
_GAP = "…"
# HTML's kind, and the unused link definition that serves as one in Markdown.
_COMMENT = re.compile(r"(?<!`)<!--.*?(?:-->|\Z)|^\[[^\]\n]*\]: *(?:#|<>) [^\n]*", re.S | re.M)
_QUOTING_TAG = re.compile(r"(?<!`)<(blockquote|code|del|pre|q|s)>.*?(?:</\1>|\Z)", re.S | re.I)
_LINKED_NUMBER = re.compile(r"\[[\w./-]{0,200}#\d+\]\((http[^\s)]{1,500})\)")
_SPHINX_ROLE = re.compile(r"[:{]issue[:}]`(\d+)`")
_QUOTED = re.compile(r"\"[^\"\n]*\"|“[^“”\n]*”|(?<!\w)['‘][^'‘’\n]*['’](?!\w)|~~[^~\n]*~~")
_EXAMPLE = re.compile(
    r"\b(?:e\.g\b|eg[.:,]|ex[.:]|examples?:\s*|for (?:example|instance)|such as|something like).*",
    re.I,
)
# GitHub's keywords, and those that GitLab adds.
_KEYWORD = (
    r"(?:fix(?:e[sd]|ing)?|clos(?:e[sd]?|ing)|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?)"
    r"(?: issue)?(?:: *| +)"
)
_DENIED = re.compile(
    rf"(?:\bnot|n['’]t|\bnever|\bpart(?:ial)?ly) (?:\w+ly |yet )?{_KEYWORD}\S+", re.I
)
_NAME = r"\.?\w[\w.-]*"
_PROJECT = rf"{_NAME}(?:/{_NAME})+"
_CLOSING = re.compile(
    rf"\b{_KEYWORD}(?:GH-|(?P<project>{_PROJECT})?#"
    rf"|https?://(?:www\.)?(?P<server>[\w.-]+)(?::\d+)?/(?P<path>{_PROJECT})(?:/-)?/issues/)"
    r"(?P<number>[1-9]\d{0,9})\b",
    re.I | re.A,
)

_TICKET = r"[A-Z][A-Z\d]+-\d+\b(?!\.\d)"
# In the middle of a sentence, what looks like a ticket's key is often the name of a standard.
_MENTION = re.compile(
    rf"(?i:\b(?:{_KEYWORD}|(?:refs?|issue|ticket|jira|part of|towards?):? +))"
    rf"(?:#(\d+)\b|({_TICKET}))"
    rf"|(?:^|[\[(/]|^[\w()]+: )({_TICKET})",
    re.M,
)
# These are written like a ticket's key, and name a standard or an algorithm.
_NOT_A_TICKET = re.compile(
    r"(UTF|UCS|SHA|MD|AES|RSA|ISO|RFC|PEP|CVE|CWE|GHSA|BSD|GPL|ES|IEEE|HTTP|TLS|PSR|CP|X\d*)-"
)


class IssueReference(NamedTuple):
    """An issue's number, with its project and server where the text names them."""

    number: str
    project: str = ""
    server: str = ""


def templates_in(tree: Tree) -> str:
    """Return the text of all of a project's templates for pull requests."""
    paths = filter(_TEMPLATE_PATH.fullmatch, tree.paths)
    return "\n".join(read_text(tree, path) for path in paths)


def own_words(markdown: str, template: str = "") -> str:
    """Return what an author states: no comment, code, quotation, example or line of a template."""
    from markdown_it import MarkdownIt

    text = _COMMENT.sub("", markdown[:_MAX_TEXT_LENGTH])
    text = _QUOTING_TAG.sub(_GAP, text)
    # A changelog names its entry's issue with this role, and no keyword.
    text = _SPHINX_ROLE.sub(r"closes #\1", text)
    text = _LINKED_NUMBER.sub(r"\1", text)
    unfilled = set(map(_comparable, _COMMENT.sub("", template).splitlines()))
    lines = []
    for line in text.splitlines():
        is_unfilled = _comparable(line) in unfilled
        lines.append(re.sub(r"\d+", _GAP, line) if is_unfilled else line)

    parts = []
    quotation_depth = 0
    # With that rule on, a subject such as "[CALC-7]: typo" would define a link.
    for block in MarkdownIt().disable("reference").parse("\n".join(lines)):
        if block.tag == "blockquote":
            quotation_depth += block.nesting
        if block.children and not quotation_depth:
            for token in block.children:
                if token.type == "text":
                    parts.append(token.content)
                elif token.type in ("softbreak", "hardbreak"):
                    parts.append("\n")
                elif token.type in ("code_inline", "image"):
                    parts.append(_GAP)
            parts.append("\n")
    text = "".join(parts)
    for pattern in (_QUOTED, _EXAMPLE, _DENIED):
        text = pattern.sub(_GAP, text)
    return text


def _comparable(line: str) -> str:
    """Return a line without its spaces, and without the tick in its check box."""
    return "".join(line.lower().replace("[x]", "[]").split())


def closed_issues(words: str) -> list[IssueReference]:
    """Return the issues that follow a closing keyword, in the result of `own_words`."""
    references = [
        IssueReference(
            match["number"], match["project"] or match["path"] or "", match["server"] or ""
        )
        for match in _CLOSING.finditer(words)
    ]
    return list(dict.fromkeys(references))


def ticket_keys(commits: Iterable[Commit]) -> list[str]:
    """Return the tickets that some commits say they work on, such as `#7` or `SHOP-12`."""
    messages = [commit.message for commit in commits if _MENTION.search(commit.message)]
    found = [match for message in messages for match in _MENTION.findall(own_words(message))]
    keys = [ticket_key(name) for name in map("".join, found) if not _NOT_A_TICKET.match(name)]
    return list(dict.fromkeys(keys))


def ticket_key(name: str) -> str:
    """Return the one spelling of a ticket's name: `7`, `GH-7` and `#7` are all `#7`."""
    number = re.fullmatch(r"(?:#|GH-)?(\d+)", name)
    return f"#{number[1]}" if number else name.upper()
