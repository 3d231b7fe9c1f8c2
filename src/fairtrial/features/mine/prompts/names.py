"""The names, signatures and keys that a fix adds or changes, and that its hidden tests use."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fairtrial.features.mine.prompts.changed_files import ChangedFile
from fairtrial.languages.syntax import Definition
from fairtrial.selection.fairness import mentions_name

_KEY = r"([A-Za-z][\w-]{2,})"
# As in {"key": 1}, body["key"], "key" in body, body.get("key") and { key: 1 }.
_QUOTED_KEY = re.compile(
    rf"""["']{_KEY}["'](?=\s*:\s|\s+in\s)|(?:[\w)\]]\[|\.get\(|Property\()["']{_KEY}["']"""
)
_BARE_KEY = re.compile(r"(?m)(?:[{,]|^)\s*([a-z]\w{2,}):\s")
_PROPERTY = re.compile(r"\.([a-z]\w{2,})\b(?!\()")
_HAS_BARE_KEYS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_BRACKETS = re.compile(r"\([^()\[\]{}]*\)|\[[^()\[\]{}]*\]|\{[^()\[\]{}]*\}")
_LONGEST_CALL = 2000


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
        is_attribute = definition.field_of or (definition.is_member and not definition.is_callable)
        return bool(is_attribute) and definition.name.startswith("_")

    def is_stated_in(self, prompt: str) -> bool:
        """Whether a prompt says enough. A new function's name does not say how to call it."""
        name = self.definition.name
        if self.definition.field_of:  # Its name may well be an ordinary word.
            return self.definition.signature in prompt
        if self.words == (name,) and self.definition.takes_arguments:
            return bool(re.search(rf"\b{re.escape(name)}\([^)]", prompt))
        return bool(self.words) and all(mentions_name(prompt, word) for word in self.words)


def required_names(
    sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]
) -> Iterator[RequiredName]:
    """Yield the definitions that the fix adds or changes, and that new lines of the tests use."""
    test_code = "\n".join(file.added_code for file in tests)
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
                if is_used and _is_reached(new, test_code) and not is_moved:
                    yield RequiredName(file.path, new, (new.name,))
                elif new.field_of not in old_names and _is_called(new.field_of, test_code):
                    yield RequiredName(file.path, new, ())  # It can be given by its position.
            elif passed := _new_keywords_passed(old, new, test_code):
                yield RequiredName(file.path, new, passed)
            elif is_used and _callers_must_change(old, new, test_code):
                yield RequiredName(file.path, new, ())


def mocked_imports(
    sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]
) -> Iterator[RequiredName]:
    """Yield the imports that the fix adds and a test replaces, as in patch("app.module.name")."""
    dotted = [text.split(".") for file in tests for text in file.added_strings if " " not in text]
    for file in sources:
        module = file.path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
        names = {name for parts in dotted for owner, name in pairwise(parts) if owner == module}
        for name in sorted(filter(str.isidentifier, names)):
            line = re.search(rf"(?m)^(from \S+ )?import (.*[ ,])?{name}(,.*)?$", file.new)
            if line and not mentions_name(file.old, name):
                yield RequiredName(file.path, Definition(name, line[0]), (name,))


def _is_called(name: str, code: str) -> bool:
    return bool(name and re.search(rf"\b{re.escape(name)}\(", code))


def _is_reached(new: Definition, code: str) -> bool:
    """Return whether code that has a name has it in a way that can mean this definition."""
    name = re.escape(new.name)
    if not new.is_member or new.owner or re.search(rf"([.\"']|::){name}\b", code):
        return True
    return bool(new.field_of and re.search(rf"[(,]\s*{name}=(?!=)|^\s*{name}=(?!=)", code, re.M))


def _new_keywords_passed(old: Definition, new: Definition, code: str) -> tuple[str, ...]:
    added = sorted((new.keywords or frozenset()).difference(old.keywords or ()))
    return tuple(key for key in added if re.search(rf"\b{key}\s*=(?!=)", code))


def _callers_must_change(old: Definition, new: Definition, code: str) -> bool:
    """Return whether a definition now takes or gives something else, as far as some code shows."""
    if old == new or new.field_of:
        return False
    if new.is_class:
        return new.types != old.types
    (old_start, old_result), (new_start, new_result) = map(_around_parameters, (old, new))
    # A result's type that is only written down for the first time has not changed.
    if new.is_callable and (old_start != new_start or old_result not in ("", new_result)):
        return True
    if new.keywords is None:
        return new.signature.count(",") != old.signature.count(",") or new.types != old.types
    most = max(_positional_arguments(new.name, code), default=0)
    return new.positions[:most] != old.positions[:most]


def _around_parameters(definition: Definition) -> tuple[str, str]:
    """Return the parts of a signature before its name and after its parameters."""
    start, _, rest = definition.signature.partition(f"{definition.name}(")
    depth = 1
    for position, character in enumerate(rest):
        depth += (character == "(") - (character == ")")
        if not depth:
            return start, rest[position + 1 :]
    return "", ""


def _positional_arguments(name: str, code: str) -> Iterator[int]:
    """Yield how many arguments each call of a function gives by position."""
    code = re.sub(r"\"(?:[^\"\\\n]|\\.)*\"|'(?:[^'\\\n]|\\.)*'", "text", code)
    for call in re.finditer(rf"\b{re.escape(name)}\(", code):
        rest, count = code[call.end() : call.end() + _LONGEST_CALL], 1
        while count:
            rest, count = _BRACKETS.subn("part", rest)
        arguments = rest.partition(")")[0].split(",")
        yield sum(bool(text.strip()) and not re.match(r"\s*\w+=", text) for text in arguments)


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


def required_keys(
    sources: Sequence[ChangedFile], tests: Sequence[ChangedFile]
) -> Iterator[RequiredName]:
    """Yield the keys of options and results that are new to both the fix and its tests."""
    known = {word for file in (*sources, *tests) for word in re.findall(r"[\w-]+", file.old)}
    keys_in_tests = {key for file in tests for key in _keys_in(file)}
    read_by_tests = {key for file in tests for key in _properties_in(file)}
    for file in sources:
        keys = _keys_in(file)
        given = keys_in_tests & (keys | _properties_in(file) | file.added_strings)
        for key in sorted((given | (read_by_tests & keys)) - known):
            yield RequiredName(file.path, Definition(key, key), (key,))


def _keys_in(file: ChangedFile) -> set[str]:
    code = file.added_code if file.is_code else ""
    keys = {first or second for first, second in _QUOTED_KEY.findall(code)}
    return keys.union(_BARE_KEY.findall(code)) if file.path.endswith(_HAS_BARE_KEYS) else keys


def _properties_in(file: ChangedFile) -> set[str]:
    return set(_PROPERTY.findall(file.added_code)) if file.path.endswith(_HAS_BARE_KEYS) else set()
