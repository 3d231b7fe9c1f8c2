"""The exact text that a fix adds and that its hidden tests expect, such as a new message."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairtrial.features.mine.prompts.changed_files import ChangedFile, added_lines
from fairtrial.selection.fairness import has_wording, normalized_words, quoted

MAX_PHRASE_WORDS = 60
MIN_PHRASE_LENGTH = 10
MAX_EXAMPLE_LENGTH = 240
_PLACEHOLDER = re.compile(r"\$?\{[^}]*\}|%[\d.#+-]*[a-zA-Z]|\\[nt]")
_LONG_WORD = re.compile(rf"[^\W\d][\w-]{{{MIN_PHRASE_LENGTH - 1},}}")


class RequiredWording(NamedTuple):
    """Some text that the tests rely on, and the whole of it as one of them has it."""

    text: str
    example: str


def required_wording(
    sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]
) -> Iterator[RequiredWording]:
    """Yield the phrases, long words and symbols that are new to both the fix and its tests."""
    expectations: list[str] = []
    for file in tests:
        expectations += file.added_strings if file.is_code else [added_lines(file.old, file.new)]
    titles = {title for file in tests for title in file.syntax.tests(file.path, file.new)}
    expectations = [text for text in expectations if text not in titles]
    expectations.sort(key=lambda text: (-len(text), text))
    lines = [line.strip(" ") for text in expectations for line in re.split(r"\n|\\n", text)]
    old_text = normalized_words(" ".join(file.old for file in (*sources, *tests)))
    phrases = dict(_phrases(sources, expectations, old_text))
    for text in (*phrases, *_words(sources, expectations, old_text)):
        yield RequiredWording(text, _example(text, [*lines, phrases.get(text, text)]))
    yield from _with_new_punctuation(sources, tests)
    for symbol in _symbols(sources, tests):
        yield RequiredWording(symbol, _example(symbol, [*lines, *expectations]))


def _example(wording: str, texts: Sequence[str]) -> str:
    """Return the first text of moderate length that would state a wording in a prompt."""
    short = (text for text in texts if len(text) <= MAX_EXAMPLE_LENGTH)
    return next((text for text in short if has_wording(quoted(text), wording)), wording)


def _phrases(
    sources: Sequence[ChangedFile], expectations: Sequence[str], old_text: str
) -> Iterator[tuple[str, str]]:
    """Yield each new phrase that the tests share with a string of the fix, and that string."""
    # The mark between them keeps a phrase from matching across two strings.
    expected = " ¦ ".join(normalized_words(re.sub(r"\\[a-z]", " ", text)) for text in expectations)
    for file in sources:
        for part in _fixed_parts(sorted(file.added_strings)):
            if (" " in part or part.startswith("--")) and normalized_words(part) not in old_text:
                phrase = _longest_shared_phrase(normalized_words(part), expected)
                if phrase and phrase not in old_text:
                    yield phrase, part.strip()


def _longest_shared_phrase(text: str, expected: str) -> str | None:
    """Return the longest run of words, or the `--option`, that is also in `expected`."""
    words = text.split()[:MAX_PHRASE_WORDS]
    padded = f" {expected} "
    for size in range(len(words), 0, -1):
        for start in range(len(words) - size + 1):
            phrase = " ".join(words[start : start + size])
            is_long = size > 1 and len(phrase) >= MIN_PHRASE_LENGTH
            if (is_long or re.fullmatch(r"--\w[\w-]+", phrase)) and f" {phrase} " in padded:
                return phrase
    return None


def _words(sources: Sequence[ChangedFile], expectations: Sequence[str], old_text: str) -> list[str]:
    """Return the long new words that a test has as a whole string, such as an error's code."""
    added = " ".join(text for file in sources for text in file.added_strings)
    words = set(_LONG_WORD.findall(added)).intersection(expectations)
    return sorted(word for word in words if word.lower() not in old_text)


def _with_new_punctuation(
    sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]
) -> Iterator[RequiredWording]:
    """Yield the messages whose words stay, while the fix and the tests change what is between."""
    old = [text for file in tests for text in file.old_strings]
    old_phrases = set(map(normalized_words, _fixed_parts(old)))
    expected = _fixed_parts([text for file in tests for text in file.added_strings])
    changed = {normalized_words(part) for part in expected if not any(part in t for t in old)}
    for text in sorted({text for file in sources for text in file.added_strings}):
        phrases = set(map(normalized_words, _fixed_parts([text]))) & changed & old_phrases
        for phrase in sorted(phrases):
            is_long = " " in phrase and len(phrase) >= MIN_PHRASE_LENGTH
            if is_long and len(text) <= MAX_EXAMPLE_LENGTH:
                yield RequiredWording(phrase, text)


def _symbols(sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]) -> list[str]:
    """Return the separators and masks, such as a tab or ***, that the fix and tests both add."""
    old = {symbol for file in sources for symbol in _symbols_in(file.old_strings)}
    new = {symbol for file in sources for symbol in _symbols_in(file.new_strings)}
    expectations = [text for file in tests for text in file.added_strings]
    return sorted(symbol for symbol in new - old if any(symbol in text for text in expectations))


def _symbols_in(strings: Sequence[str]) -> Iterator[str]:
    for part in _fixed_parts(strings):
        symbol = part.strip(" \n")
        has_word = re.search(r"[^\W_]", symbol)
        is_ordinary_punctuation = len(symbol) <= 1 or not symbol.strip("-.,'\"()[]")
        if symbol == "\t" or not (has_word or is_ordinary_punctuation):
            yield symbol


def _fixed_parts(strings: Sequence[str]) -> list[str]:
    """Return the text between the placeholders of format strings."""
    return [part for text in strings for part in _PLACEHOLDER.split(text)]
