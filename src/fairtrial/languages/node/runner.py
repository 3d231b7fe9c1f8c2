"""Start a JavaScript test runner as `npm test` would, but with a report that we can read."""

import functools
import shlex
from collections.abc import Sequence
from importlib import resources

from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER
from fairtrial.files.trees import File, Tree, from_folder, is_under, prefix_paths
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.canary import plant_canaries
from fairtrial.languages.node.canary import node_canaries
from fairtrial.languages.node.core import NodeReportReader, NodeRules
from fairtrial.languages.node.project import NodeProject, Script
from fairtrial.records.task import Environment

_HERE = f"{HOME}/{RUN_FOLDER}"
_REPORT = f"{_HERE}/report"
# What makes each runner write a report, run every test and then exit.
_OPTIONS = {
    "jest": f"--json --outputFile={_REPORT} --ci --coverage=false --bail=0 --forceExit "
    "--watchman=false",
    "vitest": f"--reporter=json --outputFile={_REPORT} --coverage.enabled=false",
    "mocha": f"--reporter {_HERE}/mocha.cjs --exit --no-bail --no-parallel",
    "node:test": f"--test --test-reporter={_HERE}/builtin.mjs "
    f"--test-reporter-destination={_REPORT}",
}
_PROGRAMS = {
    "jest": ["node", f"{_HERE}/jest.cjs"],
    "react-scripts": ["react-scripts", "test"],
    "vitest": ["vitest", "run"],
}
_TAP_OPTIONS = {"ava": ["--tap"], "tap": ["--reporter=tap"]}


class NodeRunner(TestRunner):
    """Runs Vitest, Jest, Mocha, node:test, and any runner that prints TAP."""

    names = ("vitest", "jest", "mocha", "node:test", "tap")

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        folder = environment.path
        script = NodeProject(reference, folder).script(environment.runner)
        planted, canaries = plant_canaries(
            reference, selection.only, selection.canary, node_canaries
        )
        files = list(selection.files)
        if not files and not _finds_its_own_tests(script):
            paths = (path for path in reference.paths if is_under(path, folder))
            files = [path for path in paths if NodeRules().role(path, reference) == "test"]
        return TestCommand(
            command=_command_line(script, [f"./{from_folder(folder, path)}" for path in files]),
            reader=NodeReportReader(script.runner, folder, files, list(canaries)),
            files=prefix_paths(PROJECT, planted) | prefix_paths(RUN_FOLDER, _reporters()),
            variables={"CI": "1", **script.variables},
            canaries=canaries,
        )


def _finds_its_own_tests(script: Script) -> bool:
    return script.runner in ("jest", "vitest") or (script.runner == "mocha" and bool(script.paths))


def _command_line(script: Script, files: Sequence[str]) -> list[str]:
    command = [*_PROGRAMS.get(script.program, [script.program]), *script.options]
    paths = list(files or script.paths)
    if script.runner == "tap":
        # One file at a time, since TAP does not say which file a test is in.
        run = shlex.join(command + _TAP_OPTIONS.get(script.program, []))
        loop = f'n=0; for file; do {run} "$file" >{_HERE}/$n.tap; n=$((n + 1)); done'
        return ["sh", "-c", loop, "sh", *paths]
    command += _OPTIONS[script.runner].split()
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
