"""Reading source code that has no grammar here, by patterns that suit many languages."""

import re
from collections import defaultdict

from fairtrial.languages.syntax import Definition, on_one_line

_DEFINITIONS = (
    r"func (\w+)[(\[]",
    r"(?:export |pub(?:\(crate\))? |default |declare |abstract |async |public |final )*"
    r"(?:function\*?|class|interface|type|enum|struct|trait|fn|def) +(\w+)",
    r"(?:export |pub )?(?:const|let|var|static) +(\w+)\b",
    # A method, and a function in the style of C.
    r"(?:\t| {2,4})(?:(?:public|private|protected|static|async|get|set|final) )*"
    r"(?:[\w<>\[\]]+ )?(\w+)\([^;]*\)[^;=()]*\{$",
    r"[a-z][\w ]*[ *](\w+)\([^;]*\)\s*\{?$",
)
_KEYWORDS = {"if", "for", "while", "switch", "catch", "function", "return", "constructor"}
# A test's first line, and those after it that are blank, indented further or close a bracket.
_TEST = re.compile(
    r"^([ \t]*)(?:(?:def|func) (\w+)|(?:it|test)(?:\.\w+)?\(\s*[\"'`](.+?)[\"'`],).*"
    r"(?:\n(?:\1[ \t)\]}].*)?$)*",
    re.M,
)
_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|`([^`]*)`""", re.S
)
_MAX_LINE_LENGTH = 400
_MAX_SIGNATURE_LINES = 12


class GenericSyntax:
    """The `Syntax` of every language that has none of its own."""

    def definitions(self, path: str, text: str) -> dict[str, Definition]:
        definitions = {}
        lines = text.splitlines()
        for number, line in enumerate(lines):
            matches = [re.match(pattern, line[:_MAX_LINE_LENGTH]) for pattern in _DEFINITIONS]
            if names := [match[1] for match in matches if match and match[1] not in _KEYWORDS]:
                signature = _signature(lines[number : number + _MAX_SIGNATURE_LINES])
                is_class = signature.startswith("class")
                definitions[names[0]] = Definition(names[0], signature, is_class=is_class)
        return definitions

    def tests(self, path: str, text: str) -> dict[str, str]:
        tests: dict[str, str] = defaultdict(str)
        for match in _TEST.finditer(text):
            tests[match[2] or match[3]] += match[0].rstrip() + "\n"
        return dict(tests)

    def shared_code(self, path: str, text: str) -> list[str]:
        return [text]

    def strings(self, path: str, text: str) -> list[str]:
        return [part for groups in _COMMENT_OR_STRING.findall(text) for part in groups if part]

    def without_comments(self, path: str, text: str) -> str:
        return re.sub(r"(?m)(^|[ \t])(#|//) .*", "", text)

    def code(self, path: str, text: str) -> str:
        return "".join(re.sub(r"(?s)/\*.*?\*/|(?<![:\"'])//[^\n]*", "", text).split())

    def dependencies(self, path: str, text: str) -> list[str]:
        return []


def _signature(lines: list[str]) -> str:
    """Return the definition that the lines start with, up to its body or value."""
    first_line = lines[0]
    text = " ".join(lines) if "(" in first_line else first_line
    assigns_function = re.search(r"= *(async )?(function\b|\()", first_line)
    body_starts = ("{", ";", "`", "=>" if assigns_function else "=")
    depth = 0
    for position, character in enumerate(text):
        if depth == 0 and text.startswith(body_starts, position):
            return on_one_line(text[:position])
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
    return on_one_line(first_line)
