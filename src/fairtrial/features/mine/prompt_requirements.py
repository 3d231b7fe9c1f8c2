"""What hidden tests take from the fix, and so a fair prompt must state: names and exact wording."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from fairtrial.files.trees import ChangedTree, Changes, Tree, read_text
from fairtrial.grading.core.evidence import Roles
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.languages.base import Language
from fairtrial.languages.registry import language_of_file
from fairtrial.languages.syntax import Definition
from fairtrial.records.task import PromptRequirements
from fairtrial.selection.fairness import NAMES_HEADING, mentions_name, normalized_words

MAX_FILE_LENGTH = 500_000
MAX_PHRASE_WORDS = 60
MIN_PHRASE_LENGTH = 10
_PLACEHOLDER = re.compile(r"\$?\{[^}]*\}|%[\d.#+-]*[a-zA-Z]|\\[nt]")


class ChangedFile:
    """A file's text before and after a change, and what its language reads in both.

    `part` picks what counts of a file that holds both code and tests.
    """

    def __init__(
        self, path: str, base: Tree, reference: Tree, part: Callable[[str], str] = str
    ) -> None:
        language = language_of_file(path)
        self.path = path
        self.syntax = language.syntax
        self.is_code = path.endswith(tuple(language.extensions))
        self.old = part(read_text(base, path))[:MAX_FILE_LENGTH]
        self.new = part(read_text(reference, path))[:MAX_FILE_LENGTH]
        self.old_definitions = self.syntax.definitions(path, self.old)
        self.new_definitions = self.syntax.definitions(path, self.new)
        self.old_strings = self.syntax.strings(path, self.old)
        self.new_strings = self.syntax.strings(path, self.new)
        self.added_strings = set(self.new_strings) - set(self.old_strings)

    def added_code(self) -> str:
        """Return the added lines without comments, in which a name is only mentioned."""
        old = self.syntax.without_comments(self.path, self.old)
        new = self.syntax.without_comments(self.path, self.new)
        return added_lines(old, new)


@dataclass(frozen=True)
class RequiredName:
    """A definition that the hidden tests rely on.

    `words` are what is new about it: its name, or else the keywords of its new parameters.
    """

    path: str
    definition: Definition
    words: tuple[str, ...]

    @property
    def is_private_state(self) -> bool:
        """Whether it is a private attribute, which would tell how the fix works."""
        definition = self.definition
        is_attribute = definition.is_member and not definition.is_callable
        return is_attribute and definition.name.startswith("_")

    def is_stated_in(self, prompt: str) -> bool:
        """Whether a prompt says enough. A new function's name does not say how to call it."""
        name = self.definition.name
        if self.words == (name,) and self.definition.takes_arguments:
            return bool(re.search(rf"\b{re.escape(name)}\([^)]", prompt))
        return bool(self.words) and all(mentions_name(prompt, word) for word in self.words)


class RequirementFinder:
    """Compares a change's source files with its tests, to find what its prompt must state."""

    def __init__(self, language: Language, base: Tree, changes: Changes) -> None:
        reference = ChangedTree(base, changes)
        role_of = Roles(language.rules, reference).of
        roles = {path: role_of(path) for path in changes}
        sources = []
        tests = []
        for path, role in roles.items():
            if role in HIDDEN_ROLES:
                tests.append(ChangedFile(path, base, reference))
            elif role == "source" and (inline := language.rules.inline_tests(path)):
                sources.append(ChangedFile(path, base, reference, inline.code))
                tests.append(ChangedFile(path, base, reference, inline.tests))
            elif role == "source":
                sources.append(ChangedFile(path, base, reference))
        self.names = list(_required_names(sources, tests))
        self.requirements = PromptRequirements(
            names=tuple(dict.fromkeys(word for name in self.names for word in name.words)),
            wording=(*dict.fromkeys(_phrases(sources, tests)), *_symbols(sources, tests)),
        )

    def missing_signatures(self, prompt: str) -> str:
        """Return a passage that lists the signatures which a prompt lacks, if there are any."""
        lines = [
            f"- `{name.definition.signature}` in `{name.path}`"
            for name in self.names
            if not name.is_private_state and not name.is_stated_in(prompt)
        ]
        return "\n".join([NAMES_HEADING, "", *dict.fromkeys(lines)]) if lines else ""


def added_lines(old: str, new: str) -> str:
    """Return the lines that a diff of two texts shows as added."""
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
    hunks = list(diff)[2:]  # The first two lines name the files.
    return "\n".join(line.removeprefix("+") for line in hunks if line.startswith("+"))


def _required_names(sources: list[ChangedFile], tests: list[ChangedFile]) -> Iterator[RequiredName]:
    """Yield the definitions that the fix adds or changes, and that new lines of the tests use."""
    test_code = "\n".join(file.added_code() for file in tests)
    used_words = set(re.findall(r"\w+", test_code))
    all_test_words = {word for file in tests for word in re.findall(r"\w+", file.new)}
    in_tests = [definition for file in tests for definition in file.new_definitions.values()]
    test_helpers = {definition.name for definition in in_tests if definition.is_callable}
    old_names = {old.name for file in sources for old in file.old_definitions.values()}
    for file in sources:
        for qualified_name, new in file.new_definitions.items():
            if new.name in test_helpers or not new.signature:
                continue
            old = file.old_definitions.get(qualified_name)
            is_used = new.name in used_words
            if new.owner:
                is_used = _uses_member(new, test_code, all_test_words | old_names)
            if old is None:
                is_moved = file.old and new.name in old_names and qualified_name == new.name
                as_member = rf"([.\"']|::){re.escape(new.name)}\b"
                is_reached = not new.is_member or new.owner or re.search(as_member, test_code)
                if is_used and is_reached and not is_moved:
                    yield RequiredName(file.path, new, (new.name,))
            elif new.keywords is None:
                has_other_count = new.signature.count(",") != old.signature.count(",")
                if is_used and (has_other_count or new.types != old.types):
                    yield RequiredName(file.path, new, ())
            else:
                new_keywords = sorted(new.keywords.difference(old.keywords or ()))
                passed = [key for key in new_keywords if re.search(rf"\b{key}\s*=(?!=)", test_code)]
                if passed:
                    yield RequiredName(file.path, new, tuple(passed))


def _uses_member(member: Definition, code: str, known_types: set[str]) -> bool:
    """Return whether code has `value.name`, `Owner::name` or `Owner { name: value }`.

    `known_types` are those that the base has or the tests name. Any other is the fix's own affair,
    apart from its public members.
    """
    name, owner = re.escape(member.name), re.escape(member.owner)
    if re.search(rf"\b{owner}::{name}\b", code):
        return True
    if member.owner not in known_types and "{ pub " not in member.signature:
        return False
    if member.name[0].isupper():  # A variant can be imported.
        return bool(re.search(rf"(?<![\w:]){name}\b", code)) and member.owner in known_types
    if member.is_callable and re.search(rf"\bfn {name}\b", member.signature):
        return bool(re.search(rf"\.{name}\s*(\(|::<)", code))
    # The change may add one line to a value that is written out field by field.
    as_field = rf"\.{name}\b(?!\()|^\s*{name}(:(?!:)|,$)|\b{owner}\s*\{{[^;]*\b{name}\b"
    return bool(re.search(as_field, code, re.M))


def _phrases(sources: list[ChangedFile], tests: list[ChangedFile]) -> Iterator[str]:
    """Yield the phrases that the fix's strings share with the tests', and that are new to both."""
    old_text = normalized_words(" ".join(file.old for file in (*sources, *tests)))
    expectations: list[str] = []
    for file in tests:
        expectations += file.added_strings if file.is_code else [added_lines(file.old, file.new)]
    # The mark between them keeps a phrase from matching across two strings.
    expected = " ¦ ".join(normalized_words(re.sub(r"\\[a-z]", " ", text)) for text in expectations)
    for file in sources:
        for part in _fixed_parts(file.new_strings):
            if (" " in part or part.startswith("--")) and normalized_words(part) not in old_text:
                phrase = _longest_shared_phrase(normalized_words(part), expected)
                if phrase and phrase not in old_text:
                    yield phrase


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


def _symbols(sources: list[ChangedFile], tests: list[ChangedFile]) -> list[str]:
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
