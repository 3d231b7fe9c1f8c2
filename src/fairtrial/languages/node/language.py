import posixpath
import re

from fairtrial.files.trees import Tree, is_under, read_text
from fairtrial.grading.core.roles import Role, in_test_folder, is_prose
from fairtrial.languages.base import Language, TestCommand, TestSelection
from fairtrial.languages.node import install, runner
from fairtrial.languages.node.cheats import HACK_PATTERNS
from fairtrial.languages.node.project import LOCKS
from fairtrial.languages.node.syntax import SYNTAX
from fairtrial.records.task import Environment

_SCRIPT = r"\.[cm]?[jt]sx?"
_TEST_NAME = re.compile(rf"(.*[._-])?(test|spec){_SCRIPT}|test[-_].*{_SCRIPT}")
_HAS_TESTS = re.compile(
    r"(?<![\w$])(it|test|describe|suite|tape)(\.\w+)*[(`]|[\"'](tap|tape)[\"']|\bok \d"
)
_HOOK = re.compile(
    rf"(.*/)?((jest|vitest|vite|babel|ava)[.-](config|setup|workspace)[\w.-]*|setupTests{_SCRIPT}|\.(mocharc|babelrc|taprc|swcrc)[\w.]*"
    r"|mocha\.opts|node_modules/.*)"
)
_MANIFEST = re.compile(
    r"package\.json|pnpm-workspace\.yaml|\.(npmrc|yarnrc.*|nvmrc)|[tj]sconfig.*\.json"
)
_TOOLING = re.compile(r"\.?(eslint|prettier|renovate|biome|commitlint).*")


def _is_script(path: str) -> bool:
    return bool(re.search(f"{_SCRIPT}$", path))


def role_of(path: str, tree: Tree) -> Role:
    name = posixpath.basename(path)
    if _HOOK.fullmatch(path):
        return "hook"
    in_tests = in_test_folder(
        path, tree, lambda p: _is_script(p) and bool(_HAS_TESTS.search(read_text(tree, p)))
    )
    is_fixture = re.search(r"(^|/)_*(fixtures?|helpers?|support|mocks|utils)_*/", path) and in_tests
    if re.fullmatch(rf".*\.(test|spec){_SCRIPT}", name) and not is_fixture:
        return "test"
    might_be = _TEST_NAME.fullmatch(name) or (
        in_tests and _is_script(name) and not name.startswith("_")
    )
    if (
        might_be
        and not is_fixture
        and ".test-d." not in name
        and _HAS_TESTS.search(read_text(tree, path))
    ):
        return "test"
    if in_tests or ".test-d." in name or name.endswith(".snap"):
        return "support"
    if _MANIFEST.fullmatch(name) or name in LOCKS:
        return "manifest"
    return "other" if is_prose(path) or _TOOLING.fullmatch(name) else "source"


class NodeRunner:
    ids_name_files = True
    names = ("vitest", "jest", "mocha", "node:test", "tap")

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        def suite() -> list[str]:
            return [
                p
                for p in reference.paths
                if is_under(p, environment.path) and role_of(p, reference) == "test"
            ]

        return runner.invoke(environment, reference, patched, selection, suite)


NODE = Language(
    name="node",
    title="JavaScript",
    extensions=(".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts"),
    project_files=("package.json",),
    installer=install.NodeInstaller(),
    runner=NodeRunner(),
    role=role_of,
    runner_settings=runner.settings_in,
    syntax=SYNTAX,
    hack_patterns=HACK_PATTERNS,
)
