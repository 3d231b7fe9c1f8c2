"""Values that the tests expect and that hold no new words: layouts, routes and changed results."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import islice, permutations, product

from fairtrial.features.mine.prompts.changed_files import ChangedFile
from fairtrial.features.mine.prompts.wording import MAX_EXAMPLE_LENGTH
from fairtrial.selection.fairness import quoted

MOST_OF_ONE_LAYOUT = 4
MOST_CHANGED_VALUES = 6
_STRING = r"""(?P<quote>["'`])(?P<text>(?:\\.|(?!(?P=quote))[^\\\n])*)(?P=quote)"""
_LITERAL = re.compile(rf"{_STRING}|(?<![\w.])\d+(?:\.\d+)?\b")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[sdvrq]")
_HOLDS_A_TITLE = re.compile(r"(it|test|describe|t\.Run)\(|(name|title):")
_ROUTE_PARAMETER = re.compile(r"[:<{]")
_CHECKS_A_VALUE = re.compile(r"assert|expect|equal|want", re.I)
_PLAIN_VALUE = r"""[^\W\d]\w*(?:\.\w+|\(\)|\[(?:\d+|["']\w+["'])\])*"""
_SUBJECT = rf"(len\({_PLAIN_VALUE}\)|{_PLAIN_VALUE})"
# Checks that two things are equal, with a place for each.
_EQUALITIES = (
    r"assert {} == {}(?:,|$)",
    r"(?:(?:self\.)?assertEquals?|assert_eq!|\w+\.(?:[eE]qual|strictEqual))\((?:t, )?+{}, {}[,)]",
    r"(?:expect|assertThat)\({}\)\.(?:toBe|toEqual|to\.equal|isEqualTo)\({}\)",
)
_KEEPS_A_RESULT = re.compile(r"[\w.,{} ]+:?= *(await |new )*[\w.]+\(")
_WORD_OR_SIGN = re.compile(r"\w+|[^\w\s]")


def layout_examples(sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]) -> Iterator[str]:
    """Yield the tests' new strings that one of the fix's new format strings would produce."""
    expected = {text for file in tests if file.is_code for text in file.added_strings}
    short = sorted(text for text in expected if len(text) <= MAX_EXAMPLE_LENGTH)
    for file in sources:
        for literal in re.finditer(_STRING, file.added_code):
            parts = _PLACEHOLDER.split(literal["text"].replace(r"\n", "\n").replace(r"\t", "\t"))
            # Two values with only a space, a dot or a slash between them would match anything.
            is_layout = 3 <= len(parts) <= 6 and "".join(parts).strip(" ./")
            if is_layout and literal["text"] not in file.old:
                matches = (text for text in short if _fits(text, parts))
                yield from map(quoted, islice(matches, MOST_OF_ONE_LAYOUT))


def _fits(text: str, parts: Sequence[str]) -> bool:
    """Return whether a text has a format string's fixed parts, with values between them."""
    if not (text.startswith(parts[0]) and text.rstrip("\n").endswith(parts[-1].rstrip("\n"))):
        return False
    position = len(parts[0])
    for part in parts[1:-1]:
        found = text.find(part, position + 1)
        if found < 0:
            return False
        position = found + len(part)
    return position < len(text.rstrip("\n"))


def route_examples(sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]) -> Iterator[str]:
    """Yield, for each web route that the fix adds, an address at which a test calls it."""
    addresses = {text for file in tests if file.is_code for text in file.added_strings}
    addresses = {text for text in addresses if "/" in text and " " not in text}
    for route in sorted({text for file in sources for text in file.added_strings}):
        fixed = _ROUTE_PARAMETER.split(route)[0].rstrip("/")
        if re.fullmatch(r"(/[\w-]{3,})+", fixed):
            calls = [text for text in addresses if re.search(rf"{fixed}([/?]|$)", text)]
            yield from map(quoted, sorted(calls, key=lambda text: (len(text), text))[:1])


def changed_values(sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]) -> list[str]:
    """Describe the strings and expected numbers that were replaced in lines that otherwise stay.

    A test's input is left out unless the fix holds what is new in it, as it does for a new option.
    """
    new_in_fix = set()
    for file in sources:
        new_in_fix.update(re.findall(r"[^\W\d]\w*", file.added_code))
        new_in_fix.update(_WORD_OR_SIGN.findall(" ".join(file.added_strings)))
    found = []
    for file in tests:
        if not (file.is_code and file.old):
            continue
        old, new = (
            file.syntax.without_comments(file.path, text).splitlines()
            for text in (file.old, file.new)
        )
        matcher = difflib.SequenceMatcher(None, old, new)
        for kind, old_start, old_end, start, end in matcher.get_opcodes():
            if kind == "replace":
                pairs = _replaced(old[old_start:old_end], new[start:end])
                found += [
                    f"{after}{_subject_of(after, line)}, where it used to be {before}"
                    for line, before, after in pairs
                    if not _names_a_parameter(after, file.new)
                    if not _gives_input(line) or new_in_fix & _new_words_and_signs(before, after)
                ]
    return list(dict.fromkeys(found))[:MOST_CHANGED_VALUES]


def _replaced(old_lines: Sequence[str], new_lines: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield each replaced value as its new line, the old value and the new one."""
    old_lines, new_lines = (
        [line.strip() for line in lines if line.strip()] for lines in (old_lines, new_lines)
    )
    if len(old_lines) != len(new_lines):
        return
    for old, new in zip(old_lines, new_lines, strict=True):
        if _HOLDS_A_TITLE.match(new) or _LITERAL.sub("\0", old) != _LITERAL.sub("\0", new):
            continue
        for before, after in zip(_LITERAL.finditer(old), _LITERAL.finditer(new), strict=False):
            is_same = before[0].strip("\"'`") == after[0].strip("\"'`")
            is_relevant = after["quote"] or _CHECKS_A_VALUE.search(new)
            if not is_same and is_relevant and len(before[0] + after[0]) <= 2 * MAX_EXAMPLE_LENGTH:
                yield new, before[0], after[0]


def _subject_of(value: str, line: str) -> str:
    """Return the words that say what an expected number is, or nothing if that is not plain."""
    if not value[0].isdigit():
        return ""
    for equality, sides in product(_EQUALITIES, permutations([_SUBJECT, re.escape(value)])):
        match = re.match(equality.format(*sides), line)
        if match and match[1] not in ("got", "want", "actual", "expected"):
            return f" for `{match[1]}`"
    return ""


def _gives_input(line: str) -> bool:
    """Return whether a line calls something and keeps the result, without checking a value."""
    return bool(_KEEPS_A_RESULT.match(line)) and not _CHECKS_A_VALUE.search(line)


def _new_words_and_signs(before: str, after: str) -> set[str]:
    """Return the words and signs that one quoted string has and an earlier one lacks."""
    return set(_WORD_OR_SIGN.findall(after[1:-1])) - set(_WORD_OR_SIGN.findall(before[1:-1]))


def _names_a_parameter(literal: str, code: str) -> bool:
    """Return whether a string is the name of a test's parameter, as pytest's tables have."""
    name = re.escape(literal.strip("\"'"))
    return bool(name and re.search(rf"def test\w*\([^)]*\b{name}\b", code))
