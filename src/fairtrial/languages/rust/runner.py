"""Run `cargo test`, a target at a time, with canaries. A test's id names the file that holds it."""

import posixpath
import shlex
from collections.abc import Collection, Iterator, Sequence

from fairtrial.environments.runtimes import version_numbers
from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER
from fairtrial.files.trees import File, Tree, prefix_paths
from fairtrial.grading.core.test_ids import SEPARATOR, group_of, is_family, name_of, short_name_of
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.rust import cargo
from fairtrial.languages.rust.canaries import plant_in_patched
from fairtrial.languages.rust.core.modules import Module, crate_modules
from fairtrial.languages.rust.core.packages import LOCK, MANIFEST, Package, project_packages
from fairtrial.languages.rust.core.report import CargoReportReader, TestProgram
from fairtrial.records.task import Environment

_RUN = f"{HOME}/{RUN_FOLDER}"
# Cargo starts each program of tests through this. The harness prints JSON only with
# RUSTC_BOOTSTRAP, which the compiler must not see. With one thread, a crash has only one suspect.
_START_PROGRAM = """\
events=$1
shift
unset "$RUNNER_VARIABLE" RUNNER_VARIABLE
RUSTC_BOOTSTRAP=1 exec "$@" -Z unstable-options --format json --report-time --test-threads 1 \\
    >"$events"
"""
# Cargo sees an edit only in a file that is newer than its last build. This script was written
# along with the patch, so it shows whether the clock has gone back since.
_PREAMBLE = f"""\
if [ "$CARGO_TARGET_DIR/{cargo.STAMP}" -nt "$0" ]; then rm -rf "$CARGO_TARGET_DIR"; fi
host=$(rustc -vV | sed -n 's/^host: //p' | tr 'a-z.-' 'A-Z__')
export RUNNER_VARIABLE="CARGO_TARGET_${{host}}_RUNNER"
run() {{
    events={_RUN}/$1
    shift
    start="{cargo.SHELL} {_RUN}/start.sh $events"
    env "$RUNNER_VARIABLE=$start" cargo test "$@" >"$events.log" 2>&1
    cat "$events.log"
}}
"""
# A snapshot that is missing or differs must fail its test, and not be written.
_VARIABLES = {"INSTA_UPDATE": "no", "CARGO_TERM_COLOR": "never"}
# An older harness cannot be given several names, and so runs all of a program's tests.
_TAKES_MANY_NAMES = (1, 53)
_BUILD_FILES = (MANIFEST, LOCK, "build.rs")
_SECONDS_FOR_DEPENDENCIES = 900
_SECONDS_FOR_OWN_CODE = 120


class CargoRunner(TestRunner):
    """Runs `cargo test`, without the examples in documentation."""

    names = ("cargo",)

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        targets = selection.only or ()
        planted, canaries = plant_in_patched(reference, patched, targets, selection.canary)
        selected = None if selection.selected is None else [*selection.selected, *canaries]
        lines = [cargo.BACKDATE_FOLDERS, _PREAMBLE]
        takes_one_name = () < version_numbers(environment.runtime or "") < _TAKES_MANY_NAMES
        programs: list[TestProgram] = []
        for package in project_packages(reference, environment.path):
            # The base lacks a feature that the fix adds, and Cargo refuses an unknown one.
            known = Package(patched, package.folder).features
            options = cargo.package_options(package, environment, known)
            for target in package.targets:
                modules = crate_modules(reference, target.root)
                chosen = [module for module in modules if _is_chosen(module.file, selection)]
                if not chosen:
                    continue
                filters = _filters(chosen, selected, selection.skip)
                if takes_one_name and "--skip" not in filters and len(filters) > 1:
                    filters = []
                arguments = [*options, *target.options, "--", *filters]
                lines.append(f"run {len(programs)} {shlex.join(arguments)}")
                files = sorted({module.file for module in chosen})
                programs.append(TestProgram({m.name: m.file for m in modules}, files))
        scripts = {"tests.sh": "\n".join(lines), "start.sh": _START_PROGRAM}
        script_files = {name: File(text.encode(errors="replace")) for name, text in scripts.items()}
        return TestCommand(
            command=["sh", f"{_RUN}/tests.sh"],
            reader=CargoReportReader(programs),
            files=prefix_paths(PROJECT, planted) | prefix_paths(RUN_FOLDER, script_files),
            variables=_VARIABLES,
            canaries=canaries,
            build_seconds=_build_seconds(reference, patched, selection),
        )

    def function_name(self, test: str) -> str | None:
        # A test is often named just like the function that it tests, which a prompt must name.
        name = short_name_of(test)
        return name if name.startswith("test_") and name.isidentifier() else None


def _build_seconds(reference: Tree, patched: Tree, selection: TestSelection) -> float:
    """Return the further time for a patch that needs more compiled than the reference does."""
    paths = [path for path in patched.paths if posixpath.basename(path) in _BUILD_FILES]
    if any(patched.get(path) != reference.get(path) for path in paths):
        return _SECONDS_FOR_DEPENDENCIES
    # A run with a limit for each test is one of the base, which is compiled and may well hang.
    return 0 if selection.test_timeout else _SECONDS_FOR_OWN_CODE


def _is_chosen(file: str, selection: TestSelection) -> bool:
    if selection.files and file not in selection.files:
        return False
    return selection.selected is None or file in map(group_of, selection.selected)


def _filters(
    modules: Sequence[Module], selected: Collection[str] | None, skip: Collection[str]
) -> list[str]:
    """Return the arguments that make a program run some of the tests in some of its modules."""
    skipped = list(_names_in_crate(modules, skip))
    if selected is not None and not any(map(is_family, selected)):
        names = [name for name in _names_in_crate(modules, selected) if name not in skipped]
        return ["--exact", *(names or ["no test"])]
    if skipped:
        return ["--exact", *(word for name in skipped for word in ("--skip", name))]
    has_root = any(not module.name for module in modules)
    return [] if has_root else [module.name + SEPARATOR for module in modules]


def _names_in_crate(modules: Sequence[Module], tests: Collection[str]) -> Iterator[str]:
    """Yield the names, such as `walk::tests::empty`, by which a program knows some tests."""
    for test in tests:
        for module in modules:
            if module.file == group_of(test):
                yield SEPARATOR.join(filter(None, [module.name, name_of(test)]))
