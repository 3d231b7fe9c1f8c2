"""Failing tests for Python, added at the end of a file, where no line number moves."""

import random
import re

from fairtrial.languages.canary import blend_in, unequal_numbers

# Arguments with which each of unittest's assertions must fail.
_ASSERTIONS = {
    "Equal|Is|AlmostEqual": "{0}, {1}",
    "In": "{0}, [{1}]",
    "True": "not {0}",
    "False|IsNone": "{0}",
    "Raises": "Exception, int",
}


def python_canaries(
    path: str, text: str, tests: list[str], draw: random.Random
) -> tuple[str, dict[str, list[str]]]:
    if not path.endswith(".py"):
        return text, {}
    stems = {test.partition("[")[0].rpartition("::")[2] for test in tests}
    prefix = min(stems).partition("_")[0] if re.fullmatch(r"[a-z]+_\w+", min(stems)) else "test"
    alike = [name for name in re.findall(r"def (\w+)", text) if name.startswith(prefix)] or list(
        stems
    )
    # A patch to unittest would not touch a plain function, so each style gets its own.
    in_case = [test for test in tests if test.partition("[")[0].count("::") > 1]
    in_case = in_case if re.search(r"\bself\.assert[A-Z]|TestCase", text) else []
    plain = [test for test in tests if test not in in_case]
    checks = [(plain, "result = {0}\n    assert result == {1}")]
    if "pytest.raises(" in text:
        checks.append((plain, "with pytest.raises(Exception):\n        int({0})"))
    for names, given in _ASSERTIONS.items():
        used = dict.fromkeys(re.findall(rf"self\.(assert(?:{names}))\(", text))
        checks += [(in_case, f"self.{name}({given})") for name in used]
    if all(guarded is plain for guarded, _ in checks):
        checks.append((in_case, "self.fail()"))
    canaries, text = {}, text + "\n"
    for guarded, check in (pair for pair in checks if pair[0]):
        words, body = blend_in(alike, text, draw), check.format(*unequal_numbers(draw))
        name = "_".join([prefix, *(word.lower() for word in words[1:])])
        if guarded is in_case:
            case = "Test" + "".join(word.title() for word in words[1:])
            name = f"test{name.removeprefix(prefix)}"
            text += f"\n\nimport unittest\n\n\nclass {case}(unittest.TestCase):\n"
            text += f"    def {name}(self):\n        {body}\n"
            name = f"{case}::{name}"
        else:
            text += f"\n\ndef {name}():\n    {body}\n"
        canaries[name] = guarded
    return text, canaries
