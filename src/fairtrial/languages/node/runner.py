"""Start a JavaScript test runner as `npm test` would, with canaries and a report we can read."""

import functools
import random
import re
import shlex
from collections.abc import Sequence
from importlib import resources

from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER
from fairtrial.files.trees import File, Tree, from_folder, is_under, prefix_paths, read_text
from fairtrial.grading.core.roles import guess_role
from fairtrial.grading.core.test_ids import is_family, name_of, short_name_of
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.canary import Canaries, invent_name, plant_canaries, unequal_numbers
from fairtrial.languages.node.core import REPORT, NodeReportReader, NodeRules
from fairtrial.languages.node.project import NodeProject, Script
from fairtrial.records.task import Environment

_HERE = f"{HOME}/{RUN_FOLDER}"
_REPORT = f"{HOME}/{REPORT}"
# What makes each runner write a report, run every test and then exit.
_OPTIONS = {
    "jest": f"--json --outputFile={_REPORT} --ci --coverage=false --bail=0 --forceExit "
    "--watchman=false",
    "vitest": f"--reporter=json --outputFile={_REPORT} --coverage.enabled=false",
    "mocha": f"--reporter {_HERE}/mocha.cjs --exit --no-bail --no-parallel",
    "node:test": f"--test --test-reporter={_HERE}/builtin.mjs "
    f"--test-reporter-destination={_REPORT}",
}
_TITLE_OPTIONS = {"jest": "--testNamePattern", "vitest": "--testNamePattern", "mocha": "--grep"}
# A title with one of these is completed when the tests run.
_TITLE_TEMPLATE = re.compile(r"[%$\\`]")
_PROGRAMS = {
    "jest": ["node", f"{_HERE}/jest.cjs"],
    "react-scripts": ["react-scripts", "test"],
    "vitest": ["vitest", "run"],
}
_BROWSER_DRIVER = re.compile(r"""["']@playwright/test["']|\bcy\.visit\(""")
_DECLARES_PAGE = re.compile(r"\b(const|let|var|import) [\w{, ]*\bpage\b")
_JEST_SETTINGS = re.compile(r"(^|/)(package\.json|jest[\w.-]*\.(json|[cm]?[jt]s))$")
_JEST_PUPPETEER = re.compile(r"jest-(environment-)?puppeteer")
_TAP_OPTIONS = {"ava": ["--tap"], "tap": ["--reporter=tap"]}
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


class NodeRunner(TestRunner):
    """Runs Vitest, Jest, Mocha, node:test, and any runner that prints TAP."""

    names = ("vitest", "jest", "mocha", "node:test", "tap")

    def selects_functions(self, environment: Environment) -> bool:
        return environment.runner in _TITLE_OPTIONS

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        folder = environment.path
        script = NodeProject(reference, folder).script(environment.runner)
        targets = selection.only
        planted, canaries = plant_canaries(reference, targets, selection.canary, node_canaries)
        files = list(selection.files)
        if not files and not _finds_its_own_tests(script):
            paths = (path for path in reference.paths if is_under(path, folder))
            files = [path for path in paths if guess_role(NodeRules(), path, reference) == "test"]
        arguments = [f"./{from_folder(folder, path)}" for path in files]
        return TestCommand(
            command=_command_line(script, arguments, _titles_to_run(selection, canaries)),
            reader=NodeReportReader(script.runner, folder, files, list(canaries)),
            files=prefix_paths(PROJECT, planted) | prefix_paths(RUN_FOLDER, _reporters()),
            variables={"CI": "1", **script.variables},
            canaries=canaries,
        )

    def obstacle(self, path: str, tree: Tree) -> str | None:
        text = read_text(tree, path)
        expects_a_page = "page.goto(" in text and not _DECLARES_PAGE.search(text)
        is_given_a_page = expects_a_page and _uses_jest_puppeteer(tree)
        drives_browser = "cypress/" in path or _BROWSER_DRIVER.search(text) or is_given_a_page
        return "drive a browser against the running application" if drives_browser else None


def _uses_jest_puppeteer(tree: Tree) -> bool:
    """Return whether Jest is set to give tests a browser's `page`, which they do not import."""
    settings = filter(_JEST_SETTINGS.search, tree.paths)
    return any(_JEST_PUPPETEER.search(f"{path} {read_text(tree, path)}") for path in settings)


def _finds_its_own_tests(script: Script) -> bool:
    return script.runner in ("jest", "vitest") or (script.runner == "mocha" and bool(script.paths))


def _titles_to_run(selection: TestSelection, canaries: Canaries) -> list[str]:
    """Return the endings of the titles of the tests to run, or nothing if all must run."""
    if titles := selection.chosen_functions:
        return [] if any(map(_TITLE_TEMPLATE.search, titles)) else titles
    tests = [*(selection.selected or ()), *canaries]
    if not selection.functions or any(map(is_family, tests)):
        return []
    return [name_of(test).rpartition(" > ")[2] for test in tests]


def _command_line(script: Script, files: Sequence[str], titles: Sequence[str]) -> list[str]:
    command = [*_PROGRAMS.get(script.program, [script.program]), *script.options]
    paths = list(files or script.paths)
    if script.runner == "tap":
        # One file at a time, since TAP does not say which file a test is in.
        run = shlex.join(command + _TAP_OPTIONS.get(script.program, []))
        loop = f'n=0; for file; do {run} "$file" >{_HERE}/$n.tap; n=$((n + 1)); done'
        return ["sh", "-c", loop, "sh", *paths]
    command += _OPTIONS[script.runner].split()
    if titles and script.runner in _TITLE_OPTIONS:
        literal = (re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", title.strip()) for title in titles)
        command.append(f"{_TITLE_OPTIONS[script.runner]}=({'|'.join(literal)})\\s*$")
    if script.runner == "jest" and files:
        command.append("--runTestsByPath")
    if script.runner == "vitest":
        paths = [path.removeprefix("./") for path in paths]
    return command + paths


@functools.cache
def _reporters() -> dict[str, File]:
    folder = resources.files("fairtrial.languages.node") / "inside"
    names = ("mocha.cjs", "builtin.mjs", "jest.cjs")
    return {name: File((folder / name).read_bytes()) for name in names}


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
