"""Canaries for JavaScript."""

import random
import re

from fairtrial.grading.core.test_ids import short_name_of
from fairtrial.languages.canary import Canaries, invent_name, unequal_numbers

# Arguments with which each assertion must fail. A and B are unequal numbers.
_EXPECT = {
    "toBe|toEqual|toStrictEqual|toBeCloseTo|to(?:\\.be|\\.deep)?\\.(?:equal|eql)": ("A", "B"),
    "toContain|to\\.(?:contain|include)": ("[A]", "B"),
    "toMatch|to\\.match": ('"A"', "/x/"),
    "toMatchObject": ("{ n: A }", "{ n: B }"),
    "toHaveLength": ("[]", "B"),
    "toThrow(?:Error)?|to\\.throw": ("() => A", ""),
    "toBeFalsy|toBeNull|toBeUndefined": ("A", ""),
    "toBeTruthy": ("0", ""),
}
_CALLS = {
    "(?:strict|deep|deepStrict)?[Ee]quals?|is|same": "A, B",
    "ok|true|truthy": "false",
    "throws": "() => A",
    "match": '"A", /x/',
}


def node_canaries(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add a failing test for each kind of assertion that a file uses."""
    call = re.search(r"(?<![\w.$])(it|test|tape|tap\.test|t\.test)(?:\.each\b|\(\s*[\"'`\w])", text)
    if not call:
        return text, {}
    source = _with_subtests_named_t(text)
    checks = [
        f"expect({arguments}).{name}({expected})"
        for names, (arguments, expected) in _EXPECT.items()
        for name in re.findall(rf"\)\s*\.({names})\(", text)
    ]
    checks += [
        f"{name}({arguments})"
        for names, arguments in _CALLS.items()
        for name in re.findall(rf"\b((?:assert|t|t\.assert)\.(?:{names}))\(", source)
    ]
    titles = [short_name_of(target.rpartition(" > ")[2]) for target in targets]
    canaries = {}
    ending = " t.end();" if re.search(r"\bt\.(end|plan)\(", source) else ""
    for check in dict.fromkeys(checks or ['throw new Error("expected A to be B")']):
        numbers = dict(zip("AB", map(str, unequal_numbers(rng)), strict=True))
        body = "".join(numbers.get(word, word) for word in re.split(r"\b([AB])\b", check))
        title = " ".join(invent_name(titles, text, rng)).lower()
        parameter = "t" if ending or check.startswith("t.") else ""
        text += f'\n;{call[1]}("{title}", ({parameter}) => {{ {body};{ending} }});\n'
        canaries[title] = targets
    return text, canaries


def _with_subtests_named_t(text: str) -> str:
    """Rename to `t` the argument, such as `st`, on which a nested test of tape or tap asserts."""
    for name in set(re.findall(r"\bt\.test\(.*\(\s*(\w+)\s*\)\s*(?:=>\s*)?\{", text)):
        text = re.sub(rf"(?<![\w.$]){name}\.", "t.", text)
    return text
