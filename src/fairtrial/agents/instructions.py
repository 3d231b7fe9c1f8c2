"""Which of a repository's files set its agents up: instructions, rules, skills, hooks and more."""

import os
import re
from collections.abc import Iterator

from fairtrial.files.trees import (
    MAX_LINKS,
    SYMLINK,
    File,
    Tree,
    is_inside,
    is_under,
    named_in,
    text_of,
)

_SETUP = re.compile(
    r"""(^|/)(
        (AGENTS?|CLAUDE|GEMINI|QWEN)(\.local|\.override)?\.md
      | \.(cursorrules|windsurfrules|mcp\.json|aider\.conf\.yml|geminiignore|cursorignore)
      | opencode\.jsonc?
      | \.(vscode|github)/mcp\.json
      | \.github/copilot-instructions\.md
      | \.github/(instructions|prompts|agents|skills|hooks|chatmodes|copilot)(/.*)?
      | \.(agents?|claude|codex|cursor|gemini|opencode|pi|roo|windsurf|clinerules)(/.*)?
    )$""",
    re.X,
)
_SOMEONE_ELSES = re.compile(
    r"(^|/)(node_modules|vendor|third_party|_*fixtures_*|testdata|\.claude/worktrees)/"
)
_IMPORT = re.compile(r"(?<!\S)@([\w./-]+\.mdc?)\b")
# Today's versions of these tell of the fixes that came after a task.
_DESCRIBES_THE_PROJECT = re.compile(r"(^|/)(README|CHANGE\w*|HISTORY|NEWS)\.md$", re.I)
_TEXT_FOR_A_MODEL = re.compile(r"\.mdc?$|\.(cursor|windsurf|cline)rules$")


def is_agent_setup(path: str) -> bool:
    """Return whether some agent program reads the file at this path without being told to."""
    return bool(_SETUP.search(path)) and not _SOMEONE_ELSES.search(path)


def is_text_for_a_model(path: str) -> bool:
    """Return whether a file of a set-up is prose, and not settings or a script."""
    return bool(_TEXT_FOR_A_MODEL.search(path))


def agent_setup(tree: Tree) -> dict[str, File]:
    """Return a tree's agent set-up, with the Markdown files that it imports by `@PATH`.

    A link is replaced by what it leads to.
    """
    files: dict[str, File] = {}
    pending = list(filter(is_agent_setup, tree.paths))
    while pending:
        path = pending.pop()
        if path in files:
            continue
        for place, file in _contents(tree, path, path, MAX_LINKS):
            files[place] = file
            if is_text_for_a_model(place):
                pending += _imports(place, text_of(file.data), tree)
    return dict(sorted(files.items()))


def _contents(tree: Tree, place: str, path: str, links_left: int) -> Iterator[tuple[str, File]]:
    """Yield the file at a path, or the files of the folder there, as they appear at `place`."""
    file = tree.get(path)
    if not file:
        for inner in (each for each in tree.paths if each != path and is_under(each, path)):
            yield from _contents(tree, place + inner.removeprefix(path), inner, links_left)
    elif file.mode != SYMLINK:
        yield place, file
    elif links_left and is_inside(target := named_in(path, os.fsdecode(file.data))):
        yield from _contents(tree, place, target, links_left - 1)


def _imports(path: str, text: str, tree: Tree) -> Iterator[str]:
    """Yield the files of the tree that a text imports by `@PATH`."""
    for name in _IMPORT.findall(text):
        target = named_in(path, name)
        if is_inside(target) and tree.get(target) and not _DESCRIBES_THE_PROJECT.search(target):
            yield target
