"""A task's prompt, title and category: from the engineer's ticket, or else from history."""

import posixpath
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from fairtrial.features.mine.candidates import Change
from fairtrial.features.mine.prompts.changed_files import added_lines
from fairtrial.features.mine.prompts.cleaning import clean
from fairtrial.features.mine.prompts.documentation import new_docstrings, new_manual_text
from fairtrial.features.mine.prompts.requirements import RequirementFinder
from fairtrial.features.mine.tickets import Ticket
from fairtrial.files.trees import ChangedTree, Changes, Tree, read_text
from fairtrial.grading.core.roles import FRAGMENT_FOLDERS, is_prose
from fairtrial.records.task import Passage
from fairtrial.selection.fairness import has_wording, is_short, mentions_name, normalized_words

_CHANGELOG = re.compile(r"(changes|changelog|history|news|release[-_]?notes)(\.\w+)?", re.I)
_VERSION_HEADING = re.compile(
    r"(?im)^(.+\n[-=~^]{4,}|#+ .*|unreleased|released \S+|version \d[\w.]*)$"
)
_CHECKLIST = re.compile(r"(?m)^\s*[-*] \[[ xX]\] .*$")
_HOUSEKEEPING = re.compile(
    r"(\(?\w+(\([\w/ -]+\))?[:)] )?"
    r"(\[pre-commit|initial plan$|fixup!|wip\b"
    r"|(apply|address)\w* .*(review|suggestion|comment|feedback)"
    r"|(fix(es)? )?(lint|format|typo|mypy|typing|comment)\w*$|.{0,40}\b(change ?log|"
    r"CHANGES\.\w+|ruff|flake8)\b|(add|update|fix|skip|init|parametrize)\w* ([\w-]+ ){0,3}"
    r"(tests?|docs|documentation|stubs?)\b.{0,25}$"
    r"|(update|delete) \S+\.\w+$)"
    r"|(test|chore|ci|style|docs)(\([\w/ -]+\))?: ",
    re.I,
)
_CONVENTIONAL_PREFIX = re.compile(r"^\w+(\([\w/ -]+\))?!?: ")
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
    paths = filter(_is_changelog, fix)
    entries = [added_lines(read_text(base, path), read_text(fixed, path)) for path in paths]
    return textwrap.dedent(_VERSION_HEADING.sub("", "\n".join(entries))).strip()


def _is_changelog(path: str) -> bool:
    has_its_name = _CHANGELOG.fullmatch(posixpath.basename(path)) or FRAGMENT_FOLDERS.search(path)
    return bool(has_its_name) and is_prose(path)


def manual_text(base: Tree, fix: Changes, finder: RequirementFinder) -> str:
    """Return what a fix adds to prose, other than changelogs and the settings of tools."""
    paths = [path for path in fix if is_prose(path) and not path.startswith(".")]
    pages = {path: fix[path] for path in paths if not _is_changelog(path)}
    return new_manual_text(base, pages, finder.sources)


def write_prompt(
    change: Change,
    tickets: Sequence[Ticket],
    changelog: str,
    finder: RequirementFinder,
    test_names: list[str],
    manual: str = "",
) -> tuple[str, tuple[Passage, ...]]:
    """Return a prompt that names none of `test_names`, and where its passages came from.

    The best description stands alone, unless it is short or the others state what the tests need.
    """
    best, others = _descriptions(change, tickets, changelog)
    passages = _new_paragraphs(best, test_names)
    all_passages = _new_paragraphs(best + others, test_names)
    best_text = "\n\n".join(passages)
    all_text = "\n\n".join(all_passages)
    stated_in_best = [text for text in finder.requirements.wording if has_wording(best_text, text)]
    stated_in_all = [text for text in finder.requirements.wording if has_wording(all_text, text)]
    if is_short(best_text) or len(stated_in_best) < len(stated_in_all):
        passages = all_passages
    if not passages:
        subject = change.commit.subject or "Fix the bug."
        passages = {subject: Passage(source="commit", reference=change.commit.id)}
    # A signature does not say what a new function does.
    new_names = {name.definition.name for name in finder.names if name.words}
    documentation = new_docstrings(finder.sources, new_names)
    needs_more = is_short("\n\n".join(passages))
    if needs_more:
        documentation = documentation or new_docstrings(finder.sources)
    # Messages and changelogs name a change, and leave the details of its behaviour to the manual.
    if not tickets or (needs_more and not documentation):
        documentation = "\n\n".join(filter(None, [documentation, manual]))
    if documentation := _without_names(clean(documentation), test_names):
        passages[documentation] = Passage(source="documentation")
    return with_interface(passages, finder)


def with_interface(
    passages: dict[str, Passage], finder: RequirementFinder
) -> tuple[str, tuple[Passage, ...]]:
    """Return a prompt of some passages, followed by the names and exact text that they lack."""
    description = "\n\n".join(passages)
    lists = {
        finder.missing_signatures(description): Passage(source="names"),
        finder.missing_wording(description): Passage(source="wording"),
    }
    passages = passages | {text: passage for text, passage in lists.items() if text}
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
            words = normalized_words(_CONVENTIONAL_PREFIX.sub("", paragraph)).strip("- ")
            if words not in earlier_words or "```" in paragraph:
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
    paragraphs = [p for p in _without_names(clean(text), test_names).split("\n\n") if p.strip()]
    if passage.source == "commit":
        # Squashing puts a bullet before the subject of each commit.
        paragraphs = [p.removeprefix("* ") if "\n" not in p else p for p in paragraphs]
        return [part for part in paragraphs if "\n" in part or not _HOUSEKEEPING.match(part)]
    return paragraphs


def _without_names(text: str, names: Sequence[str]) -> str:
    lines = text.split("\n")
    return "\n".join(line for line in lines if not any(mentions_name(line, name) for name in names))
