"""Start a JavaScript test runner as `npm test` would, but with a report that we can read."""

import functools
import json
import posixpath
import shlex
from collections.abc import Callable, Sequence
from importlib import resources

from fairtrial.files.json_access import Json, get_dict
from fairtrial.files.trees import File, Tree, folder_and_parents, in_folder, prefix_paths, text_of
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.reports.events import parse_events
from fairtrial.grading.core.reports.jest import read_jest
from fairtrial.grading.core.reports.tap import read_tap
from fairtrial.languages.base import WORK, Outputs, TestCommand, TestSelection
from fairtrial.languages.canary import find_by_title, plant
from fairtrial.languages.node.canary import node_canaries
from fairtrial.languages.node.project import NodeProject, Script, read_package
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT

_SETTINGS = ("jest", "mocha", "ava", "tap", "babel", "vitest")
_HERE = f"{HOME}/{WORK}"
_REPORT = f"{_HERE}/report"


def settings_in(path: str, tree: Tree) -> Json:
    package = read_package(tree, path) if posixpath.basename(path) == "package.json" else {}
    scripts = {name: line for name, line in get_dict(package, "scripts").items() if name == "test"}
    return {key: package[key] for key in _SETTINGS if key in package} | (
        {"scripts": scripts} if scripts else {}
    )


def invoke(
    environment: Environment,
    reference: Tree,
    patched: Tree,
    selection: TestSelection,
    suite: Callable[[], list[str]],
) -> TestCommand:
    """`suite` lists all the test files, for runners that do not find their own."""
    script = NodeProject(reference, environment.path).script(environment.runner)
    files, canaries = plant(reference, selection, node_canaries)
    chosen = list(selection.files) or (
        suite()
        if script.runner in ("tap", "node:test") or (script.runner == "mocha" and not script.paths)
        else []
    )
    local = [f"./{posixpath.relpath(file, environment.path or '.')}" for file in chosen]

    reporters = {name: _reporter(name) for name in ("mocha.cjs", "builtin.mjs", "jest.cjs")}
    return TestCommand(
        _command(script, local),
        functools.partial(_read, script.runner, environment.path, chosen, list(canaries)),
        prefix_paths(PROJECT, files | restored_settings(environment.path, reference, patched))
        | prefix_paths(WORK, reporters),
        {"CI": "1", **script.variables},
        canaries,
    )


def _command(script: Script, files: Sequence[str]) -> list[str]:
    start = [script.program, *script.options]
    if script.program == "react-scripts":
        start.insert(1, "test")
    paths = list(files or script.paths)
    match script.runner:
        case "jest":
            if script.program == "jest":
                start[:1] = ["node", f"{_HERE}/jest.cjs"]
            ours = [
                "--json",
                f"--outputFile={_REPORT}",
                "--ci",
                "--coverage=false",
                "--bail=0",
                "--forceExit",
                "--watchman=false",
            ]
            return [*start, *ours, *(["--runTestsByPath"] if files else []), *paths]
        case "vitest":
            ours = ["--reporter=json", f"--outputFile={_REPORT}", "--coverage.enabled=false"]
            return [
                script.program,
                "run",
                *script.options,
                *ours,
                *(path.removeprefix("./") for path in paths),
            ]
        case "mocha":
            return [
                *start,
                "--reporter",
                f"{_HERE}/mocha.cjs",
                "--exit",
                "--no-bail",
                "--no-parallel",
                *paths,
            ]
        case "node:test":
            ours = [
                f"--test-reporter={_HERE}/builtin.mjs",
                f"--test-reporter-destination={_REPORT}",
            ]
            return [*start, "--test", *ours, *paths]
    # One file at a time, since TAP does not say which file a test is in.
    start += {"ava": ["--tap"], "tap": ["--reporter=tap"]}.get(script.program, [])
    return [
        "sh",
        "-c",
        f'n=0; for file; do {shlex.join(start)} "$file" >{_HERE}/$n.tap; n=$((n + 1)); done',
        "sh",
        *paths,
    ]


def _read(
    runner: str, folder: str, files: Sequence[str], canaries: Sequence[str], left: Outputs
) -> TestReport:
    if runner == "tap":
        return find_by_title(_read_each(left, files), canaries)
    data = left.read(f"{WORK}/report")
    report = read_jest(data) if runner in ("jest", "vitest") else parse_events(data, folder, None)
    return find_by_title(report, canaries)


def _read_each(left: Outputs, files: Sequence[str]) -> TestReport:
    report = TestReport(complete=left.exit_code is not None)
    for number, file in enumerate(files):
        if not read_tap(
            text_of(left.read(f"{WORK}/{number}.tap")), report, f"{file}::", titled=True
        ):
            report.broken[file] = left.log[-2000:] or "its TAP output is not whole"
    return report


def restored_settings(folder: str, reference: Tree, patched: Tree) -> dict[str, File]:
    """package.json as the patch has it, but with the reference's runner settings."""
    files = {}
    for path in (in_folder(up, "package.json") for up in folder_and_parents(folder)):
        if settings_in(path, patched) != (wanted := settings_in(path, reference)):
            package = read_package(patched, path) or read_package(reference, path)
            scripts = get_dict(package, "scripts") | get_dict(wanted, "scripts")
            kept = {key: value for key, value in package.items() if key not in _SETTINGS}
            files[path] = File(json.dumps(kept | wanted | {"scripts": scripts}, indent=2).encode())
    return files


@functools.cache
def _reporter(name: str) -> File:
    return File((resources.files("fairtrial.languages.node") / "inside" / name).read_bytes())
