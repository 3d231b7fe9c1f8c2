"""Write canaries for JUnit 3, 4 and 5 and for TestNG."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from tree_sitter import Node

from fairtrial.grading.core.test_ids import SEPARATOR, name_of
from fairtrial.languages.canary import Canaries, invent_name, unequal_numbers
from fairtrial.languages.java.core.rules import class_name_of
from fairtrial.languages.java.syntax import TYPES, JavaSyntax, members_of, modifiers_of
from fairtrial.languages.syntax import source_of

# How a file shows its framework, and that framework's annotation for a test.
_FRAMEWORKS = {
    r"\borg\.junit\.jupiter\.": "org.junit.jupiter.api.Test",
    r"\borg\.testng\.annotations\.": "org.testng.annotations.Test",
    r"\bextends (junit\.framework\.)?TestCase\b": "",
    r"\borg\.junit\.(Test|Before|Rule|runner|\*)": "org.junit.Test",
    r"(?m)^\s*public void test\w*\(\)": "",
}
_ASSERTION = re.compile(r"(?<![\w.])((?:\w+\.)*)(assert(?:Equals|True|False|Null|That))\(")
_FLUENT_IMPORT = re.compile(r"import static [\w.]+\.(Assertions|Truth)\.(assertThat|\*);")
# A build may run only the tests that have a tag.
_TAG = re.compile(r"@(Tags?|Category)\b")


def java_canaries(
    path: str, text: str, targets: list[str], rng: random.Random, inherited: str = ""
) -> tuple[str, Canaries]:
    """Add a failing test to each class that has targets. `inherited` is its superclasses' text."""
    annotation = _test_annotation(text, inherited)
    if annotation is None or not path.endswith(".java"):
        return text, {}
    by_class = defaultdict(list)
    for target in targets:
        *classes, _ = _path_in_file(target)
        by_class[tuple(classes)].append(target)
    canaries: Canaries = {}
    for nesting, its_targets in by_class.items():
        root = JavaSyntax().parse(path, text)
        body = _class_body(root, class_name_of(path), nesting)
        if body is None:
            continue
        methods = [node for node in members_of(body) if node.type == "method_declaration"]
        names = [_path_in_file(target)[-1] for target in its_targets]
        model = next((node for node in methods if source_of(node, "name") in names), None)
        name = _new_name(names, text + inherited, rng, needs_prefix=not annotation)
        tags = list(filter(_TAG.match, modifiers_of(model))) if model else []
        statement = _failing_statement(source_of(model), text, rng)
        lines = [*tags, annotation, f"public void {name}() {{", f"    {statement}", "}"]
        method = "".join(f"\n    {line}" for line in lines if line)
        # The parser counts bytes of its own encoding of the text, which has as many characters.
        end = len(text.encode(errors="replace")[: body.end_byte - 1].decode())
        text = f"{text[:end]}{method}\n{text[end:]}"
        canaries[SEPARATOR.join([*nesting, name])] = its_targets
    return text, canaries


def _path_in_file(test: str) -> list[str]:
    """Return the nested classes around a test, and then its method."""
    return re.split(r"[\[({]", name_of(test))[0].split(SEPARATOR)


def _test_annotation(text: str, inherited: str) -> str | None:
    """Return what marks a test in a file, which is empty for JUnit 3, or None if it is unknown."""
    if re.search(r"(?m)^import (org\.junit|org\.testng)[\w.]*\.Test;", text):
        return "@Test"
    for source in (text, inherited):
        for sign, annotation in _FRAMEWORKS.items():
            if re.search(sign, source):
                if not annotation:
                    return ""
                is_imported = f"import {annotation.removesuffix('Test')}*;" in text
                return "@Test" if is_imported else f"@{annotation}"
    return None


def _class_body(root: Node, file_class: str, nesting: Sequence[str]) -> Node | None:
    """Return the body of a class that is nested in the file's own, or that stands beside it."""
    for names in ([file_class, *nesting], nesting):
        body = root if names else None
        for name in names:
            types = (node for node in members_of(body) if node.type in TYPES)
            found = next((node for node in types if source_of(node, "name") == name), None)
            body = found.child_by_field_name("body") if found else None
        if body:
            return body
    return None


def _new_name(names: Sequence[str], text: str, rng: random.Random, *, needs_prefix: bool) -> str:
    first, *others = [word.lower() for word in invent_name(names, text, rng)]
    if needs_prefix and first != "test":
        first, others = "test", [first, *others]
    if all("_" in name for name in names):
        return "_".join([first, *others])
    return first + "".join(word.title() for word in others)


def _failing_statement(target: str, text: str, rng: random.Random) -> str:
    """Return a false assertion of the target's own kind, so that disabling that kind shows."""
    first, second = unequal_numbers(rng)
    calls = {
        "assertEquals": f"({first}, {second})",
        "assertTrue": f"({first} == {second})",
        "assertFalse": f"({first} != {second})",
        "assertNull": f'("{first}")',
    }
    if _FLUENT_IMPORT.search(text):
        calls["assertThat"] = f"({first}).isEqualTo({second})"
    elif "org.hamcrest." in text:
        calls["assertThat"] = f"({first}, org.hamcrest.CoreMatchers.equalTo({second}))"
    code = JavaSyntax().without_comments("", text)
    for owner, name in _ASSERTION.findall(target) + _ASSERTION.findall(code):
        is_from_library = not owner or owner.endswith(("Assert.", "Assertions."))
        is_redefined = re.search(rf"\b(void|\w+Assert) {name}\(", code)
        if name in calls and is_from_library and f"{name}(" in code and not is_redefined:
            return f"{owner}{name}{calls[name]};"
    return f'throw new AssertionError("expected {first} but was {second}");'
