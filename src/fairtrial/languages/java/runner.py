"""Run tests with Maven or Gradle, a whole class at a time, with canaries."""

import json
import posixpath
import random
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER, WORKSPACE
from fairtrial.files.trees import File, Tree, is_under, prefix_paths, read_text
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.canary import Canaries, plant_canaries
from fairtrial.languages.java import compiled_classes, downloads
from fairtrial.languages.java.canaries import java_canaries
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.report import GRADLE_REPORTS, JavaReportReader
from fairtrial.languages.java.modules import Reactor, build_tool_of, gradle_root
from fairtrial.languages.java.test_classes import TestClasses
from fairtrial.records.task import Environment

_SCRIPT = f"{RUN_FOLDER}/run.sh"
_JVM_START_SECONDS = 20
# Linux limits the length of one argument. With more classes than fit, all tests are run.
_LONGEST_ARGUMENT = 100_000
_MAVEN = (
    "mvn",
    "--batch-mode",
    "--offline",
    "--fail-at-end",
    "-Dstyle.color=never",
    "-Dmaven.test.failure.ignore=true",
    "-DfailIfNoTests=false",
    "-Dsurefire.failIfNoSpecifiedTests=false",
)
_GRADLE = (
    "gradle",
    "--offline",
    "--no-daemon",
    "--console=plain",
    "--continue",
    "--no-build-cache",
    "-Dorg.gradle.configuration-cache=false",
    "-Dorg.gradle.unsafe.configuration-cache=false",
)


@dataclass(frozen=True)
class _Plan:
    """What to run in `folder`: the `classes` of some `files`, or with no files the whole suite.

    `elsewhere` are the test classes outside the folder. `timeout` is for one JVM's tests.
    """

    folder: str
    files: Sequence[str]
    classes: Sequence[str]
    elsewhere: Sequence[str]
    timeout: int | None


class JavaRunner(TestRunner):
    """Runs Maven's Surefire or Gradle's test tasks.

    Their ways to select single methods differ between versions and frameworks, and some drop
    nested or parameterised tests in silence. So a test's whole class is run.
    """

    names = ("maven", "gradle")

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        sources = TestClasses(reference, selection.files)

        def write_canaries(
            path: str, text: str, targets: list[str], rng: random.Random
        ) -> tuple[str, Canaries]:
            return java_canaries(path, text, targets, rng, sources.inherited_text(path))

        planted, canaries = plant_canaries(
            reference, selection.only, selection.canary, write_canaries
        )
        plan = _plan(environment.path, sources, selection)
        is_gradle = environment.runner == "gradle"
        run_files = _gradle_files(plan, patched) if is_gradle else _maven_files(plan, patched)
        expected = plan.files or [path for path in sources.tests if is_under(path, plan.folder)]
        reader = JavaReportReader(
            sources.files_by_class(), expected, list(canaries), plan.timeout is not None
        )
        return TestCommand(
            command=["sh", f"{HOME}/{_SCRIPT}"],
            reader=reader,
            files=prefix_paths(PROJECT, planted) | run_files,
            canaries=canaries,
            cache_file=None if is_gradle else compiled_classes.CACHE_FILE,
        )

    def obstacle(self, path: str, tree: Tree) -> str | None:
        if build_tool_of(tree, posixpath.dirname(path)) is None:
            return "are built by neither Maven nor Gradle"
        if re.search(r"(?m)^@Testcontainers\b", read_text(tree, path)):
            return "start containers, which a sandbox cannot"
        return None


def _plan(folder: str, sources: TestClasses, selection: TestSelection) -> _Plan:
    files = sources.with_subclasses(selection.files)
    classes = {name for path in files for name in sources.classes_in(path)}
    inside: set[str] = set()
    outside: set[str] = set()
    for path in sources.tests:
        side = inside if is_under(path, folder) else outside
        side.update(sources.classes_in(path))
    timeout = None
    if selection.test_timeout:
        timeout = round(selection.test_timeout) + _JVM_START_SECONDS
    return _Plan(folder, files, sorted(classes), sorted(outside - inside), timeout)


def _maven_files(plan: _Plan, tree: Tree) -> dict[str, File]:
    """Return the script that runs Maven, and the files that it reads."""
    reactor = Reactor.around(tree, plan.folder)
    modules = sorted(set(map(reactor.module_of, plan.files))) or reactor.modules_in(plan.folder)
    root_pom = posixpath.join(WORKSPACE, reactor.root, layout.POM)
    command = [*_MAVEN, "--file", root_pom, *reactor.selecting(modules)]
    files = {}
    paths = [name.replace(".", "/") for name in plan.classes]
    patterns = ",".join(f"{path},{path}$*" for path in paths)
    if patterns and len(patterns) < _LONGEST_ARGUMENT:
        command.append(f"-Dtest={patterns}")
    elif plan.elsewhere:
        # The modules that this one needs are built, but their tests are another project's.
        excluded = "".join(f"{name.replace('.', '/')}.java\n" for name in plan.elsewhere)
        files[f"{RUN_FOLDER}/excluded"] = File(f"{excluded}**/*$*\n".encode())
        command.append(f"-Dsurefire.excludesFile={HOME}/{RUN_FOLDER}/excluded")
    if plan.timeout:
        command.append(f"-Dsurefire.timeout={plan.timeout}")
    maven = _in_folder(reactor.root, [*command, "test"])
    script = compiled_classes.with_compiled_classes(maven, tree, reactor)
    return files | {_SCRIPT: File(script.encode(errors="surrogateescape"))}


def _gradle_files(plan: _Plan, tree: Tree) -> dict[str, File]:
    """Return the script that runs Gradle, and the files that it reads."""
    init_script = f"{RUN_FOLDER}/tests.gradle"
    settings = {
        "folder": posixpath.join(WORKSPACE, plan.folder),
        "files": [posixpath.join(WORKSPACE, path) for path in plan.files],
        "classes": plan.classes,
        "timeout": plan.timeout,
        "reports": GRADLE_REPORTS,
    }
    command = [*_GRADLE, "--init-script", f"{HOME}/{init_script}", ":selectedTests"]
    script = _in_folder(gradle_root(tree, plan.folder), command)
    return {
        _SCRIPT: File(script.encode(errors="surrogateescape")),
        init_script: downloads.bundled("gradle-tests.gradle"),
        f"{RUN_FOLDER}/plan.json": File(json.dumps(settings).encode()),
    }


def _in_folder(folder: str, command: Sequence[str]) -> str:
    """Return a shell command that runs a build tool in a folder, with JVMs that start quickly."""
    options = f'JAVA_TOOL_OPTIONS="{downloads.QUICK_START} $JAVA_TOOL_OPTIONS"'
    place = shlex.quote(posixpath.join(WORKSPACE, folder))
    return f"cd {place} && {options} {shlex.join(command)}"
