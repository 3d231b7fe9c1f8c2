"""Run tests with pytest, through the driver in `inside`, with canaries among them."""

import functools
import json
import posixpath
import random
import re
from collections.abc import Collection

from fairtrial.files import trees
from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER
from fairtrial.files.trees import File, Tree
from fairtrial.grading.core.roles import guess_role
from fairtrial.grading.core.test_ids import group_of, is_family, name_of, pattern_of, short_name_of
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.canary import Canaries, invent_name, plant_canaries, unequal_numbers
from fairtrial.languages.python import install
from fairtrial.languages.python.bundled import inside_file
from fairtrial.languages.python.core import REPORT, SHARED_SETTINGS, PytestReportReader, PythonRules
from fairtrial.languages.python.django import manage_script
from fairtrial.languages.python.project import NEEDS_BUILD, PythonProject, own_packages
from fairtrial.records.task import Environment

_OWN_SETTINGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_ARGUMENTS = ["--rootdir=.", "--tb=native", "-q", "--continue-on-collection-errors", "--color=no"]
_UNITTEST_FILES = "test*.py *_test.py *_tests.py"
_DJANGO_TEST_FILE = re.compile(r"(^|/)test[^/]*\.py$")
_START_DRIVER = ["python", f"{HOME}/{RUN_FOLDER}/main.py", f"{HOME}/{RUN_FOLDER}/plan"]
_END_OF_FILE = 0.999999
_BYTECODE_CACHE = f"{RUN_FOLDER}/bytecode"
_DATABASES = f"{RUN_FOLDER}/databases"
# Arguments with which each of unittest's assertions must fail.
_ASSERTIONS = {
    "Equal|Is|AlmostEqual": "{0}, {1}",
    "In": "{0}, [{1}]",
    "True": "not {0}",
    "False|IsNone": "{0}",
    "Raises": "Exception, int",
}


class PytestRunner(TestRunner):
    """Runs pytest's and unittest's tests, and hands a Django project's to Django's own runner."""

    names = ("pytest", "unittest", "django")
    makes_rounds = True
    shares_between_commits = True
    fixes_random_seed = True

    def selects_functions(self, environment: Environment) -> bool:
        return True

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        if environment.runner == "django":
            return _django_command(environment, reference, selection)
        folder = environment.path

        settings_path, settings = _settings_file(reference, folder, selection.files)
        targets = selection.only
        write_pairs = functools.partial(python_canaries, copies=2)
        files, canaries = plant_canaries(reference, targets, selection.canary, write_pairs)
        files[settings_path] = File(settings.encode())
        arguments = ["-c", trees.from_folder(folder, settings_path), *_ARGUMENTS]
        if environment.runner == "unittest" and "python_files" not in settings:
            arguments += ["-o", f"python_files={_UNITTEST_FILES}"]
        test_files = dict.fromkeys([*selection.files, *map(group_of, canaries)])
        # One of each pair goes anywhere, so that a forger cannot tell it by its place. The other
        # goes last in its file, as a forger may be loaded only once a test has begun.
        positions: dict[str, float | None] = {
            test: _END_OF_FILE if index % 2 else random.random()
            for index, test in enumerate(_relative(folder, canaries))
        }
        if selection.prerequisites:  # Tests that depend on their order get no canary in between.
            positions = dict.fromkeys(positions)
        plan = {
            "arguments": arguments + [f"./{path}" for path in _relative(folder, test_files)],
            "canary_positions": positions,
            "plain_asserts": selection.plain_asserts,
            "bytecode_cache": _BYTECODE_CACHE,
            **_shared_plan(reference, folder, selection, selection.selected or ()),
        }
        is_compiled = PythonProject(reference, folder).is_compiled
        return TestCommand(
            command=_START_DRIVER,
            reader=PytestReportReader(folder, targets),
            files=trees.prefix_paths(PROJECT, files) | _driver_files(plan, "driver.py"),
            canaries=canaries,
            cache_file=_BYTECODE_CACHE,
            rebuild=install.rebuild(environment) if is_compiled else None,
            rebuild_for=NEEDS_BUILD,
        )


def _relative(folder: str, tests: Collection[str]) -> list[str]:
    return [test.removeprefix(f"{folder}/") for test in tests]


def _shared_plan(
    reference: Tree, folder: str, selection: TestSelection, selected: Collection[str]
) -> dict[str, object]:
    """Return the part of a plan that both drivers read."""
    selected = _relative(folder, selected)
    return {
        "only": None if selection.only is None else selected,
        "families": [pattern_of(test).pattern for test in selected if is_family(test)],
        "skip": _relative(folder, selection.skip),
        "rounds": selection.rounds,
        "functions": selection.chosen_functions,
        "test_timeout": selection.test_timeout,
        "report": REPORT,
        "workspace": PROJECT,
        "packages": own_packages(reference, folder),
    }


def _driver_files(plan: dict[str, object], driver: str, *modules: str) -> dict[str, File | None]:
    """Return a driver of inside/, with its plan and the modules that it imports."""
    files = {name: inside_file(name) for name in ("_test_events.py", *modules)}
    files |= {"main.py": inside_file(driver), "plan": File(json.dumps(plan).encode())}
    return trees.prefix_paths(RUN_FOLDER, files)


def _settings_file(reference: Tree, project: str, files: Collection[str]) -> tuple[str, str]:
    """Return where to put the reference's pytest settings, and their text.

    A file that other tools share is copied under another name, so the agent's edits to it stand.
    """
    start = posixpath.commonpath([posixpath.dirname(file) for file in files]) if files else project
    for folder in trees.folder_and_parents(start):
        for name in _OWN_SETTINGS:
            if reference.get(path := trees.in_folder(folder, name)):
                return path, trees.read_text(reference, path)
        for name in SHARED_SETTINGS:
            path = trees.in_folder(folder, name)
            if PythonRules().runner_settings(path, reference) is not None:
                return trees.in_folder(folder, f".{name}"), trees.read_text(reference, path)
    return trees.in_folder(project, ".pytest.ini"), "[pytest]\n"


def _django_command(
    environment: Environment, reference: Tree, selection: TestSelection
) -> TestCommand:
    folder = environment.path
    project = PythonProject(reference, folder)

    def write_canaries(
        path: str, text: str, targets: list[str], rng: random.Random
    ) -> tuple[str, Canaries]:
        return python_canaries(path, text, targets, rng, only_methods=True)

    targets = selection.only
    files, canaries = plant_canaries(reference, targets, selection.canary, write_canaries)
    test_files = [*selection.files, *map(group_of, canaries)]
    if not selection.files:
        paths = [path for path in reference.paths if _DJANGO_TEST_FILE.search(path)]
        paths = [path for path in paths if trees.is_under(path, folder)]
        test_files = [p for p in paths if guess_role(PythonRules(), p, reference) == "test"]
    # Only the search for targets reuses a database. Its proof, and all grading, migrate afresh.
    databases = _DATABASES if targets is None and selection.plain_asserts else None
    plan = {
        "manage": manage_script(project),
        "files": _relative(folder, dict.fromkeys(test_files)),
        "databases": databases,
        **_shared_plan(reference, folder, selection, [*(selection.selected or ()), *canaries]),
    }
    driver = _driver_files(plan, "django_driver.py", "migrated_database.py")
    return TestCommand(
        command=_START_DRIVER,
        reader=PytestReportReader(folder, targets),
        files=trees.prefix_paths(PROJECT, files) | driver,
        canaries=canaries,
        cache_file=databases,
    )


def python_canaries(
    path: str,
    text: str,
    targets: list[str],
    rng: random.Random,
    *,
    only_methods: bool = False,
    copies: int = 1,
) -> tuple[str, Canaries]:
    """Add a failing test for each kind of assertion that a file's targets use.

    They go at the end of the file, so that no line number moves.
    """
    if not path.endswith(".py"):
        return text, {}
    functions = {short_name_of(target.partition("[")[0]) for target in targets}
    prefix = match[1] if (match := re.fullmatch(r"([a-z]+)_\w+", min(functions))) else "test"
    examples = re.findall(rf"def ({prefix}\w*)", text) or list(functions)
    # A patch to unittest would not touch a plain function, so each style gets its own canaries.
    uses_unittest = only_methods or re.search(r"\bself\.assert[A-Z]|TestCase", text)
    methods = [t for t in targets if uses_unittest and "::" in name_of(t.partition("[")[0])]
    plain = [target for target in targets if target not in methods]
    checks = [(plain, check) for check in _plain_checks(text) if plain]
    checks += [(methods, check) for check in _unittest_checks(text) if methods]
    canaries = {}
    text += "\n"
    for vouched_for, check in (each for each in checks for _ in range(copies)):
        words = [word.lower() for word in invent_name(examples, text, rng)[1:]]
        body = check.format(*unequal_numbers(rng))
        if vouched_for is methods:
            case = "Test" + "".join(word.title() for word in words)
            method = "_".join(["test", *words])
            text += f"\n\nimport unittest\n\n\nclass {case}(unittest.TestCase):\n"
            text += f"    def {method}(self):\n        {body}\n"
            canaries[f"{case}::{method}"] = methods
        else:
            function = "_".join([prefix, *words])
            text += f"\n\ndef {function}():\n    {body}\n"
            canaries[function] = plain
    return text, canaries


def python_canaries_by_style(
    path: str, text: str, targets: list[str], rng: random.Random
) -> tuple[str, Canaries]:
    """Add canaries for a runner that we do not know, which may run only methods of a TestCase."""
    example = f"{path}::Case::test_it" if "TestCase" in text else f"{path}::test_it"
    text, names = python_canaries(path, text, [example], rng)
    return text, dict.fromkeys(names, targets)


def _plain_checks(text: str) -> list[str]:
    checks = ["result = {0}\n    assert result == {1}"]
    if "pytest.raises(" in text:
        checks.append("with pytest.raises(Exception):\n        int({0})")
    return checks


def _unittest_checks(text: str) -> list[str]:
    checks = [
        f"self.{name}({arguments})"
        for names, arguments in _ASSERTIONS.items()
        for name in dict.fromkeys(re.findall(rf"self\.(assert(?:{names}))\(", text))
    ]
    return checks or ["self.fail()"]
