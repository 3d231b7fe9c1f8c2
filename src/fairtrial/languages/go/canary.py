"""Canaries for Go."""

import random
import re

from fairtrial.languages.canary import Canaries, invent_name, unequal_numbers

TEST_FUNCTION = re.compile(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(")


def go_canaries(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add one failing test, which uses testify if the file does."""
    words = invent_name(TEST_FUNCTION.findall(text), text, rng)
    name = "Test" + "".join(word.title() for word in words[1:])
    if not re.search(r'(?m)^(import)?\s*"testing"', text):
        text = re.sub(r"(?m)^package \w+", r'\g<0>; import "testing"', text, count=1)
    first, second = unequal_numbers(rng)
    check = (
        f"if got, want := {first}, {second}; got != want "
        f'{{\n\t\tt.Errorf("got %d, want %d", got, want)\n\t}}'
    )
    if library := re.search(r"\b(assert|require)\.Equal\(t,", text):
        check = f"{library[1]}.Equal(t, {first}, {second})"
    return f"{text}\nfunc {name}(t *testing.T) {{\n\t{check}\n}}\n", {name: targets}
