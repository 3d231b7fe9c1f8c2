"""What a JavaScript project's files say about it."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from fairtrial.files.json_access import Json, get_dict, get_str, parse_json
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}

_PNPM_BY_LOCK = {"5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8"}
_RUNNERS = {
    "vitest": "vitest",
    "jest": "jest",
    "react-scripts": "jest",
    "mocha": "mocha",
    "_mocha": "mocha",
}
_RUNNERS |= dict.fromkeys(("tape", "tap", "ava"), "tap")
_CALL = re.compile(
    r"(?:npm|pnpm|yarn|bun)(?: run(?:-script)?)?(?: -s| --silent)? ([\w:.-]+)(?: --)?(.*)"
)
_TAKES_A_VALUE = re.compile(
    r"-[rcutsgfRO]|--(require|import|loader|experimental-loader|conditions|config|ui|timeout|slow|file|extension|ignore"
    r"|exclude|compilers|opts|project|selectProjects|env|environment|dir|root|rootDir|reporters?|test-reporter"
    r"|test-reporter-destination|reporter-options?|maxWorkers|jobs|globals?|retries|grep)"
)
# Options that report, watch, measure or stop early: we set those ourselves.
_NOT_KEPT = re.compile(
    r"(-[Rbwu]$|--?(test-)?(reporter|cover|experimental-test-cov|watch|bail|typecheck|run$|json|output|update|ci$|parallel|maxWorkers|forbid|tap$))|-O"
)


@dataclass
class Script:
    """How `npm test` starts its runner."""

    runner: str
    program: str
    options: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def read_package(tree: Tree, path: str) -> Json:
    return get_dict(parse_json(read_text(tree, path)))


@dataclass(frozen=True)
class NodeProject:
    tree: Tree
    folder: str

    @cached_property
    def package(self) -> Json:
        return read_package(self.tree, in_folder(self.folder, "package.json"))

    @cached_property
    def lock(self) -> tuple[str, str | None]:
        """The folder to install from, and its lock file."""
        found = (
            (up, name)
            for up in folder_and_parents(self.folder)
            for name in LOCKS
            if self.tree.get(in_folder(up, name))
        )
        return next(found, (self.folder, None))

    @cached_property
    def root_package(self) -> Json:
        return read_package(self.tree, in_folder(self.lock[0], "package.json"))

    @property
    def manager(self) -> str:
        """The package that installs this project, such as pnpm@9."""
        folder, lock = self.lock
        name, _, version = (
            get_str(self.root_package, "packageManager").partition("+")[0].partition("@")
        )
        text = read_text(self.tree, in_folder(folder, lock))[:2000] if lock else ""
        if lock and LOCKS[lock] != name:
            name, version = LOCKS[lock], ""
        if name == "pnpm":
            written = re.search(r"lockfileVersion: '?(\d+\.?\d?)", text)
            return f"pnpm@{version or _PNPM_BY_LOCK.get(written[1] if written else '', '9')}"
        if name == "yarn" and ("__metadata:" in text or (version[:1] in "234" and version)):
            return f"@yarnpkg/cli-dist@{version or '4'}"
        return f"yarn@{version or '1'}" if name == "yarn" else "npm"

    def script(self, runner: str | None = None) -> Script:
        """From the test script; else from the runner that the project depends on."""
        scripts = [
            found for name in ("test", "test:unit", "unit") for found in self._scripts(name, 4)
        ]
        needed = {
            name
            for package in (self.package, self.root_package)
            for kind in ("devDependencies", "dependencies")
            for name in get_dict(package, kind)
        }
        scripts += [
            Script(kind, program) for program, kind in _RUNNERS.items() if program in needed
        ]
        # Plain `node FILE` prints TAP with most small test libraries.
        uses_builtin = any(
            "node:test" in read_text(self.tree, p)
            for p in [p for p in self.tree.paths if re.search(r"test.*\.[cm]?[jt]s$", p)][:20]
        )
        if uses_builtin:
            scripts.append(Script("node:test", "node"))
        usual = Script(
            runner or "tap", runner if runner in _RUNNERS and runner != "tap" else "node"
        )
        return next((script for script in scripts if runner in (None, script.runner)), usual)

    def _scripts(self, name: str, depth: int, more: str = "") -> Iterator[Script]:
        scripts = get_dict(self.package, "scripts")
        for command in re.split(r"&&|\|\||[;|]", get_str(scripts, name) + more):
            if depth and (call := _CALL.search(command)) and call[1] in scripts:
                yield from self._scripts(call[1], depth - 1, call[2])
                continue
            with contextlib.suppress(ValueError):
                if found := _parse(shlex.split(command)):
                    yield found


def _parse(words: list[str]) -> Script | None:
    names = [re.sub(r"\.js$", "", word.rpartition("/")[2]) for word in words]
    start = next((i for i, name in enumerate(names) if name in _RUNNERS), None)
    if start is None and "--test" in words:
        start = next((i for i, name in enumerate(names) if name in ("node", "tsx")), None)
    if start is None:
        return None
    script = Script(_RUNNERS.get(names[start], "node:test"), names[start].lstrip("_"))
    script.variables = dict(
        word.split("=", 1) for word in words[:start] if re.match(r"[A-Z_]+=", word)
    )
    if flags := [
        word for word in words[:start] if word.startswith(("--experimental", "--no-warn"))
    ]:
        script.variables["NODE_OPTIONS"] = " ".join(flags)
    rest = iter(words[start + 1 :])
    for argument in rest:
        if argument.startswith("-"):
            option = (
                [argument, next(rest, "")] if _TAKES_A_VALUE.fullmatch(argument) else [argument]
            )
            is_ours = _NOT_KEPT.match(argument) and not (
                argument == "-u" and script.runner == "mocha"
            )
            script.options += [] if is_ours or argument in ("--test", "--") else option
        elif (script.program, argument) not in (
            ("vitest", "run"),
            ("vitest", "watch"),
            ("react-scripts", "test"),
        ):
            script.paths.append(argument)
    return script
