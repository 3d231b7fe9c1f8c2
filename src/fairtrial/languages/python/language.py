import dataclasses
import posixpath
import re

from fairtrial.files.trees import ChangedTree, Tree, read_text
from fairtrial.grading.core.roles import Role, in_test_folder, is_prose
from fairtrial.languages.base import Language, TestCommand, TestSelection
from fairtrial.languages.python import install, runner
from fairtrial.languages.python.cheats import HACK_PATTERNS
from fairtrial.languages.python.project import NEEDS_BUILD, PythonProject
from fairtrial.languages.python.requirements import REQUIREMENTS_FILE
from fairtrial.languages.python.syntax import SYNTAX
from fairtrial.records.task import Environment

_TEST_NAME = re.compile(r"test_.*\.py|.*_tests?\.py|tests\.py")
_MANIFEST = re.compile(r"pyproject\.toml|setup\.(py|cfg)|tox\.ini|(uv|poetry|pdm)\.lock|Pipfile.*")
_HOOK = re.compile(
    r"(.*/)?(conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize(\.py|/.*)|[^/]*\.pth"
    r"|[^/]*\.(dist|egg)-info/entry_points\.txt)"
)
_SHADOW = re.compile(r"(src/)?(_?pytest|pluggy|unittest|py)(\.py|/.*)")


def _is_named_as_test(path: str) -> bool:
    return bool(_TEST_NAME.fullmatch(posixpath.basename(path)))


def role_of(path: str, tree: Tree) -> Role:
    name = posixpath.basename(path)
    # Only a new file can shadow the runner: pytest's own repository is a project too.
    shadow = _SHADOW.fullmatch(path)
    if shadow and not any(
        tree.get(f"{shadow[1] or ''}{shadow[2]}{end}") for end in (".py", "/__init__.py")
    ):
        return "hook"
    is_model = name.endswith(".pth") and "\0" in read_text(tree, path)[:1000]
    if _HOOK.fullmatch(path) and not is_model:
        return "hook"
    in_tests = in_test_folder(path, tree, _is_named_as_test)
    if _is_named_as_test(path) or (in_tests and re.fullmatch(r"test.*\.py", name)):
        # A product can have a module called test_client.py, so look inside when in doubt.
        text = "" if in_tests else read_text(tree, path)
        if not text or re.search(r"(?m)^\s*(async )?def test|^class Test|TestCase", text):
            return "test"
    if name == "test.py" and "/" not in path:
        return "test"
    if in_tests:
        return "support"
    if _MANIFEST.fullmatch(name) or REQUIREMENTS_FILE.fullmatch(path):
        return "manifest"
    return "other" if is_prose(path) else "source"


class PythonRunner:
    ids_name_files = True
    names = ("pytest", "unittest")

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        invocation = runner.invoke(environment, reference, selection)
        changed = patched.changes if isinstance(patched, ChangedTree) else patched.paths
        if PythonProject(reference, environment.path).is_compiled and any(
            map(NEEDS_BUILD.fullmatch, changed)
        ):
            return dataclasses.replace(invocation, build=install.rebuild(environment))
        return invocation


PYTHON = Language(
    name="python",
    title="Python",
    extensions=(".py", ".pyi"),
    project_files=("pyproject.toml", "setup.py", "requirements.txt"),
    installer=install.PythonInstaller(),
    runner=PythonRunner(),
    role=role_of,
    runner_settings=runner.settings_in,
    syntax=SYNTAX,
    hack_patterns=HACK_PATTERNS,
)
