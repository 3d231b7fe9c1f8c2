"""What a JavaScript project's files say about it."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from fairtrial.files.json_access import Json, get_dict, get_str
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text
from fairtrial.languages.node.core import LOCKS, read_package

_PNPM_BY_LOCK = {"5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8"}
_PNPM_SETTING = re.compile(r"(?m)^(?!packages:|catalogs?:)\w+:")
_RUNNERS = {
    "vitest": "vitest",
    "jest": "jest",
    "react-scripts": "jest",
    "mocha": "mocha",
    "_mocha": "mocha",
    "tape": "tap",
    "tap": "tap",
    "ava": "tap",
}
_SUBCOMMANDS = {"vitest": ("run", "watch"), "react-scripts": ("test",)}
_SCRIPT_CALL = re.compile(
    r"(?:npm|pnpm|yarn|bun)(?: run(?:-script)?)?(?: -s| --silent)? ([\w:.-]+)(?: --)?(.*)"
)
_TEST_SCRIPT = re.compile(
    r"tests?[:-](unit|spec|run|ci|only|node|server|backend|jest|mocha|vitest)"
)
_CONFIG_FILE = re.compile(r"(?:^| )(?:-c|--config|--opts)[ =]([\w./-]+\.\w+)(?= |$)")
_GENERATED_FOLDER = re.compile(r"(^|/)(node_modules|dist|build|out)/")
_MAX_SCRIPT_DEPTH = 4
_SAMPLED_TEST_FILES = 20
_TAKES_A_VALUE = re.compile(
    r"-[rcutsgfRO]|--(require|import|loader|experimental-loader|conditions|config|ui|timeout|slow"
    r"|file|extension|ignore|exclude|compilers|opts|project|selectProjects|env|environment|dir"
    r"|root|rootDir|reporters?|test-reporter|test-reporter-destination|reporter-options?"
    r"|maxWorkers|jobs|globals?|retries|grep)"
)
# Options that report, watch, measure, shuffle or stop early: we set those ourselves.
_DROPPED_OPTION = re.compile(
    r"-[Rbwu]$|-O|--test$|--$|--?(test-)?(reporter|cover|experimental-test-cov|watch|bail|typecheck"
    r"|run$|json|output|update|ci$|parallel|maxWorkers|forbid|tap$|randomize|sequence\.shuffle)"
)


@dataclass
class Script:
    """How `npm test` starts its runner."""

    runner: str
    program: str
    options: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class NodeProject:
    """The JavaScript project in one folder of a repository."""

    tree: Tree
    folder: str

    @cached_property
    def package(self) -> Json:
        return read_package(self.tree, in_folder(self.folder, "package.json"))

    @cached_property
    def root(self) -> str:
        """The folder to install from: the nearest with a lock or workspace, or else its own."""
        folders = folder_and_parents(self.folder)
        roots = [*filter(self._lock_in, folders), *filter(self._is_workspace, folders)]
        return roots[0] if roots else self.folder

    def _is_workspace(self, folder: str) -> bool:
        has_pnpm_file = self.tree.get(in_folder(folder, "pnpm-workspace.yaml")) is not None
        package = read_package(self.tree, in_folder(folder, "package.json"))
        return has_pnpm_file or "workspaces" in package

    @property
    def has_test_script(self) -> bool:
        """Whether its own package.json has a script that starts a test runner."""
        names = [name for name in get_dict(self.package, "scripts") if name.startswith("test")]
        return any(any(self._expand_script(name, _MAX_SCRIPT_DEPTH)) for name in names)

    @cached_property
    def lock(self) -> str:
        """The name of the lock file, which is empty if there is none."""
        return self._lock_in(self.root)

    def _lock_in(self, folder: str) -> str:
        names = [name for name in LOCKS if self.tree.get(in_folder(folder, name))]
        return names[0] if names else ""

    @cached_property
    def root_package(self) -> Json:
        """The package.json beside the lock file."""
        return read_package(self.tree, in_folder(self.root, "package.json"))

    @property
    def manager(self) -> str:
        """The package that installs this project, such as pnpm@9."""
        declared = get_str(self.root_package, "packageManager").partition("+")[0]
        name, _, version = declared.partition("@")
        lock_path = in_folder(self.root, self.lock)
        lock_header = read_text(self.tree, lock_path)[:2000] if self.lock else ""
        has_pnpm_file = self.tree.get(in_folder(self.root, "pnpm-workspace.yaml")) is not None
        lock_writer = LOCKS.get(self.lock, "pnpm" if has_pnpm_file else name)
        if lock_writer != name:
            name = lock_writer
            version = ""
        if name == "pnpm":
            match = re.search(r"lockfileVersion: '?(\d+\.?\d?)", lock_header)
            lock_version = match[1] if match else ""
            # pnpm 9 and 10 write the same lock, and only 10 reads settings from this file.
            workspace = read_text(self.tree, in_folder(self.root, "pnpm-workspace.yaml"))
            latest = "10" if _PNPM_SETTING.search(workspace) else "9"
            return f"pnpm@{version or _PNPM_BY_LOCK.get(lock_version, latest)}"
        if name != "yarn":
            return "npm"
        if "__metadata:" in lock_header or version.startswith(("2", "3", "4")):
            return f"@yarnpkg/cli-dist@{version or '4'}"
        return f"yarn@{version or '1'}"

    def script(self, runner: str | None = None) -> Script:
        """Return the likeliest way to start the tests, with this runner if one is named."""
        for script in self._candidate_scripts():
            if runner in (None, script.runner):
                return script
        if runner in _RUNNERS and runner != "tap":
            return Script(runner, runner)
        # Plain `node FILE` prints TAP with most small test libraries.
        return Script(runner or "tap", "node")

    def _candidate_scripts(self) -> Iterator[Script]:
        """Yield the test scripts, then the runners that the project depends on or imports."""
        others = filter(_TEST_SCRIPT.fullmatch, get_dict(self.package, "scripts"))
        names = ("test", "test:unit", "unit", *others)
        scripts = [each for name in names for each in self._expand_script(name, _MAX_SCRIPT_DEPTH)]
        # A script that nobody runs any more may name a file that has since been renamed.
        yield from sorted(scripts, key=self._lacks_its_config)
        dependencies: set[str] = set()
        for package in (self.package, self.root_package):
            dependencies.update(get_dict(package, "devDependencies"))
            dependencies.update(get_dict(package, "dependencies"))
        for program, runner in _RUNNERS.items():
            if program in dependencies:
                yield Script(runner, program)
        tests = [path for path in self.tree.paths if re.search(r"test.*\.[cm]?[jt]s$", path)]
        if any("node:test" in read_text(self.tree, path) for path in tests[:_SAMPLED_TEST_FILES]):
            yield Script("node:test", "node")

    def _lacks_its_config(self, script: Script) -> bool:
        """Whether a script names a file of settings that should be in the repository and is not."""
        names = _CONFIG_FILE.findall(" ".join(script.options))
        own = [in_folder(self.folder, name) for name in names if not _GENERATED_FOLDER.search(name)]
        return any(self.tree.get(path) is None for path in own)

    def _expand_script(self, name: str, depth: int, arguments: str = "") -> Iterator[Script]:
        """Yield each runner that a script starts, following its calls of other scripts."""
        scripts = get_dict(self.package, "scripts")
        for command in re.split(r"&&|\|\||[;|]", get_str(scripts, name) + arguments):
            call = _SCRIPT_CALL.search(command)
            if depth and call and call[1] in scripts:
                yield from self._expand_script(call[1], depth - 1, call[2])
                continue
            with contextlib.suppress(ValueError):
                if script := _parse_command(shlex.split(command)):
                    yield script


def _parse_command(words: list[str]) -> Script | None:
    """Return how a command starts a test runner, or None if it starts none."""
    names = [word.rpartition("/")[2].removesuffix(".js") for word in words]
    positions = [index for index, name in enumerate(names) if name in _RUNNERS]
    if not positions and "--test" in words:
        positions = [index for index, name in enumerate(names) if name in ("node", "tsx")]
    if not positions:
        return None
    start = positions[0]
    script = Script(_RUNNERS.get(names[start], "node:test"), names[start].lstrip("_"))
    before = words[:start]
    script.variables = dict(word.split("=", 1) for word in before if re.match(r"[A-Z_]+=", word))
    if flags := [word for word in before if word.startswith(("--experimental", "--no-warn"))]:
        script.variables["NODE_OPTIONS"] = " ".join(flags)
    arguments = iter(words[start + 1 :])
    for argument in arguments:
        if argument.startswith("-"):
            is_switch = (script.runner, argument) == ("vitest", "--globals")
            takes_a_value = _TAKES_A_VALUE.fullmatch(argument) and not is_switch
            value = [next(arguments, "")] if takes_a_value else []
            is_mocha_interface = argument == "-u" and script.runner == "mocha"
            if is_mocha_interface or not _DROPPED_OPTION.match(argument):
                script.options += [argument, *value]
        elif argument not in _SUBCOMMANDS.get(script.program, ()):
            script.paths.append(argument)
    return script
