"""Python's rules for grading. Exported graders copy this module: use only the standard library."""

import configparser
import functools
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass

from fairtrial.files.sandbox_paths import RUN_FOLDER
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, is_under, parents, read_text
from fairtrial.grading.core.report import CommandOutput, TestReport
from fairtrial.grading.core.report_formats import parse_events
from fairtrial.grading.core.roles import IN_TESTS, FileRules, Role, is_prose

REPORT = f"{RUN_FOLDER}/report"
# Files that other tools use too, with the section that holds pytest's settings.
SHARED_SETTINGS = {"pyproject.toml": "tool.pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
REQUIREMENTS_FILE = re.compile(r"(.*/)?([\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.(txt|in)")
_TEST_NAME = re.compile(r"test_.*\.py|.*_tests?\.py|tests\.py")
_HAS_TESTS = re.compile(
    r"(?m)^\s*(async )?def test|"
    r"^class \w+\(.*(Test|Case)|^class Test(?!.*\n(.*\n)*?\s+def __init__)"
)
_MANIFEST = re.compile(r"pyproject\.toml|setup\.(py|cfg)|tox\.ini|(uv|poetry|pdm)\.lock|Pipfile.*")
_HOOK = re.compile(
    r"(.*/)?(conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize(\.py|/.*)|[^/]*\.pth"
    r"|[^/]*\.(dist|egg)-info/entry_points\.txt)"
)
_RUNNER_MODULE = re.compile(r"(?P<module>(src/)?(_?pytest|pluggy|unittest|py))(\.py|/__init__\.py)")
_FROM_IMPORT = re.compile(r"(?m)^[ \t]*from +(\.*)([\w.]*) +import +(\([^)]*|(?:.*\\\n)*.*)")
_PLAIN_IMPORT = re.compile(r"(?m)^[ \t]*import +(.*)")
_DOTTED_STRING = re.compile(r"[\"']([A-Za-z_][\w.]*)[\"':]")
_BEYOND_FIXTURES = re.compile(r"pytest_\w|_pytest|autouse|setattr|sys\.|os\.|exec|__\w+__|unittest")


class PythonRules(FileRules):
    """What the files of a Python project are for."""

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        if _is_hook(path, tree):
            return "hook"
        name = posixpath.basename(path)
        if path == "test.py" or (in_test_folder and re.fullmatch(r"test.*\.py", name)):
            return "test"
        if _is_named_as_test(path):
            # A product can have a module called test_client.py, so look inside when in doubt.
            text = "" if in_test_folder else read_text(tree, path)
            if not text or _HAS_TESTS.search(text):
                return "test"
        if in_test_folder:
            return "support"
        if _MANIFEST.fullmatch(name) or REQUIREMENTS_FILE.fullmatch(path):
            return "manifest"
        return "other" if is_prose(path) else "source"

    def imports(self, importer: str, text: str, path: str, tree: Tree) -> bool:
        if not (importer.endswith((".py", ".pyi")) and path.endswith((".py", ".pyi"))):
            return False
        module = re.sub(r"(/__init__)?\.pyi?$", "", path)
        relative, absolute, in_strings = _imported_modules(importer, text)
        if any(is_under(name, module) for name in relative):
            return True
        if not IN_TESTS.search(path):
            # Frameworks import modules that settings name. A bare `spec` is too common a word.
            absolute |= {name for name in in_strings if "/" in name or name.endswith("_tests")}
        # An absolute import starts from a folder that is no package.
        roots = {*folder_and_parents(posixpath.dirname(importer)), *_source_folders(path)}
        return any(
            is_under(in_folder(root, name), module)
            for root in roots
            if is_under(module, root) and root != module
            if not tree.get(in_folder(root, "__init__.py"))
            for name in absolute
        )

    def runner_settings(self, path: str, tree: Tree) -> object:
        name = posixpath.basename(path)
        return _pytest_settings(name, read_text(tree, path)) if name in SHARED_SETTINGS else None

    def only_adds_fixtures(self, path: str, added_text: str) -> bool:
        return path.endswith("conftest.py") and not _BEYOND_FIXTURES.search(added_text)


@functools.lru_cache(maxsize=64)
def _pytest_settings(name: str, text: str) -> object:
    """Return pytest's section of a file that other tools share, or None if it has none."""
    try:
        if name == "pyproject.toml":
            import tomllib

            return tomllib.loads(text)["tool"]["pytest"]
        parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
        parser.read_string(text)
        return dict(parser[SHARED_SETTINGS[name]])
    # An export may run on Python 3.10, which has no tomllib. It shows no flags anyway.
    except (configparser.Error, ImportError, KeyError, RecursionError, TypeError, ValueError):
        return None


@functools.lru_cache(maxsize=4096)
def _imported_modules(importer: str, text: str) -> tuple[frozenset[str], ...]:
    """Return as paths the modules in a file's relative imports, absolute imports and strings."""
    relative = set()
    absolute = {
        name for line in _PLAIN_IMPORT.findall(text) for name in re.findall(r"[\w.]+", line)
    }
    for dots, package, names in _FROM_IMPORT.findall(text):
        words = re.findall(r"\w+", re.sub(r"#.*", "", names))
        modules = [package, *(f"{package}.{word}".lstrip(".") for word in words)]
        if dots:
            folder = posixpath.join(importer, *[".."] * len(dots))
            relative |= {in_folder(folder, name.replace(".", "/")) for name in modules}
        else:
            absolute.update(modules)
    dotted = (absolute, _DOTTED_STRING.findall(text))
    return frozenset(relative), *(frozenset(n.replace(".", "/") for n in names) for names in dotted)


def _source_folders(path: str) -> list[str]:
    return [folder for folder in parents(path) if posixpath.basename(folder) in ("src", "lib")]


def _is_named_as_test(path: str) -> bool:
    return bool(_TEST_NAME.fullmatch(posixpath.basename(path)))


def _is_hook(path: str, tree: Tree) -> bool:
    # Only a new file can shadow the runner: pytest's own repository is a project too.
    if match := _RUNNER_MODULE.fullmatch(path):
        module = match["module"]
        if not (tree.get(f"{module}.py") or tree.get(f"{module}/__init__.py")):
            return True
    is_torch_model = path.endswith(".pth") and "\0" in read_text(tree, path)[:1000]
    return bool(_HOOK.fullmatch(path)) and not is_torch_model


@dataclass(frozen=True)
class PytestReportReader:
    """Reads the report of our pytest driver, for the project in `folder`."""

    folder: str
    expected: Collection[str] | None

    def read(self, output: CommandOutput) -> TestReport:
        return parse_events(output.read(REPORT), self.folder, self.expected)
