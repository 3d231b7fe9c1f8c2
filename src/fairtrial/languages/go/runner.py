"""Run `go test`, and read its JSON events. A test's id names the file that defines it."""

import functools
import posixpath
import random
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from fairtrial.files.json_access import get_dict, get_str, parse_json
from fairtrial.files.trees import Tree, is_under, prefix_paths, printable, read_text, text_of
from fairtrial.grading.core.report import TestReport
from fairtrial.languages.base import WORK, Outputs, TestCommand, TestSelection
from fairtrial.languages.canary import blend_in, plant, unequal_numbers
from fairtrial.records.grade import Status
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT

_TEST = re.compile(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(")
_RESULTS: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}


def go_canaries(
    path: str, text: str, targets: list[str], draw: random.Random
) -> tuple[str, dict[str, list[str]]]:
    words = blend_in(_TEST.findall(text), text, draw)
    name = "Test" + "".join(word.title() for word in words[1:])
    if not re.search(r'(?m)^(import)?\s*"testing"', text):
        text = re.sub(r"(?m)^package \w+", r'\g<0>; import "testing"', text, count=1)
    first, second = unequal_numbers(draw)
    check = (
        f"if got, want := {first}, {second}; got != want "
        f'{{\n\t\tt.Errorf("got %d, want %d", got, want)\n\t}}'
    )
    if library := re.search(r"\b(assert|require)\.Equal\(t,", text):
        check = f"{library[1]}.Equal(t, {first}, {second})"
    return f"{text}\nfunc {name}(t *testing.T) {{\n\t{check}\n}}\n", {name: targets}


def invoke(environment: Environment, reference: Tree, selection: TestSelection) -> TestCommand:
    planted, canaries = plant(reference, selection, go_canaries)
    everything = (
        p
        for p in reference.paths
        if is_under(p, environment.path) and not re.search(r"(^|/)(vendor|testdata|[_.][^/]*)/", p)
    )
    packages: dict[str, dict[str, str]] = defaultdict(dict)
    for path in selection.files or [path for path in everything if path.endswith("_test.go")]:
        text = text_of(planted[path].data) if path in planted else read_text(reference, path)
        packages[posixpath.dirname(path)] |= dict.fromkeys(_TEST.findall(text), path)
    only = None if selection.only is None else _functions([*selection.only, *canaries])
    limit = (
        f"-timeout {selection.test_timeout * 3:.0f}s" if selection.test_timeout else "-timeout 0"
    )
    lines = []
    for number, (folder, tests) in enumerate(packages.items()):
        wanted = [
            n
            for n, file in tests.items()
            if f"{file}::{n}" not in selection.skip and (only is None or f"{file}::{n}" in only)
        ]
        pattern = (
            ""
            if not selection.files and len(wanted) == len(tests)
            else f"-run '^({'|'.join(wanted)})$'"
        )
        place = shlex.quote(posixpath.relpath(folder or ".", environment.path or "."))
        lines.append(
            f"(cd ./{place} && go test -json -vet=off -count=1 {limit} {pattern} .) "
            f">{HOME}/{WORK}/{number} 2>&1"
        )

    read = functools.partial(_read, list(packages.values()))
    script = "\n".join([f"mkdir -p {HOME}/{WORK}", *lines])
    return TestCommand(
        ["sh", "-c", script], read, prefix_paths(PROJECT, planted), canaries=canaries
    )


def _read(packages: Sequence[Mapping[str, str]], left: Outputs) -> TestReport:
    report = TestReport(complete=left.exit_code is not None)
    for number, tests in enumerate(packages):
        _read_package(text_of(left.read(f"{WORK}/{number}")), tests, report)
    return report


def _read_package(output: str, files: Mapping[str, str], report: TestReport) -> None:
    """`files` says where each test function is. A panic ends a package's tests early."""
    said: dict[str, list[str]] = defaultdict(list)
    running: set[str] = set()
    seen, failed = False, False

    def add(test: str, status: Status) -> None:
        if file := files.get(test.partition("/")[0]):
            message = printable("".join(said[test][1:])) if status == "failed" else ""
            report.add(printable(f"{file}::{test}"), status, message)

    for line in output.split("\n"):
        event = get_dict(parse_json(line)) if line.startswith("{") else {"Output": line + "\n"}
        test, action = get_str(event, "Test"), get_str(event, "Action")
        if len(said[test]) < 40:
            said[test].append(get_str(event, "Output"))
        if get_str(event, "Output").startswith(("panic: ", "fatal error: ")):
            report.complete = False
        if test and action == "run":
            running.add(test)
        elif test and action in _RESULTS:
            running.discard(test)
            add(test, _RESULTS[action])
            seen, elapsed = True, event.get("Elapsed")
            report.slowest = max(report.slowest, elapsed if isinstance(elapsed, int | float) else 0)
        failed |= not test and (
            action in ("fail", "build-fail") or (not line.startswith("{") and bool(line))
        )
    for test in running:
        add(test, "failed")
        report.complete = False
    cause = printable(
        "".join(f"error: {line}" for line in said[""] if ".go:" in line) or "".join(said[""])
    )
    is_other_system = "build constraints exclude" in cause
    if failed and not (seen or running or is_other_system):
        report.broken |= dict.fromkeys(files.values(), cause)


def _functions(tests: Collection[str]) -> set[str]:
    """The ids of the functions that these tests and subtests are in."""
    return {re.sub(r"(::[^/]*).*", r"\1", test) for test in tests}
