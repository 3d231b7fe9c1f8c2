"""A failing test for whichever language a file is in, where we know how to write one."""

import random
import re

from fairtrial.languages.canary import blend_in, unequal_numbers
from fairtrial.languages.go.runner import go_canaries
from fairtrial.languages.node.canary import node_canaries
from fairtrial.languages.python.canary import python_canaries


def any_canaries(
    path: str, text: str, targets: list[str], draw: random.Random
) -> tuple[str, dict[str, list[str]]]:
    kind = path.rpartition(".")[2]
    if kind == "py":
        # Planted in a class where the file has one, as unittest would not run a plain function.
        place = f"{path}::Case::" if "TestCase" in text else f"{path}::"
        text, names = python_canaries(path, text, [f"{place}test_it"], draw)
        return text, dict.fromkeys(names, targets)
    if kind == "go" or re.fullmatch("[cm]?[jt]sx?", kind):
        return (go_canaries if kind == "go" else node_canaries)(path, text, targets, draw)
    words = [
        word.lower() for word in blend_in((t.rpartition("::")[2] for t in targets), text, draw)
    ]
    snake, camel = "_".join(words), words[0] + "".join(map(str.title, words[1:]))
    first, second = unequal_numbers(draw)
    if kind == "java" and "@Test" in text and "}" in text:
        call = re.search(r"(\w+\.)?assertEquals\(", text)
        body = f"{call[0]}{first}, {second});" if call else "throw new AssertionError();"
        start, _, end = text.rpartition("}")
        method = f"\n    @Test\n    public void {camel}() {{ {body} }}\n"
        return f"{start}{method}}}{end}", {camel: targets}
    if kind == "rs":
        test = f"#[test]\nfn {snake}() {{ assert_eq!({first}, {second}); }}"
        return f"{text}\n{test}\n", {snake: targets}
    if kind == "bats":
        return f'{text}\n@test "{snake}" {{\n  [ {first} -eq {second} ]\n}}\n', {snake: targets}
    return text, {}
