"""A task's prompt, title and category: from the engineer's ticket, or else from history."""

import posixpath
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from fairtrial.features.mine.candidates import Change
from fairtrial.features.mine.prompt_requirements import RequirementFinder, added_lines
from fairtrial.features.mine.tickets import Ticket
from fairtrial.files.trees import ChangedTree, Changes, Tree, read_text
from fairtrial.grading.core.roles import FRAGMENT_FOLDERS, is_prose
from fairtrial.records.task import Passage
from fairtrial.selection.fairness import has_wording, is_thin, mentions_name, normalized_words

MAX_PASSAGE_LENGTH = 20_000

_CHANGELOG = re.compile(r"(changes|changelog|history|news|release[-_]?notes)(\.\w+)?", re.I)
_MERGE = re.compile(r"^Merge (pull request|branch|remote-tracking).*")
_LINK = (
    r"https?://[^\s)>]+/(?:pulls?|commits?|merge_requests|compare|issues|discussions)/"
    r"[^\s)>]*[^\s)>.,]"
)
_REFERENCE = (
    rf"(?:\[[^\]\n]*\]\({_LINK}\)|{_LINK}|[:{{](?:issue|pr|gh\w*)[:}}]`[^`\n]*`"
    r"|(?<![\w&'\"`=/#!-])(?:[\w.-]+/[\w.-]+)?[#!][1-9](?:\d{0,4})\b)"
)
_REFERENCES = rf"{_REFERENCE}(?:(?:,|,? and)?\s+{_REFERENCE})*"
_TRAILER = (
    r"^\s*((signed-off|co-authored|reviewed|acked|tested|reported|suggested)-by:|change-id:"
    r"|reviewed-on:|pr-url:|release-as:|see merge request|\(cherry picked).*$|^-{5,}$"
)
_REFERRING_WORD = r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|address(?:es)?|refs?|see)"
_REPLACEMENTS = {
    r"(?<!`)<!--[\s\S]*?-->": "",
    _TRAILER: "",
    rf" *\((?:\w+ )?{_REFERENCES}\)": "",
    rf"{_REFERRING_WORD}(?: in| by)?:?\s+{_REFERENCES}[,.]?": "",
    rf"\b(by|in|from|since|when|after|of|to)\s+{_REFERENCES}": r"\1 an earlier change",
    _REFERENCES: "",
    r"[:{](?:func|class|meth|attr|mod|data|exc|ref)[:}]`~?": "`",  # Sphinx's roles.
    r"[ \t]+$": "",
    r"\n{3,}": "\n\n",
}
_VERSION_HEADING = re.compile(r"(?im)^(.+\n[-=~^]{4,}|#+ .*\d\.\d.*|unreleased|released \S+)$")
_CHECKLIST = re.compile(r"(?m)^\s*[-*] \[[ xX]\] .*$")
_HOUSEKEEPING = re.compile(
    r"(\* )?(\[pre-commit|fixup!|wip\b|(apply|address)\w* .*(review|suggestion|comment|feedback)"
    r"|(fix(es)? )?(lint|format|typo|mypy|typing|comment)\w*$|.{0,40}\b(change ?log|"
    r"CHANGES\.\w+|ruff|flake8)\b"
    r"|(add|update|fix|skip)\w* (an? |the |some )?(tests?|docs)\b.{0,25}$|update \S+\.\w+$)",
    re.I,
)
_CATEGORY_WORDS = re.compile(
    r"\b(?:(?P<bugfix>fix(?:e[sd])?|bug|regression|crash|correct(?:ly)?|error|broken|wrong|avoid"
    r"|prevent)|(?P<feature>feat|adds?|added|support|implement|introduce|allow|new)"
    r"|(?P<refactor>refactor|clean ?up|rename|simplify|rework|deprecate|remove|move))\b",
    re.I,
)
_CATEGORY_OF_LABEL = {
    **dict.fromkeys(("fix", "bug", "bugfix", "defect", "regression"), "bugfix"),
    **dict.fromkeys(("feat", "feature", "enhancement", "story"), "feature"),
    **dict.fromkeys(("perf", "performance"), "performance"),
    "refactor": "refactor",
    "security": "security",
}


class _Description(NamedTuple):
    """A text that describes a change, and where it came from."""

    text: str
    passage: Passage


def clean(message: str) -> str:
    """Return a message without trailers, templates, and numbers or links that lead to the fix."""
    text = _MERGE.sub("", message[:MAX_PASSAGE_LENGTH].replace("\r\n", "\n"))
    for pattern, replacement in _REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text, flags=re.I | re.M)
    return text.strip()


def title_of(change: Change) -> str:
    """Return the first line of the first of a change's messages that says anything."""
    for commit in change.commits:
        if message := clean(commit.message):
            return message.partition("\n")[0]
    return change.commit.subject


def guess_category(title: str, prompt: str, labels: Sequence[str] = ()) -> str:
    """Guess a category from a ticket's labels, a title such as "feat: …", or a telling word."""
    label_words = re.findall(r"\w+", " ".join(labels).lower())
    title_prefix = re.findall(r"^(\w+)[(!:]", title.lower())
    for word in (*label_words, *title_prefix):
        if word in _CATEGORY_OF_LABEL:
            return _CATEGORY_OF_LABEL[word]
    match = _CATEGORY_WORDS.search(f"{title}\n{prompt}")
    return match.lastgroup if match and match.lastgroup else "other"


def changelog_entry(base: Tree, fix: Changes) -> str:
    """Return what a fix adds to changelogs and news fragments, without version headings."""
    fixed = ChangedTree(base, fix)
    entries = []
    for path in fix:
        is_changelog = _CHANGELOG.fullmatch(posixpath.basename(path))
        if (is_changelog or FRAGMENT_FOLDERS.search(path)) and is_prose(path):
            entries.append(added_lines(read_text(base, path), read_text(fixed, path)))
    return textwrap.dedent(_VERSION_HEADING.sub("", "\n".join(entries))).strip()


def write_prompt(
    change: Change,
    tickets: Sequence[Ticket],
    changelog: str,
    finder: RequirementFinder,
    test_names: list[str],
) -> tuple[str, tuple[Passage, ...]]:
    """Return a prompt that names none of `test_names`, and where its passages came from.

    The best description stands alone, unless it is thin or the others state what the tests need.
    """
    best, others = _descriptions(change, tickets, changelog)
    passages = _new_paragraphs(best, test_names)
    all_passages = _new_paragraphs(best + others, test_names)
    short = "\n\n".join(passages)
    full = "\n\n".join(all_passages)
    stated_in_short = [text for text in finder.requirements.wording if has_wording(short, text)]
    stated_in_full = [text for text in finder.requirements.wording if has_wording(full, text)]
    if is_thin(short) or len(stated_in_short) < len(stated_in_full):
        passages = all_passages
    if not passages:
        subject = change.commit.subject or "Fix the bug."
        passages = {subject: Passage(source="commit", reference=change.commit.id)}
    if signatures := finder.missing_signatures("\n\n".join(passages)):
        passages[signatures] = Passage(source="names")
    return "\n\n".join(passages), tuple(passages.values())


def _descriptions(
    change: Change, tickets: Sequence[Ticket], changelog: str
) -> tuple[list[_Description], list[_Description]]:
    """Return the best descriptions of a change, and then the others."""
    issues: list[_Description] = []
    pull_requests: list[_Description] = []
    for ticket in tickets:
        group = issues if ticket.kind == "issue" else pull_requests
        passage = Passage(source=ticket.kind, reference=ticket.id)
        group.append(_Description(f"{ticket.title}\n\n{ticket.body}", passage))
    messages = [
        _Description(commit.message, Passage(source="commit", reference=commit.id))
        for commit in change.commits
    ]
    entry = _Description(changelog, Passage(source="changelog"))
    if issues:
        return issues, [*pull_requests, *messages, entry]
    if pull_requests:
        return pull_requests, [*messages, entry]
    # A changelog says what users see, where commit messages tend to say how it was done.
    return [entry], messages


def _new_paragraphs(descriptions: list[_Description], test_names: list[str]) -> dict[str, Passage]:
    """Return the text that each description adds to those before it, with its source."""
    passages: dict[str, Passage] = {}
    for description in descriptions:
        earlier_words = normalized_words(" ".join(passages))
        paragraphs = []
        for paragraph in _useful_paragraphs(description, test_names):
            if normalized_words(paragraph).strip("- ") not in earlier_words or "```" in paragraph:
                paragraphs.append(paragraph)
                earlier_words += f" {normalized_words(paragraph)}"
        if paragraphs:
            passages["\n\n".join(paragraphs).strip("\n")] = description.passage
    return passages


def _useful_paragraphs(description: _Description, test_names: list[str]) -> list[str]:
    text, passage = description
    # A pull request's checklist is its template's; an issue's is what was asked for.
    if passage.source == "pull_request":
        text = _CHECKLIST.sub("", text)
    lines = clean(text).split("\n")
    lines = [line for line in lines if not any(mentions_name(line, name) for name in test_names)]
    paragraphs = [part for part in "\n".join(lines).split("\n\n") if part.strip()]
    if passage.source == "commit":
        return [part for part in paragraphs if "\n" in part or not _HOUSEKEEPING.match(part)]
    return paragraphs
