"""JavaScript's rules for grading. Exported graders copy this: use only the standard library."""

import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.files import trees
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.files.sandbox_paths import PROJECT, RUN_FOLDER
from fairtrial.files.trees import Changes, File, Tree
from fairtrial.grading.core.report import CommandOutput, Status, TestReport, abridged
from fairtrial.grading.core.report_formats import parse_events, read_tap
from fairtrial.grading.core.roles import FileRules, Role, is_prose

# Each lock file, with the package manager that writes it.
LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
REPORT = f"{RUN_FOLDER}/report"
JEST_REPORTS = ("jest", "vitest")
_JEST_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}
_RUNNER_KEYS = ("jest", "mocha", "ava", "tap", "babel", "vitest")
_SCRIPT = r"\.[cm]?[jt]sx?"
_TEST_NAME = re.compile(rf"(.*[._-])?(test|spec){_SCRIPT}|test[-_].*{_SCRIPT}")
_HAS_TESTS = re.compile(
    r"(?<![\w$])(it|test|describe|suite|tape)(\.\w+)*[(`]|[\"'](tap|tape)[\"']|\bok \d"
)
_HELPER_FOLDER = re.compile(r"(^|/)_*(fixtures?|helpers?|support|mocks|utils)_*/")
_HOOK = re.compile(
    r"(.*/)?((jest|vitest|vite|babel|ava)[.-](config|setup|workspace)[\w.-]*"
    rf"|setupTests{_SCRIPT}|\.(mocharc|babelrc|taprc|swcrc)[\w.]*|mocha\.opts|node_modules/.*)"
)
_MANIFEST = re.compile(
    r"package\.json|pnpm-workspace\.yaml|\.(npmrc|yarnrc.*|nvmrc)|[tj]sconfig.*\.json"
)
_IMPORTED = re.compile(r"""\b(?:from|import|require)[ (]*["'`]([^"'`\n]+)""")
_MODULE_ENDING = re.compile(rf"(/index)?(\.d)?{_SCRIPT}$")
_TOOLING = re.compile(r"\.?(eslint|prettier|renovate|biome|commitlint).*")


def read_package(tree: Tree, path: str) -> Json:
    """Return the content of a package.json, which is empty if it is absent or malformed."""
    return get_dict(parse_json(trees.read_text(tree, path)))


class NodeRules(FileRules):
    """What the files of a JavaScript or TypeScript project are for."""

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        if _HOOK.fullmatch(path):
            return "hook"
        name = posixpath.basename(path)
        if _is_test(path, tree, in_test_folder):
            return "test"
        if in_test_folder or ".test-d." in name or name.endswith(".snap"):
            return "support"
        if _MANIFEST.fullmatch(name) or name in LOCKS:
            return "manifest"
        return "other" if is_prose(path) or _TOOLING.fullmatch(name) else "source"

    def holds_tests(self, path: str, tree: Tree) -> bool:
        return _has_tests(path, tree)

    def imports(self, importer: str, text: str, path: str, tree: Tree) -> bool:
        modules = {path, _MODULE_ENDING.sub("", path), posixpath.splitext(path)[0]}
        for specifier in _IMPORTED.findall(re.sub(r"(?m)^\s*(//|/?\*).*", "", text)):
            # TypeScript imports `a.ts` as `a.js`.
            name = re.sub(rf"{_SCRIPT}$|/$", "", specifier)
            if name.startswith("."):
                if trees.in_folder(posixpath.dirname(importer) or ".", name) in modules:
                    return True
            elif "/" in name:
                # An alias such as `@/spec/units` stands for some folder of the project.
                ending = "/" + re.sub(r"^([@~#$]\w*|src)/", "", name)
                if any(f"/{module}".endswith(ending) for module in modules):
                    return ending.count("/") > 1 or name.startswith(("@/", "~/", "#/", "src/"))
        return False

    def runner_settings(self, path: str, tree: Tree) -> Json:
        package = read_package(tree, path) if posixpath.basename(path) == "package.json" else {}
        settings = {key: package[key] for key in _RUNNER_KEYS if key in package}
        if "test" in get_dict(package, "scripts"):
            settings["scripts"] = {"test": package["scripts"]["test"]}
        return settings

    def restored_parts(self, folder: str, reference: Tree, patched: Tree) -> Changes:
        files = {}
        for parent in trees.folder_and_parents(folder):
            path = trees.in_folder(parent, "package.json")
            settings = self.runner_settings(path, reference)
            if self.runner_settings(path, patched) != settings:
                package = read_package(patched, path) or read_package(reference, path)
                scripts = get_dict(package, "scripts") | get_dict(settings, "scripts")
                rest = {key: value for key, value in package.items() if key not in _RUNNER_KEYS}
                restored = rest | settings | {"scripts": scripts}
                files[path] = File(json.dumps(restored, indent=2).encode())
        return files


def _has_tests(path: str, tree: Tree) -> bool:
    return bool(re.search(f"{_SCRIPT}$", path) and _HAS_TESTS.search(trees.read_text(tree, path)))


def _is_test(path: str, tree: Tree, in_test_folder: bool) -> bool:
    name = posixpath.basename(path)
    if in_test_folder and _HELPER_FOLDER.search(path):
        return False
    if re.fullmatch(rf".*\.(test|spec){_SCRIPT}", name):
        return True
    might_be_one = _TEST_NAME.fullmatch(name) or (in_test_folder and not name.startswith("_"))
    return bool(might_be_one) and ".test-d." not in name and _has_tests(path, tree)


@dataclass(frozen=True)
class NodeReportReader:
    """Reads the report of a JavaScript runner that ran `files`, for the project in `folder`."""

    runner: str
    folder: str
    files: Sequence[str]
    canaries: Sequence[str]

    def read(self, output: CommandOutput) -> TestReport:
        if self.runner == "tap":
            report = self._read_tap_files(output)
        elif self.runner in JEST_REPORTS:
            report = _read_jest(output.read(REPORT))
        else:
            report = parse_events(output.read(REPORT), self.folder, None)
        report.match_canaries_by_title(self.canaries)
        return report

    def _read_tap_files(self, output: CommandOutput) -> TestReport:
        report = TestReport(complete=output.exit_code is not None)
        for number, file in enumerate(self.files):
            text = trees.text_of(output.read(f"{RUN_FOLDER}/{number}.tap"))
            if not read_tap(text, report, f"{file}::", titled=True):
                report.broken[file] = abridged(output.log) or "its TAP output is not whole"
        return report


def _read_jest(data: bytes) -> TestReport:
    """Read the JSON report of Jest, which Vitest writes too."""
    document = get_dict(parse_json(data))
    report = TestReport(complete="testResults" in document)
    for result in get_dicts(document.get("testResults")):
        file = trees.printable(re.sub(rf"^.*?/(dev|home)/{PROJECT}/", "", get_str(result, "name")))
        cases = get_dicts(result.get("assertionResults"))
        if not cases and result.get("status") == "failed":
            report.broken[file] = _without_colours(get_str(result, "message"))
        for case in cases:
            titles = [*_strings(case.get("ancestorTitles")), get_str(case, "title")]
            name = trees.printable(" > ".join(filter(None, titles)))
            status = _JEST_STATUSES.get(get_str(case, "status"), "skipped")
            message = _without_colours("\n".join(_strings(case.get("failureMessages"))))
            report.add(f"{file}::{name}", status, message)
            report.slowest = max(report.slowest, get_int(case, "duration") / 1000)
    return report


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _without_colours(text: str) -> str:
    return abridged(trees.printable(re.sub(r"\x1b\[[\d;]*m", "", text)))
