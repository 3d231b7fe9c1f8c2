"""Failing tests for Python, added at the end of a file, where no line number moves."""

from __future__ import annotations

import random
import re

from fairtrial.toolchains.canary import blend_in, unequal_numbers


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
    canaries, text = {}, text + "\n"
    for guarded in filter(None, (in_case, [test for test in tests if test not in in_case])):
        words = blend_in(alike, text, draw)
        name = "_".join([prefix, *(word.lower() for word in words[1:])])
        first, second = unequal_numbers(draw)
        if guarded is in_case:
            case = "Test" + "".join(word.title() for word in words[1:])
            name = f"test{name.removeprefix(prefix)}"
            text += f"\n\nimport unittest\n\n\nclass {case}(unittest.TestCase):\n"
            text += f"    def {name}(self):\n        self.assertEqual({first}, {second})\n"
            name = f"{case}::{name}"
        else:
            text += f"\n\ndef {name}():\n    result = {first}\n    assert result == {second}\n"
        canaries[name] = guarded
    return text, canaries
