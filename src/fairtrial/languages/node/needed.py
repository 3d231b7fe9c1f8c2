"""Tell which development packages a JavaScript project's tests can do without."""

import posixpath
import re
from collections.abc import Sequence

from fairtrial.files.json_access import get_dict
from fairtrial.files.trees import Tree, read_text
from fairtrial.languages.node.core import NodeRules, read_package

# Runners load these by convention, so no file need name them.
_TEST_TOOLS = re.compile(
    r"jest|vite|mocha|chai|babel|swc|esbuild|^typescript$|^ts-|^tsx$|^tslib$|^@types/|tsconfig"
    r"|testing-library|jsdom|happy-dom|sinon|dotenv|prisma|^(tape?|ava|react(-dom|-scripts)?|vue)$"
)
_LINTER = re.compile(r"lint|prettier")
_CODE = re.compile(r".*\.([cm]?[jt]sx?|vue|svelte)")
_SPECIFIER = re.compile(r"""["'`]((?:@[\w.-]+/)?[\w.-]+)(?:/[^"'`\n]*)?["'`]""")
_TOOLS_OWN_FILE = re.compile(r"(^|/)(dist|build|docs?|examples?|\.[\w-]+)/|lint|\.stories\.")


def unneeded_packages(tree: Tree, packages: Sequence[str], test_options: str) -> list[str]:
    """Return the development packages of some package.json files that no code or test names."""
    declared: set[str] = set()
    needed = set(re.findall(r"[@\w][\w./-]*", test_options))
    for path in packages:
        package = read_package(tree, path)
        declared.update(get_dict(package, "devDependencies"))
        needed.update(get_dict(package, "dependencies"), get_dict(package, "peerDependencies"))
        needed.update(_SPECIFIER.findall(repr(NodeRules().runner_settings(path, tree))))
    for path in tree.paths:
        is_settings = posixpath.basename(path).startswith((".mocharc", ".babelrc", "mocha.opts"))
        if is_settings or (_CODE.fullmatch(path) and not _TOOLS_OWN_FILE.search(path)):
            needed.update(_SPECIFIER.findall(read_text(tree, path)))
    tools = {name for name in declared if _TEST_TOOLS.search(name) and not _LINTER.search(name)}
    return sorted(declared - needed - tools)
