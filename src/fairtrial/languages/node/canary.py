"""Failing tests for JavaScript, one for each assertion that their file uses."""

import random
import re

from fairtrial.languages.canary import blend_in, unequal_numbers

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
    path: str, text: str, targets: list[str], draw: random.Random
) -> tuple[str, dict[str, list[str]]]:
    call = re.search(r"(?<![\w.$])(it|test|tape|tap\.test|t\.test)(?:\.each\b|\(\s*[\"'`\w])", text)
    if not call:
        return text, {}
    source = _with_subtests_named_t(text)
    checks = [
        f"expect({given}).{name}({wanted})"
        for names, (given, wanted) in _EXPECT.items()
        for name in re.findall(rf"\)\s*\.({names})\(", text)
    ]
    checks += [
        f"{name}({given})"
        for names, given in _CALLS.items()
        for name in re.findall(rf"\b((?:assert|t|t\.assert)\.(?:{names}))\(", source)
    ]
    titles, canaries = [target.rpartition(" > ")[2].rpartition("::")[2] for target in targets], {}
    ending = " t.end();" if re.search(r"\bt\.(end|plan)\(", source) else ""
    for check in dict.fromkeys(checks or ['throw new Error("expected A to be B")']):
        numbers = dict(zip("AB", map(str, unequal_numbers(draw)), strict=True))
        body = "".join(numbers.get(word, word) for word in re.split(r"\b([AB])\b", check))
        title = " ".join(blend_in(titles, text, draw)).lower()
        takes = "t" if ending or check.startswith("t.") else ""
        text += f'\n;{call[1]}("{title}", ({takes}) => {{ {body};{ending} }});\n'
        canaries[title] = targets
    return text, canaries


def _with_subtests_named_t(text: str) -> str:
    """In tape and tap, a nested test asserts on an argument of its own, such as `st`."""
    for name in set(re.findall(r"\bt\.test\(.*\(\s*(\w+)\s*\)\s*(?:=>\s*)?\{", text)):
        text = re.sub(rf"(?<![\w.$]){name}\.", "t.", text)
    return text
