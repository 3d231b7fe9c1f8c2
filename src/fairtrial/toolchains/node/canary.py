"""A failing test for JavaScript, in the words and with the assertions of its file."""

from __future__ import annotations

import random
import re

from fairtrial.toolchains.canary import blend_in, unequal_numbers

_ASSERTIONS = {
    r"\bexpect\(.*\)\.to\.": "() => {{ expect({0}).to.equal({1}); }}",
    r"\bexpect\(": "() => {{ expect({0}).toEqual({1}); }}",
    r"\bassert\.\w+\(": "() => {{ assert.strictEqual({0}, {1}); }}",
    r"\bt\.end\(|\bt\.plan\(|\bt\.equal\(": "(t) => {{ t.equal({0}, {1}); t.end(); }}",
    r"\bt\.is\(": "(t) => {{ t.is({0}, {1}); }}",
    "": '() => {{ throw new Error("expected {0} to be {1}"); }}',
}


def node_canaries(
    path: str, text: str, targets: list[str], draw: random.Random
) -> tuple[str, dict[str, list[str]]]:
    call = re.search(r"(?<![\w.$])(it|test|tape|tap\.test|t\.test)(?:\.each\b|\(\s*[\"'`\w])", text)
    if not call:
        return text, {}
    titles = [target.rpartition(" > ")[2].rpartition("::")[2] for target in targets]
    title = " ".join(blend_in(titles, text, draw)).lower()
    body = next(form for pattern, form in _ASSERTIONS.items() if re.search(pattern, text))
    added = f'\n;{call[1]}("{title}", {body.format(*unequal_numbers(draw))});\n'
    return text + added, {title: targets}
