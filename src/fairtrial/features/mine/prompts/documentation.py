"""What a change says of itself in docstrings and in its manual, apart from its changelog."""

import textwrap
from collections.abc import Collection, Iterator, Sequence

from fairtrial.features.mine.prompts.changed_files import ChangedFile, added_lines
from fairtrial.files.trees import ChangedTree, Changes, Tree, read_text
from fairtrial.languages.syntax import TreeSitterSyntax
from fairtrial.selection.fairness import is_statement

MAX_LENGTH = 4000


def new_docstrings(sources: Sequence[ChangedFile], names: Collection[str] | None = None) -> str:
    """Return what a fix adds to the documentation of these names, or else of all public ones."""
    parts = []
    for file in sources:
        if not isinstance(file.syntax, TreeSitterSyntax):
            continue
        old = file.syntax.documentation(file.path, file.old)
        for name, text in file.syntax.documentation(file.path, file.new).items():
            is_wanted = not name.startswith("_") if names is None else name in names
            if is_wanted and (added := _safe_part(added_lines(old.get(name, ""), text), sources)):
                parts.append(f"The documentation of `{name}` should say:\n\n{added}")
    return _within_limit(parts)


def new_manual_text(base: Tree, pages: Changes, sources: Sequence[ChangedFile]) -> str:
    """Return what a fix adds to some pages of prose."""
    fixed = ChangedTree(base, pages)
    parts = []
    for path in pages:
        added = _safe_part(added_lines(read_text(base, path), read_text(fixed, path)), sources)
        # A line or two in a list of names says nothing of what they do.
        if any(len(line.split()) > 5 for line in added.splitlines()):
            parts.append(f"The documentation in `{path}` should say:\n\n{added}")
    return _within_limit(parts)


def _safe_part(text: str, sources: Sequence[ChangedFile]) -> str:
    """Return the paragraphs that quote no new line of the fix."""
    statements = list(_statements(sources)) if text else []
    paragraphs = [
        paragraph
        for paragraph in textwrap.dedent(text).split("\n\n")
        if not any(statement in "".join(paragraph.split()) for statement in statements)
    ]
    return "\n\n".join(paragraphs).strip("\n")


def _statements(sources: Sequence[ChangedFile]) -> Iterator[str]:
    for file in sources:
        lines = (line.strip().rstrip(";") for line in file.added_code.splitlines())
        yield from ("".join(line.split()) for line in lines if is_statement(line))


def _within_limit(parts: Sequence[str]) -> str:
    kept: list[str] = []
    for part in parts:
        if sum(map(len, kept)) + len(part) <= MAX_LENGTH:
            kept.append(part)
    return "\n\n".join(kept)
