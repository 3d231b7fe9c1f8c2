"""Run `go test`, a package at a time, with canaries. A test's id names the file that defines it."""

import posixpath
import random
import re
import shlex
from collections import defaultdict

from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER
from fairtrial.files.trees import ChangedTree, Tree, from_folder, is_under, prefix_paths, read_text
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.canary import Canaries, invent_name, plant_canaries, unequal_numbers
from fairtrial.languages.go.core import GoReportReader
from fairtrial.records.task import Environment

_IGNORED_BY_GO = re.compile(r"(^|/)(vendor|testdata|[_.][^/]*)/")
_TEST_FUNCTION = re.compile(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(")


class GoRunner(TestRunner):
    """Runs `go test`."""

    names = ("go",)
    selects_functions = True

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        planted, canaries = plant_canaries(reference, selection.only, selection.canary, go_canaries)
        with_canaries = ChangedTree(reference, planted)
        packages: dict[str, dict[str, str]] = defaultdict(dict)
        for path in selection.files or _test_files(reference, environment.path):
            functions = _TEST_FUNCTION.findall(read_text(with_canaries, path))
            packages[posixpath.dirname(path)] |= dict.fromkeys(functions, path)
        # A subtest is selected through the function that it is in.
        selected = (*(selection.selected or ()), *canaries)
        only = {re.sub(r"(::[^/]*).*", r"\1", test) for test in selected}
        timeout = f"{selection.test_timeout * 3:.0f}s" if selection.test_timeout else "0"
        lines = [f"mkdir -p {HOME}/{RUN_FOLDER}"]
        for number, (package, files) in enumerate(packages.items()):
            ids = {name: f"{file}::{name}" for name, file in files.items()}
            chosen = [
                name
                for name, test in ids.items()
                if test not in selection.skip and (selection.only is None or test in only)
                if selection.functions is None or name in selection.functions
            ]
            command = f"go test -json -vet=off -count={selection.rounds} -timeout {timeout}"
            if selection.files or len(chosen) < len(files):
                command += f" -run '^({'|'.join(chosen)})$'"
            folder = shlex.quote(from_folder(environment.path, package))
            lines.append(f"(cd ./{folder} && {command} .) >{HOME}/{RUN_FOLDER}/{number} 2>&1")
        return TestCommand(
            command=["sh", "-c", "\n".join(lines)],
            reader=GoReportReader(list(packages.values())),
            files=prefix_paths(PROJECT, planted),
            canaries=canaries,
        )


def _test_files(tree: Tree, folder: str) -> list[str]:
    paths = (path for path in tree.paths if path.endswith("_test.go") and is_under(path, folder))
    return [path for path in paths if not _IGNORED_BY_GO.search(path)]


def go_canaries(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add one failing test, which uses testify if the file does."""
    words = invent_name(_TEST_FUNCTION.findall(text), text, rng)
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
