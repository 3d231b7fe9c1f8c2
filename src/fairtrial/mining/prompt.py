"""A task's prompt, from the commit messages and the changelog entry."""

from __future__ import annotations

import difflib
import posixpath
import re
import textwrap

from fairtrial.mining.history import Change
from fairtrial.records.files import ChangedTree, Changes, Tree, read_text
from fairtrial.records.task import Passage
from fairtrial.toolchains.roles import FRAGMENT_FOLDERS, is_prose

_CHANGELOG = re.compile(r"(changes|changelog|history|news|release[-_]?notes)(\.\w+)?", re.I)
_TRAILER = re.compile(r"(?im)^\s*([\w-]+-by|change-id|see merge request|\(cherry picked)\b.*$")
_MERGE = re.compile(r"^Merge (pull request|branch|remote-tracking).*")


def clean(message: str) -> str:
    text = _TRAILER.sub("", _MERGE.sub("", message.replace("\r\n", "\n")))
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)\s*\(#\d+\)$", "", text)).strip()


def title_of(change: Change) -> str:
    messages = (clean(commit.message) for commit in (change.commit, *change.inner))
    return next(filter(None, messages), change.commit.subject).partition("\n")[0]


def changelog_entry(base: Tree, fix: Changes) -> str:
    after, entries = ChangedTree(base, fix), []
    for path in fix:
        named = _CHANGELOG.fullmatch(posixpath.basename(path)) or FRAGMENT_FOLDERS.search(path)
        if named and is_prose(path):
            old, new = read_text(base, path).splitlines(), read_text(after, path).splitlines()
            diff = difflib.unified_diff(old, new, n=0, lineterm="")
            entries.append("\n".join(line[1:] for line in list(diff)[2:] if line[0] == "+"))
    return textwrap.dedent("\n".join(entries)).strip()


def write_prompt(change: Change, base: Tree, fix: Changes) -> tuple[str, tuple[Passage, ...]]:
    parts = [
        (clean(c.message), Passage(source="commit", reference=c.id))
        for c in (change.commit, *change.inner)
    ]
    parts.append((changelog_entry(base, fix), Passage(source="changelog")))
    kept: dict[str, Passage] = {}
    for text, passage in parts:
        if text and not any(text in earlier for earlier in kept):
            kept[text] = passage
    return "\n\n".join(kept) or change.commit.subject or "Fix the bug.", tuple(kept.values())
