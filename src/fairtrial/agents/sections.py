"""The sections of a Markdown file, and the file without one of them."""

import re
from typing import NamedTuple

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.S)
_LONGEST_NAME = 40


class Section(NamedTuple):
    """A heading with all that is beneath it: the lines from `start` up to `end`."""

    name: str
    start: int
    end: int


def sections_of(text: str) -> list[Section]:
    """Return the sections at the outermost level that has several, so a title is passed over."""
    from markdown_it import MarkdownIt

    text = "\n".join(_lines(text))
    # Its closing dashes would be read as a heading's underline.
    text = _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text)
    tokens = MarkdownIt().parse(text)
    headings = [
        (token.tag, token.map[0], tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map and not token.level
    ]
    levels = [level for level, _, _ in headings]
    chosen = min((level for level in levels if levels.count(level) > 1), default=None)
    sections: list[Section] = []
    for level, start, title in headings:
        if level == chosen:
            ends = (line for other, line, _ in headings if line > start and other <= level)
            name = _unused(section_name(title), [section.name for section in sections])
            sections.append(Section(name, start, next(ends, len(_lines(text)))))
    return sections


def section_name(title: str) -> str:
    """Return a title in lower case, with hyphens between its words."""
    return "-".join(re.findall(r"[^\W_]+", title.lower()))[:_LONGEST_NAME].strip("-") or "section"


def without_section(text: str, section: Section) -> str:
    """Return a text with one of its sections taken out."""
    lines = _lines(text)
    return "\n".join(lines[: section.start] + (lines[section.end :] or [""]))


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def _unused(name: str, taken: list[str]) -> str:
    choices = [name, *(f"{name}-{number}" for number in range(2, len(taken) + 2))]
    return next(choice for choice in choices if choice not in taken)
