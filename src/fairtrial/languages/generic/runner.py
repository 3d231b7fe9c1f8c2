"""Run the user's own test command, with canaries, or a check script."""

import random
from collections.abc import Callable

from fairtrial.files.sandbox_paths import CHECK_SCRIPT, HOME, PROJECT, RUN_FOLDER, WORKSPACE
from fairtrial.files.trees import File, Tree, from_folder, prefix_paths
from fairtrial.grading.core.test_ids import short_name_of
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.canary import (
    Canaries,
    CanaryWriter,
    invent_name,
    plant_canaries,
    unequal_numbers,
)
from fairtrial.languages.generic.core import CheckScriptReader, CommandReportReader
from fairtrial.records.task import Environment


class CommandRunner(TestRunner):
    """Runs `tests.command`. It is given a function that finds the canary writer for a file."""

    names = ("command",)
    ids_name_files = False

    def __init__(self, canary_writer: Callable[[str], CanaryWriter | None]) -> None:
        self._canary_writer = canary_writer

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        # It is not known which file a target is in, so each canary vouches for all of them.
        targets = list(selection.only or ())
        files: dict[str, File] = {}
        canaries: Canaries = {}
        for path in selection.files:
            if write := self._canary_writer(path):
                stand_ins = [f"{path}::{short_name_of(target)}" for target in targets]
                seed = selection.canary and selection.canary + path
                planted, names = plant_canaries(reference, stand_ins, seed, write)
                files |= planted
                canaries |= dict.fromkeys(names, targets)
        test_files = " ".join(from_folder(environment.path, path) for path in selection.files)
        return TestCommand(
            command=["sh", "-c", f"mkdir -p {HOME}/{RUN_FOLDER}\n{environment.command}"],
            reader=CommandReportReader(environment.path, environment.reports, list(canaries)),
            files=prefix_paths(PROJECT, files),
            variables={"JUNIT_FILE": f"{HOME}/{RUN_FOLDER}/junit.xml", "TEST_FILES": test_files},
            canaries=canaries,
        )


class CheckScriptRunner(TestRunner):
    """Runs a task's check script, with `sh` unless it names its own interpreter."""

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        # It is moved away first, so that a check of the workspace does not find itself there.
        moved = f"{HOME}/{CHECK_SCRIPT}"
        script = (
            f"mv {WORKSPACE}/{CHECK_SCRIPT} {moved}; "
            f'[ "$(head -c 2 {moved})" = "#!" ] && exec {moved}; exec sh -e {moved}'
        )
        return TestCommand(["sh", "-c", script], CheckScriptReader())


def generic_canaries(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add one failing test to a Bats file. A file of any other kind is left as it is."""
    if not path.endswith(".bats"):
        return text, {}
    name = "_".join(invent_name(map(short_name_of, targets), text, rng)).lower()
    first, second = unequal_numbers(rng)
    return f'{text}\n@test "{name}" {{\n  [ {first} -eq {second} ]\n}}\n', {name: targets}
