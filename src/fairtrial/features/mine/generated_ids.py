"""Find the targets whose ids are made from the fix or the clock, and the families that hold them.

Another right fix, or another day, gives such a test another id.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from fairtrial.files.trees import Changes, Tree, folder_and_parents, read_text
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.roles import Role
from fairtrial.grading.core.test_ids import ANY_CASE, SEPARATOR, group_of, parameterised_family

_TITLE_SEPARATOR = re.compile(f"({SEPARATOR}| > )")
# A string on one line, and any `+` that joins it to what stands before or after it.
_STRING = re.compile(r"""(\+\s*)?(["'`])((?:\\.|(?!\2)[^\\\n])*)\2(\s*\+)?""")
_PLACEHOLDER = re.compile(r"[$#]?\{[^}]*\}|\$[\w.#]+|%[a-z#]")
_TAP_RESULT = re.compile(r"^(not )?ok \S+ (- )?")
_WORD = re.compile(r"[^\W_]+")
_DATE_OR_TIME = re.compile(r"\d\d:\d\d|\d+[-/.]\d+[-/.]\d+|(?<!\d)(?:20\d\d|\d{8,})(?!\d)")


@dataclass(frozen=True)
class Case:
    """A test as one of a `family`. Its `label` is the part of its id that the family leaves open.

    Without `has_template`, nothing in the tests' text shows that the label is filled in.
    """

    family: str
    label: str
    has_template: bool


@dataclass(frozen=True)
class GeneratedIds:
    """Tells which ids are generated, for a change with this `fix` and these `test_files`."""

    base: Tree
    reference: Tree
    fix: Changes
    test_files: Sequence[str]
    role: Callable[[str, Tree], Role]

    def case_of(self, test: str) -> Case | None:
        """Return a test as a case of its family, or None if the tests spell out its whole id."""
        if family := parameterised_family(test):
            return Case(family, test[family.index(ANY_CASE) :].removesuffix("]"), True)
        text = self._text_of(test)
        file = test[: len(group_of(test) + SEPARATOR)] if SEPARATOR in test else ""
        parts = _TITLE_SEPARATOR.split(test.removeprefix(file))
        labels = []
        has_template = False
        for index in range(0, len(parts), 2):
            title = re.escape(parts[index])
            if not re.search(rf"""["'`]{title}["'`]\s*[,{{]|(?<![\w'"`]){title}\s*[({{]""", text):
                parts[index], label = _best_template(parts[index], text)
                has_template |= parts[index] != ANY_CASE
                labels.append(label)
        return Case(file + "".join(parts), " ".join(labels), has_template) if labels else None

    def families(self, tests: Collection[str], before: TestReport) -> dict[str, str]:
        """Return the family of each test whose id is generated, given a run without the fix."""
        families = {}
        for test in tests:
            is_new = before.status(test) == "missing"
            case = self.case_of(test) if is_new or _clock_readings(test) else None
            if case is None:
                continue
            text = self._text_of(test)
            reads_clock = any(reading not in text for reading in _clock_readings(case.label))
            if reads_clock or (is_new and self._is_from_fix(case, text, before)):
                families[test] = case.family
        return families

    def _is_from_fix(self, case: Case, text: str, before: TestReport) -> bool:
        """Whether an id that is absent without the fix was made by it, and not just unreached."""
        unwritten = set(_WORD.findall(case.label)) - {*_WORD.findall(text), *self._helper_words}
        if case.label in self._added_strings:
            return True
        if case.has_template:
            return bool(unwritten or before.cases_of(case.family))
        return not unwritten.isdisjoint(self._added_words)

    def _text_of(self, test: str) -> str:
        """Return the text that may spell out a test's id, with its quotes unescaped."""
        files = [group_of(test)] if group_of(test) in self.test_files else self.test_files
        text = "\n".join(read_text(self.reference, file) for file in files)
        return re.sub(r"""\\(["'`\\])""", r"\1", text)

    @cached_property
    def _helper_words(self) -> set[str]:
        """The words of the helpers beside and above the test files, such as conftest.py."""
        folders = {
            f for path in self.test_files for f in folder_and_parents(posixpath.dirname(path))
        }
        nearby = [path for path in self.reference.paths if posixpath.dirname(path) in folders]
        helpers = [
            path for path in nearby if self.role(path, self.reference) in ("hook", "support")
        ]
        return {word for path in helpers for word in _WORD.findall(read_text(self.reference, path))}

    @cached_property
    def _added_text(self) -> str:
        """The lines and the paths that the fix adds."""
        added = [path for path in self.fix if not self.base.get(path)]
        for path in self.fix:
            old_lines = set(read_text(self.base, path).splitlines())
            added += set(read_text(self.reference, path).splitlines()) - old_lines
        return "\n".join(added)

    @cached_property
    def _added_words(self) -> set[str]:
        return set(_WORD.findall(self._added_text))

    @cached_property
    def _added_strings(self) -> set[str]:
        return {match[3] for match in _STRING.finditer(self._added_text)}


def _best_template(title: str, text: str) -> tuple[str, str]:
    """Return the string in a test file that a title was filled in from, and what was filled in."""
    best, label = ANY_CASE, title
    longest = 0
    for joined_before, _, string, joined_after in _STRING.findall(text):
        pieces = _PLACEHOLDER.split(_TAP_RESULT.sub("", string))
        pieces = [""] * bool(joined_before) + pieces + [""] * bool(joined_after)
        length = len("".join(pieces))
        if len(pieces) == 1 or length <= longest or not all(piece in title for piece in pieces):
            continue
        if match := re.fullmatch("(.*)".join(map(re.escape, pieces)), title, re.S):
            best, label, longest = ANY_CASE.join(pieces), " ".join(match.groups()), length
    return best, label


def _clock_readings(text: str) -> list[str]:
    """Return the parts of a text that may have been read from the clock."""
    today = datetime.now(UTC).strftime("%A %B").split()
    return _DATE_OR_TIME.findall(text) + [name for name in today if name in text]
