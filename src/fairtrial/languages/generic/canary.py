"""Canaries for languages that have no folder of their own: Java, Rust and Bats."""

import random
import re

from fairtrial.grading.core.test_ids import short_name_of
from fairtrial.languages.canary import Canaries, invent_name, unequal_numbers


def generic_canaries(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add one failing test to a file, if we know how to write one in its language."""
    words = [word.lower() for word in invent_name(map(short_name_of, targets), text, rng)]
    name = "_".join(words)
    first, second = unequal_numbers(rng)
    if path.endswith(".java") and "@Test" in text and "}" in text:
        name = words[0] + "".join(word.title() for word in words[1:])
        call = re.search(r"(\w+\.)?assertEquals\(", text)
        body = f"{call[0]}{first}, {second});" if call else "throw new AssertionError();"
        start, _, end = text.rpartition("}")
        text = f"{start}\n    @Test\n    public void {name}() {{ {body} }}\n}}{end}"
    elif path.endswith(".rs"):
        text += f"\n#[test]\nfn {name}() {{ assert_eq!({first}, {second}); }}\n"
    elif path.endswith(".bats"):
        text += f'\n@test "{name}" {{\n  [ {first} -eq {second} ]\n}}\n'
    else:
        return text, {}
    return text, {name: targets}
