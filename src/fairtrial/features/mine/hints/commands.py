"""Follow a job's commands, through scripts, Makefiles and tox, up to the one that runs the tests.

Only commands that look like preparation are kept, and never one that may deploy or publish.
"""

import configparser
import contextlib
import functools
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fairtrial.environments.env_files import MAX_FILE_LENGTH, substitute
from fairtrial.features.mine.hints.ci_jobs import UNKNOWN, Step
from fairtrial.files.json_access import get_dict, get_str, parse_json
from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.files.trees import Tree, in_folder, is_inside, is_under, read_text

MAX_DEPTH = 4
MAX_COMMANDS = 2000
_SEPARATOR = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*')|&&|\|\||;""")
_ASSIGNMENT = re.compile(r"""(?:export +)?([A-Za-z_]\w*)=("[^"]*"|'[^']*'|[^\s"']*)(?: +|$)""")
# These only choose the environment that a command runs in, which is ours to provide.
_WRAPPER = re.compile(
    r"(?:[@-]+|sudo(?: -u \w+| -\w)* |(?:time|env|exec|then|do|cross-env|xvfb-run(?: -a)?) "
    r"|(?:uv|poetry|pipenv|pdm|hatch|rye) run(?: --(?:python|with|group|extra) \S+| --?[\w=.-]*)* "
    r"|docker[ -]compose(?: -[fp] \S+)* (?:exec|run)(?: -[\w-]+)* [\w.-]+ )"
)
_COMPOSE_UP = re.compile(r"docker[ -]compose\b.*? (up|start|run|exec)\b(.*)")
_IN_CONTAINER = re.compile(r"docker[ -]compose\b.*? (run|exec)\b")
_ABSOLUTE_PATH = re.compile(r"(?<!\S)/[\w./-]+")
_DOCKER_RUN = re.compile(r"docker run .*")
_SYSTEM_SERVICE = re.compile(r"systemctl start (\w+)|(?:service |/etc/init.d/)(\w+) (re)?start")
# GitHub's way to hand a variable on to later steps.
_HANDED_ON = re.compile(r"""echo ["']?(\w+)=([^"'\n]*?)["']? *>> *\W*GITHUB_ENV""")
_PACKAGE_SCRIPT = re.compile(r"(?:npm|pnpm|yarn|bun)(?: -s| --silent)?(?: run)?(?: -s)? ([\w:.-]+)")
_PREPARES = re.compile(
    r"migrat|alembic\b.* upgrade|\bdb[: _-](upgrade|setup|init|create|seed|push|sync|prepare|reset)"
    r"|(setup|init|create|prepare|reset)[: _-]?(test[: _-]?)?(db|database)\b|\bseed\b|initial.data"
    r"|^(psql|mysql) |collectstatic|compilemessages|pybabel compile|createcachetable"
    r"|(prisma|go|sqlc) generate|codegen|^(cp|ln|mv) .*(env|example|sample|template|dist|test|ci)\b"
    r"|^mkdir "
)
_UNSAFE = re.compile(
    r"(?<!migrate[ :])deploy|publish|release|upload|\bprod(uction)?\b|(?<!db[ :])\bpush\b"
    r"|\b(ssh|scp|rsync|curl|wget|aws|gcloud|az|kubectl|helm|terraform|heroku|fly(ctl)?|vercel"
    r"|netlify|twine|gh|docker)\b",
    re.I,
)
_INSTALLS = re.compile(r"^(?!\S*mvn).*\b(install|uv sync|npm ci|(yarn|pnpm|uv|poetry) add)\b")
_NOT_NEEDED = re.compile(
    r"makemigrations|--check|\b(down(grade)?|rollback|undo)\b|<<|^(echo|if|for|while|until|git) "
)


@dataclass(frozen=True)
class Command:
    """One shell command, without what only wraps it. `folder` is relative to the repository."""

    text: str
    folder: str
    variables: Mapping[str, str]
    as_written: str = ""


@dataclass
class Recipe:
    """How a job gets to its tests. `started` names the services that its commands start.

    A name there is a service of the compose file, a server, or `*` for all of the compose file's.
    With `uses_container`, a command runs in the project's own container of the compose file.
    """

    test: Command | None = None
    prepare: list[Command] = field(default_factory=list)
    installs: list[Command] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    docker_runs: list[str] = field(default_factory=list)
    uses_container: bool = False


class CommandReader:
    """Reads the commands of one project, in `folder`. `runs_tests` matches its test commands."""

    def __init__(self, tree: Tree, folder: str, runs_tests: str) -> None:
        self._text_of = functools.cache(functools.partial(read_text, tree))
        self._folder = folder
        self._runs_tests = re.compile(runs_tests)
        self._commands_left = MAX_COMMANDS

    def recipe(self, steps: Sequence[Step], variables: Mapping[str, str]) -> Recipe:
        """Return what some steps do up to the project's tests. `test` is None if they run none."""
        self._commands_left = MAX_COMMANDS
        recipe = Recipe()
        shared = dict(variables)
        for step in steps:
            commands = split_script(step.script, step.folder, shared | dict(step.variables))
            if self._follow(commands, recipe, MAX_DEPTH):
                break
            shared |= _HANDED_ON.findall(step.script)
        return recipe

    def _follow(self, commands: Iterable[Command], recipe: Recipe, depth: int) -> bool:
        """Add commands to a recipe, and return whether one of them runs the tests."""
        for written in commands:
            _note_services(written.as_written, recipe)
            command = self._outside_container(written)
            if self._is_test(command):
                recipe.test = command
                return True
            if _INSTALLS.search(command.text):
                recipe.installs.append(command)
            if self._is_preparation(command, depth):
                recipe.prepare += self._runnable_parts(command)
                continue
            inner = self._inner(command) if depth and not _UNSAFE.search(command.text) else []
            if self._follow(inner, recipe, depth - 1):
                return True
        return False

    def _outside_container(self, command: Command) -> Command:
        """Return a command that is meant for the project's container as it would run without it."""
        if _IN_CONTAINER.search(command.as_written):
            command = replace(command, folder=self._folder)

        def relative(path: re.Match[str]) -> str:
            # An image keeps the project in a folder of its own choice, such as /app or /srv/code.
            parts = path[0].split("/")
            endings = ["/".join(parts[start:]) for start in range(2, len(parts))]
            found = [f"./{ending}" for ending in endings if self._read(command.folder, ending)]
            return found[0] if found else path[0]

        return replace(command, text=_ABSOLUTE_PATH.sub(relative, command.text))

    def _runnable_parts(self, command: Command) -> list[Command]:
        """Return a command, or the commands of its script if those have a container's paths."""
        inner = self._inner(command)
        mapped = [self._outside_container(part) for part in inner]
        if mapped == inner:
            return [command]
        return [part for part in mapped if _PREPARES.search(part.text)]

    def _is_test(self, command: Command) -> bool:
        if not (is_under(command.folder, self._folder) or is_under(self._folder, command.folder)):
            return False
        return bool(self._runs_tests.search(command.text)) and not _INSTALLS.search(command.text)

    def _is_preparation(self, command: Command, depth: int) -> bool:
        """Return whether a command prepares for tests, and does nothing unsafe or needless."""
        parts = [command, *self._all_inner(command, depth)]
        if UNKNOWN in command.text or _NOT_NEEDED.search(command.text):
            return False
        for part in parts:
            if _UNSAFE.search(part.text) or _INSTALLS.search(part.text) or self._is_test(part):
                return False
        return any(_PREPARES.search(part.text) for part in parts)

    def _all_inner(self, command: Command, depth: int) -> Iterator[Command]:
        for inner in self._inner(command) if depth else ():
            yield inner
            yield from self._all_inner(inner, depth - 1)

    def _inner(self, command: Command) -> list[Command]:
        """Return the commands of the script, Makefile target or tox that a command calls."""
        if self._commands_left <= 0:
            return []
        folder, script = command.folder, ""
        words = command.text.split()
        if words[0] == "make":
            folder, script = self._make_recipes(folder, words[1:])
        elif "tox" in words[:3]:
            script = _tox_script(self._read(folder, "tox.ini"))
        elif call := _PACKAGE_SCRIPT.match(command.text):
            scripts = get_dict(parse_json(self._read(folder, "package.json")), "scripts")
            script = "\n".join(get_str(scripts, name) for name in (f"pre{call[1]}", call[1]))
        elif name := re.match(r"(?:(?:bash|sh|source|\.)(?: -\w+)* +|(?=\S*/))(\S+)", command.text):
            text = self._read(folder, name[1])
            script = text if name[1].endswith(".sh") or re.match(r"#!.*sh\b", text) else ""
        commands = list(split_script(script, folder, command.variables))
        self._commands_left -= len(commands)
        return commands

    def _make_recipes(self, folder: str, arguments: list[str]) -> tuple[str, str]:
        """Return the folder that `make` works in, and its targets' commands."""
        if "-C" in arguments[:-1]:
            folder = _changed_folder(folder, arguments.pop(arguments.index("-C") + 1))
        text = self._read(folder, "Makefile").replace("\\\n", " ")
        values = dict(re.findall(r"(?m)^(?:export +)?(\w+) *[:?]?= *(.*)", text))
        values["MAKE"] = "make"
        lines = [f"export {name}={value}" for name, value in _exported(text)]
        for target in arguments:
            pattern = rf"(?m)^{re.escape(target)} *:(?!=)([^#\n]*).*((?:\n\t.*)*)"
            if rule := re.search(pattern, text):
                lines += [*(f"make {needed}" for needed in rule[1].split()), rule[2]]
        script = re.sub(r"\$[({](\w+)[)}]", lambda m: values.get(m[1], ""), "\n".join(lines))
        return folder, script.replace("$$", "$")

    def _read(self, folder: str, name: str) -> str:
        path = posixpath.normpath(in_folder(folder, name))
        return self._text_of(path)[:MAX_FILE_LENGTH] if is_inside(path) else ""


def split_script(script: str, folder: str, variables: Mapping[str, str]) -> Iterator[Command]:
    """Yield a script's commands, following its `cd` and `export`."""
    exported = dict(variables)
    one_on_each_line = _SEPARATOR.sub(lambda m: m[1] or "\n", re.sub(r" *\\\r?\n\s*", " ", script))
    for line in one_on_each_line.splitlines():
        text = as_written = line.strip()
        own: dict[str, str] = {}
        while match := _ASSIGNMENT.match(text) or _WRAPPER.match(text):
            if match.re is _ASSIGNMENT:
                own[match[1]] = substitute(match[2].strip("\"'"), exported)
            text = text[match.end() :].lstrip()
        if not text:
            exported |= own
        elif target := re.fullmatch(r"\(?(?:cd|pushd) +(\S+)", text):
            folder = _changed_folder(folder, target[1])
        elif not text.startswith("#"):
            yield Command(text, folder, exported | own, as_written)


def _changed_folder(folder: str, target: str) -> str:
    """Return the folder after a `cd`. One to a computed place is taken to go nowhere."""
    path = posixpath.normpath(posixpath.join(WORKSPACE, folder, target.strip("\"'")))
    if "$" in target or not is_under(path, WORKSPACE):
        return folder
    return path.removeprefix(WORKSPACE).lstrip("/")


def _exported(makefile: str) -> list[tuple[str, str]]:
    return re.findall(r"(?m)^export +(\w+) *[:?]?= *(\S+)$", makefile)


def _tox_script(text: str) -> str:
    """Return the variables and commands of tox's default environment as a script."""
    parser = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read_string(text.replace("{toxinidir}", WORKSPACE))
    section = dict(parser["testenv"]) if parser.has_section("testenv") else {}
    settings = section.get("setenv") or section.get("set_env") or ""
    variables = re.findall(r"(?m)^(\w+) *= *([^{\n]+)$", settings)
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables]
    lines += [section.get("commands_pre", ""), section.get("commands", "")]
    return re.sub(r"\{posargs[^}]*\}", "", "\n".join(lines).replace("{envpython}", "python"))


def _note_services(command: str, recipe: Recipe) -> None:
    if match := _COMPOSE_UP.search(command):
        names = [word for word in match[2].split() if word[0].isalpha()]
        # `run` and `exec` name the project's own container, which needs the others.
        recipe.uses_container |= match[1] in ("run", "exec")
        recipe.started += names if names and match[1] in ("up", "start") else ["*"]
    elif match := _SYSTEM_SERVICE.search(command):
        recipe.started.append(match[1] or match[2])
    elif match := _DOCKER_RUN.search(command):
        recipe.docker_runs.append(match[0])


def as_step(command: Command, folder: str) -> str:
    """Return a command as a step that starts in the project's folder."""
    # A file that a step removes from the workspace would be missed by the agent.
    text = re.sub(r"^mv ", "cp ", command.text)
    if command.folder == folder:
        return text
    target = posixpath.relpath(command.folder or ".", folder or ".")
    return f"cd {shlex.quote(target)} && {text}"
