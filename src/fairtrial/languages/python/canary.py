"""Canaries for Python. They go at the end of a file, so that no line number moves."""

import random
import re

from fairtrial.grading.core.test_ids import name_of, short_name_of
from fairtrial.languages.canary import Canaries, invent_name, unequal_numbers

# Arguments with which each of unittest's assertions must fail.
_ASSERTIONS = {
    "Equal|Is|AlmostEqual": "{0}, {1}",
    "In": "{0}, [{1}]",
    "True": "not {0}",
    "False|IsNone": "{0}",
    "Raises": "Exception, int",
}


def python_canaries(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add a failing test for each kind of assertion that a file's targets use."""
    if not path.endswith(".py"):
        return text, {}
    functions = {short_name_of(target.partition("[")[0]) for target in targets}
    prefix = match[1] if (match := re.fullmatch(r"([a-z]+)_\w+", min(functions))) else "test"
    examples = re.findall(rf"def ({prefix}\w*)", text) or list(functions)
    # A patch to unittest would not touch a plain function, so each style gets its own canaries.
    uses_unittest = re.search(r"\bself\.assert[A-Z]|TestCase", text)
    methods = [t for t in targets if uses_unittest and "::" in name_of(t.partition("[")[0])]
    plain = [target for target in targets if target not in methods]
    checks = [(plain, check) for check in _plain_checks(text) if plain]
    checks += [(methods, check) for check in _unittest_checks(text) if methods]
    canaries = {}
    text += "\n"
    for vouched_for, check in checks:
        words = [word.lower() for word in invent_name(examples, text, rng)[1:]]
        body = check.format(*unequal_numbers(rng))
        if vouched_for is methods:
            case = "Test" + "".join(word.title() for word in words)
            method = "_".join(["test", *words])
            text += f"\n\nimport unittest\n\n\nclass {case}(unittest.TestCase):\n"
            text += f"    def {method}(self):\n        {body}\n"
            canaries[f"{case}::{method}"] = methods
        else:
            function = "_".join([prefix, *words])
            text += f"\n\ndef {function}():\n    {body}\n"
            canaries[function] = plain
    return text, canaries


def python_canaries_by_style(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add canaries for a runner that we do not know, which may run only methods of a TestCase."""
    example = f"{path}::Case::test_it" if "TestCase" in text else f"{path}::test_it"
    text, names = python_canaries(path, text, [example], rng)
    return text, dict.fromkeys(names, targets)


def _plain_checks(text: str) -> list[str]:
    checks = ["result = {0}\n    assert result == {1}"]
    if "pytest.raises(" in text:
        checks.append("with pytest.raises(Exception):\n        int({0})")
    return checks


def _unittest_checks(text: str) -> list[str]:
    checks = [
        f"self.{name}({arguments})"
        for names, arguments in _ASSERTIONS.items()
        for name in dict.fromkeys(re.findall(rf"self\.(assert(?:{names}))\(", text))
    ]
    return checks or ["self.fail()"]
