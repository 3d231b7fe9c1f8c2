import dataclasses
import posixpath
import re

from pathspec import GitIgnoreSpec

from fairtrial.files.trees import Tree, in_folder, read_text
from fairtrial.grading.core.roles import Role, in_test_folder, is_prose
from fairtrial.languages.base import Language, TestCommand, TestRunner, TestSelection
from fairtrial.languages.generic import runner
from fairtrial.languages.generic.install import NoInstaller
from fairtrial.records.task import Environment

_TEST_NAME = re.compile(
    r"(test[_-].*|.*([_.-](tests?|spec)|[a-z\d](Tests?|Spec|IT))|tests?)\.\w+|.*\.(bats|t)"
)
_CODE = re.compile(
    r".*\.(c|cc|cpp|cs|ex|exs|go|groovy|java|[cm]?[jt]sx?|kt|lua|php|pl|py|rb|rs|scala|sh|swift)"
)
_MANIFEST = re.compile(
    r"(GNU)?[Mm]akefile|CMakeLists\.txt|pom\.xml|(build|settings)\.(gradle(\.kts)?|sbt)|Cargo\.(toml|lock)"
    r"|Gemfile(\.lock)?|composer\.(json|lock)|mix\.(exs|lock)|.*\.csproj"
)


def _is_named_as_test(path: str) -> bool:
    return bool(_TEST_NAME.fullmatch(posixpath.basename(path)))


def role_of(path: str, tree: Tree) -> Role:
    name = posixpath.basename(path)
    in_tests = in_test_folder(path, tree, lambda _: True)
    if is_prose(path) and not in_tests:
        return "other"
    if _is_named_as_test(path) and (
        in_tests or _CODE.fullmatch(name) or name.endswith((".t", ".bats"))
    ):
        return "test"
    if in_tests:
        return "test" if _CODE.fullmatch(name) else "support"
    return "manifest" if _MANIFEST.fullmatch(name) else "source"


class CommandRunner:
    names = ("command",)
    ids_name_files = False

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        return runner.invoke(environment, reference, selection)


class CheckRunner:
    names = ()
    ids_name_files = True

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        return runner.invoke_check()


def _settings(path: str, tree: Tree) -> object:
    # Any line of a build file can change what the tests report.
    return read_text(tree, path) if _MANIFEST.fullmatch(posixpath.basename(path)) else None


GENERIC = Language(
    name="command",
    title="any language",
    extensions=(),
    project_files=(),
    installer=NoInstaller(),
    runner=CommandRunner(),
    role=role_of,
    runner_settings=_settings,
)


def configured(language: Language, environment: Environment) -> Language:
    runners: dict[str, TestRunner] = {"command": CommandRunner(), "script": CheckRunner()}
    return dataclasses.replace(
        language,
        role=_Roles(language, environment).role,
        runner=runners.get(environment.runner, language.runner),
    )


class _Roles:
    def __init__(self, inner: Language, environment: Environment) -> None:
        self.inner, self.runner = inner.role, environment.runner
        self._patterns = (
            GitIgnoreSpec.from_lines(environment.test_patterns)
            if environment.test_patterns
            else None
        )
        words = re.findall(r"[\w./-]+\.\w+|\./[\w./-]+", environment.command or "")
        self._scripts = {posixpath.normpath(in_folder(environment.path, word)) for word in words}

    def role(self, path: str, tree: Tree) -> Role:
        if self.runner == "script":
            return "source"  # Writing tests may be the very task.
        role = self.inner(path, tree)
        if self._patterns and self._patterns.match_file(path):
            return "test"
        if role == "source" and self.runner == "command":
            role = role_of(path, tree)
            is_script = path in self._scripts and (
                path.endswith(".sh") or read_text(tree, path).startswith("#!")
            )
            role = "hook" if role == "source" and is_script else role
        return (
            "source"
            if self._patterns and role == "test" and not in_test_folder(path, tree, bool)
            else role
        )
