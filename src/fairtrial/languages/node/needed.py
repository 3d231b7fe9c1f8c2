"""Tell which packages a JavaScript project's tests may have to do without."""

import posixpath
import re
from collections.abc import Sequence

from fairtrial.files.json_access import get_dict
from fairtrial.files.trees import Tree, read_text
from fairtrial.languages.node.core import NodeRules, read_package

DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies")
# Runners load these by convention, so no file need name them.
_TEST_TOOLS = re.compile(
    r"jest|vite|mocha|chai|babel|swc|esbuild|^typescript$|^ts-|^tsx$|^tslib$|^@types/|tsconfig"
    r"|testing-library|jsdom|happy-dom|sinon|dotenv|prisma|^(tape?|ava|react(-dom|-scripts)?|vue)$"
)
_LINTER = re.compile(r"lint|prettier")
_CODE = re.compile(r".*\.([cm]?[jt]sx?|vue|svelte)")
_SPECIFIER = re.compile(r"""["'`]((?:@[\w.-]+/)?[\w.-]+)(?:/[^"'`\n]*)?["'`]""")
_FROM_GIT_HOST = re.compile(
    r"(git(\+\w+|hub|lab)?|bitbucket|https?):|git@|[\w-][\w.-]*/[\w.-]+(#|$)"
)
_TOOLS_OWN_FILE = re.compile(r"(^|/)(dist|build|docs?|examples?|\.[\w-]+)/|lint|\.stories\.")


def unneeded_packages(
    versions: Sequence[Tree], packages: Sequence[str], test_options: str
) -> list[str]:
    """Return the development packages of some package.json files that no code or test names.

    `versions` are the project before and after a change, as both must be able to run.
    """
    declared: set[str] = set()
    needed = set(re.findall(r"[@\w][\w./-]*", test_options))
    for tree in versions:
        for path in packages:
            package = read_package(tree, path)
            declared.update(get_dict(package, "devDependencies"))
            needed.update(get_dict(package, "dependencies"), get_dict(package, "peerDependencies"))
            needed.update(_SPECIFIER.findall(repr(NodeRules().runner_settings(path, tree))))
        for path in filter(_may_load_packages, tree.paths):
            needed.update(_SPECIFIER.findall(read_text(tree, path)))
    tools = {name for name in declared if _TEST_TOOLS.search(name) and not _LINTER.search(name)}
    return sorted(declared - needed - tools)


def packages_from_git_hosts(versions: Sequence[Tree], packages: Sequence[str]) -> list[str]:
    """Return the packages that some package.json files take from elsewhere than the registry."""
    manifests = [read_package(tree, path) for tree in versions for path in packages]
    lists = [get_dict(manifest, key) for manifest in manifests for key in DEPENDENCY_KEYS]
    return sorted(
        {name for each in lists for name in each if _FROM_GIT_HOST.match(str(each[name]))}
    )


def _may_load_packages(path: str) -> bool:
    is_settings = posixpath.basename(path).startswith((".mocharc", ".babelrc", "mocha.opts"))
    return is_settings or bool(_CODE.fullmatch(path) and not _TOOLS_OWN_FILE.search(path))
