"""A task's prompt: the ticket that the engineer had, or else what history says of the change."""

import difflib
import posixpath
import re
import textwrap
from collections.abc import Sequence

from fairtrial.features.mine.history import Change
from fairtrial.features.mine.prompt_requirements import RequirementFinder
from fairtrial.features.mine.tickets.base import Ticket
from fairtrial.files.trees import ChangedTree, Changes, Tree, read_text
from fairtrial.grading.core.roles import FRAGMENT_FOLDERS, is_prose
from fairtrial.records.task import Passage
from fairtrial.selection.fairness import has_wording, is_thin, squeezed, states

MAX_PASSAGE = 20_000

_CHANGELOG = re.compile(r"(changes|changelog|history|news|release[-_]?notes)(\.\w+)?", re.I)
_MERGE = re.compile(r"^Merge (pull request|branch|remote-tracking).*")
_LINK = r"https?://[^\s)>]+/(?:pulls?|commits?|merge_requests|compare|issues|discussions)/[^\s)>]*[^\s)>.,]"
_REFERENCE = (
    rf"(?:\[[^\]\n]*\]\({_LINK}\)|{_LINK}|[:{{](?:issue|pr|gh\w*)[:}}]`[^`\n]*`"
    r"|(?<![\w&'\"`=/#!-])(?:[\w.-]+/[\w.-]+)?[#!][1-9](?:\d{0,4})\b)"
)
_REFERENCES = rf"{_REFERENCE}(?:(?:,|,? and)?\s+{_REFERENCE})*"
_EDITS = [
    (re.compile(pattern, re.I | re.M), replacement)
    for pattern, replacement in (
        (r"(?<!`)<!--[\s\S]*?-->", ""),
        (
            (
                r"^\s*((signed-off|co-authored|reviewed|acked|tested|reported|suggested)-by:|"
                r"change-id:|reviewed-on:|pr-url:|release-as:|see merge request|\(cherry "
                r"picked).*$|^-{5,}$"
            ),
            "",
        ),
        (rf" *\((?:\w+ )?{_REFERENCES}\)", ""),
        (
            (
                r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|address(?:es)?|refs?|see)(?: in| "
                rf"by)?:?\s+{_REFERENCES}[,.]?"
            ),
            "",
        ),
        (rf"\b(by|in|from|since|when|after|of|to)\s+{_REFERENCES}", r"\1 an earlier change"),
        (_REFERENCES, ""),
        (r"[:{](?:func|class|meth|attr|mod|data|exc|ref)[:}]`~?", "`"),
        (r"[ \t]+$", ""),
        (r"\n{3,}", "\n\n"),
    )
]
_CHECKLIST = re.compile(r"(?m)^\s*[-*] \[[ xX]\] .*$")
_HOUSEKEEPING = re.compile(
    r"(\* )?(\[pre-commit|fixup!|wip\b|(apply|address)\w* .*(review|suggestion|comment|feedback)"
    r"|(fix(es)? )?(lint|format|typo|mypy|typing|comment)\w*$|.{0,40}\b(change ?log|"
    r"CHANGES\.\w+|ruff|flake8)\b"
    r"|(add|update|fix|skip)\w* (an? |the |some )?(tests?|docs)\b.{0,25}$|update \S+\.\w+$)",
    re.I,
)


def clean(message: str) -> str:
    """Without trailers, templates, and numbers or links that lead to the fix."""
    text = _MERGE.sub("", message[:MAX_PASSAGE].replace("\r\n", "\n"))
    for pattern, replacement in _EDITS:
        text = pattern.sub(replacement, text)
    return text.strip()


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
    headings = r"(?im)^(.+\n[-=~^]{4,}|#+ .*\d\.\d.*|unreleased|released \S+)$"
    return textwrap.dedent(re.sub(headings, "", "\n".join(entries))).strip()


def write_prompt(
    change: Change,
    tickets: Sequence[Ticket],
    changelog: str,
    analysis: RequirementFinder,
    tests: Sequence[str],
) -> tuple[str, tuple[Passage, ...]]:
    """A ticket stands alone, unless it is thin or history states what the tests need."""
    issues = [ticket for ticket in tickets if ticket.kind == "issue"]
    asked = [
        (f"{t.title}\n\n{t.body}", Passage(source=t.kind, reference=t.id))
        for t in issues or tickets
    ]
    told = [
        (f"{t.title}\n\n{t.body}", Passage(source=t.kind, reference=t.id))
        for t in tickets
        if issues and t not in issues
    ]
    told += [
        (c.message, Passage(source="commit", reference=c.id))
        for c in (change.commit, *change.inner)
    ]
    told.append((changelog, Passage(source="changelog")))
    if not asked:
        # A changelog says what users see, where commit messages tend to say how it was done.
        asked, told = told[-1:], told[:-1]
    kept, whole = _joined(asked, tests), _joined(asked + told, tests)
    text = "\n\n".join(kept)
    if is_thin(text) or _stated(text, analysis) < _stated("\n\n".join(whole), analysis):
        kept = whole
    if not kept:
        subject = change.commit.subject or "Fix the bug."
        kept = {subject: Passage(source="commit", reference=change.commit.id)}
    if names := analysis.interface("\n\n".join(kept)):
        kept[names] = Passage(source="names")
    return "\n\n".join(kept), tuple(kept.values())


def _joined(parts: Sequence[tuple[str, Passage]], tests: Sequence[str]) -> dict[str, Passage]:
    """`tests` names the hidden tests, which a prompt must not."""
    kept: dict[str, Passage] = {}
    for raw, passage in parts:
        # A pull request's checklist is its template's; an issue's is what was asked for.
        if passage.source == "pull_request":
            raw = _CHECKLIST.sub("", raw)
        said = squeezed(" ".join(kept))
        lines = [
            line for line in clean(raw).split("\n") if not any(states(line, test) for test in tests)
        ]
        paragraphs = [part for part in "\n".join(lines).split("\n\n") if part.strip()]
        if passage.source == "commit":
            paragraphs = [
                part for part in paragraphs if "\n" in part or not _HOUSEKEEPING.match(part)
            ]
        fresh: list[str] = []
        for part in paragraphs:
            if squeezed(part).strip("- ") not in said or "```" in part:
                fresh.append(part)
                said += f" {squeezed(part)}"
        if fresh:
            kept["\n\n".join(fresh).strip("\n")] = passage
    return kept


def _stated(text: str, analysis: RequirementFinder) -> int:
    return sum(has_wording(text, wording) for wording in analysis.needs.wording)
