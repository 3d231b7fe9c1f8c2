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
_COMPILED = f"{RUN_FOLDER}/compiled.tgz"
# Go gives today's date to a cached file that it uses, if that file is over an hour old. So only
# what this run needed is saved, and a run on the base keeps nothing of the fix. The dependencies'
# files are dated in the future.
_RESTORE_COMPILED = f"""\
cache={HOME}/.cache/go-build saved={HOME}/{_COMPILED}
mkdir -p {HOME}/{RUN_FOLDER} $cache
[ ! -e $saved ] || (cd $cache && tar -xvzf $saved | xargs touch -d '2 hours ago')
rm -f $saved
touch -d '1 minute ago' $saved.start"""
_SAVE_COMPILED = """\
touch -d '1 minute' $saved.end
(cd $cache && find . -type f -name '*-[ad]' -newer $saved.start ! -newer $saved.end |
    tar -cf - -T - | gzip -1 >$saved.part) && mv $saved.part $saved"""


class GoRunner(TestRunner):
    """Runs `go test`."""

    names = ("go",)
    makes_rounds = True

    def selects_functions(self, environment: Environment) -> bool:
        return True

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
        wanted = selection.chosen_functions
        lines = [_RESTORE_COMPILED]
        for number, (package, files) in enumerate(packages.items()):
            ids = {name: f"{file}::{name}" for name, file in files.items()}
            chosen = [
                name
                for name, test in ids.items()
                if test not in selection.skip and (selection.only is None or test in only)
                if wanted is None or name in wanted
            ]
            command = f"go test -json -vet=off -count={selection.rounds} -timeout {timeout}"
            if selection.files or len(chosen) < len(files):
                command += f" -run '^({'|'.join(chosen)})$'"
            folder = shlex.quote(from_folder(environment.path, package))
            lines.append(f"(cd ./{folder} && {command} .) >{HOME}/{RUN_FOLDER}/{number} 2>&1")
        return TestCommand(
            command=["sh", "-c", "\n".join([*lines, _SAVE_COMPILED])],
            reader=GoReportReader(list(packages.values())),
            files=prefix_paths(PROJECT, planted),
            canaries=canaries,
            cache_file=_COMPILED,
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
