import posixpath

from fairtrial.files.trees import Tree
from fairtrial.grading.core.roles import Role, is_prose
from fairtrial.languages.base import Language, TestCommand, TestSelection
from fairtrial.languages.go import install, runner
from fairtrial.languages.go.cheats import HACK_PATTERNS
from fairtrial.languages.go.install import MANIFESTS
from fairtrial.languages.go.syntax import SYNTAX
from fairtrial.records.task import Environment


def role_of(path: str, tree: Tree) -> Role:
    folders = path.split("/")[:-1]
    if "testdata" in folders or "_fixtures" in folders or path.endswith(".golden"):
        return "support"
    if path.endswith("_test.go") and "vendor" not in folders:
        return "test"
    if posixpath.basename(path) in MANIFESTS:
        return "manifest"
    return "other" if is_prose(path) else "source"


class GoRunner:
    ids_name_files = True
    names = ("go",)

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        return runner.invoke(environment, reference, selection)


GO = Language(
    name="go",
    title="Go",
    extensions=(".go",),
    project_files=("go.mod",),
    installer=install.GoInstaller(),
    runner=GoRunner(),
    role=role_of,
    runner_settings=lambda path, tree: None,
    syntax=SYNTAX,
    hack_patterns=HACK_PATTERNS,
)
