"""The set-ups that a commit's files suggest for a project's tests, simplest first."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fairtrial.environments.connections import connect, servers_in
from fairtrial.environments.env_files import is_for_tests, read_dotenv, read_env_files, substitute
from fairtrial.environments.runtimes import version_numbers
from fairtrial.environments.servers import LOOPBACK
from fairtrial.features.mine.hints import files
from fairtrial.features.mine.hints.ci_jobs import CiJob, Step, ci_jobs
from fairtrial.features.mine.hints.commands import CommandReader, Recipe, as_step
from fairtrial.features.mine.hints.containers import Compose, Container, read_compose
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text
from fairtrial.languages.base import Language
from fairtrial.records.service import ServerName, Service

MAX_SETUPS = 8
_MOST_OF_ONE_KIND = 3
# What developers type, for a repository whose CI says nothing.
_LOCAL_COMMANDS = {"Makefile": "make test", "tox.ini": "tox", "package.json": "npm test"}
_USUAL_PREPARATION = {
    "scripts/prestart.sh": "bash scripts/prestart.sh",
    "prestart.sh": "bash prestart.sh",
    "alembic.ini": "alembic upgrade head",
}
# A `$` before a small letter or a digit is likelier to be part of a key than to name a variable.
_UNKNOWN_VALUE = re.compile(r"^\$\w|\$[A-Z_{(]|`|\0|^<.*>$")
_IS_NAME_OR_PORT = re.compile(
    r"(POSTGRES|PG|MYSQL|MARIADB|MONGO|REDIS|DB|DATABASE)\w*(DB|DATABASE|NAME|USER|PORT|VERSION)"
)


@dataclass(frozen=True)
class Setup:
    """What tests need beside their packages. `sources` names the files that suggest it.

    `env_files` are committed files with more variables, whose values are not copied.
    """

    variables: Mapping[str, str] = field(default_factory=dict)
    services: Mapping[ServerName, Service] = field(default_factory=dict)
    prepare: tuple[str, ...] = ()
    sources: Sequence[str] = field(default=(), compare=False)
    env_files: tuple[str, ...] = ()


class Hints:
    """What one commit's files say about the tests of the project in `folder`."""

    def __init__(self, tree: Tree, folder: str, language: Language) -> None:
        self._tree = tree
        self._folder = folder
        self.language = language
        self._reader = CommandReader(tree, folder, language.test_commands)
        self._examples, self._example_paths = files.example_variables(tree, folder)

    @cached_property
    def versions(self) -> list[str]:
        """The runtime's versions that CI tests with, or else the Dockerfile's; newest first."""
        patterns = self.language.version_hints
        ci_lines = [line for job, _ in self._test_jobs for line in job.runtime_lines]
        for lines in (ci_lines, self._dockerfile_lines()):
            matches = (re.match(pattern, line) for pattern in patterns for line in lines)
            if versions := {match[1] for match in matches if match}:
                return sorted(versions, key=lambda v: (version_numbers(v), v), reverse=True)
        return []

    @cached_property
    def test_command(self) -> str:
        """The command with which CI, or else a developer, runs the tests."""
        return next((recipe.test.text for _, recipe in self._test_jobs if recipe.test), "")

    @cached_property
    def install_commands(self) -> list[tuple[str, str]]:
        """The commands with which the first job installs packages, each after its folder."""
        recipes = [recipe for _, recipe in self._test_jobs if recipe.installs]
        return [(each.folder, each.text) for recipe in recipes[:1] for each in recipe.installs]

    @cached_property
    def setups(self) -> list[Setup]:
        """The set-ups to try. The first is the empty one, and those with fewer services lead."""
        setups = [Setup()]
        for setup in self._suggestions():
            if setup not in setups:
                setups.append(setup)
        setups.sort(key=lambda setup: len(setup.services))
        # A matrix can give many that differ only in variables, which would crowd the others out.
        seen = Counter[object]()
        chosen = []
        for setup in setups:
            kind = (frozenset(setup.services), setup.prepare)
            seen[kind] += 1
            if seen[kind] <= _MOST_OF_ONE_KIND:
                chosen.append(setup)
        return chosen[:MAX_SETUPS]

    def in_order(self, *, like_ci: bool) -> list[Setup]:
        """Return the set-ups. With `like_ci`, CI's come first if every one of them has services."""
        jobs = {job.source for job, _ in self._test_jobs if job.source not in self._local_commands}
        of_ci = [setup for setup in self.setups if jobs.intersection(setup.sources)]
        always_has_services = all(
            self._setup_of_job(job, recipe, {}).services
            for job, recipe in self._test_jobs
            if job.source in jobs
        )
        first = of_ci if like_ci and always_has_services else []
        return [*first, *(setup for setup in self.setups if setup not in first)]

    @cached_property
    def declared_services(self) -> dict[ServerName, Service]:
        """Every server that any job or compose file declares."""
        jobs = [job.containers for job, _ in self._test_jobs]
        services: dict[ServerName, Service] = {}
        for containers in [self._compose.containers, *jobs]:
            for server, service in _services_of(containers).items():
                if server not in services or not services[server].version:
                    services[server] = service
        return services

    def with_servers(self, setup: Setup, servers: Sequence[ServerName]) -> Setup:
        """Return a set-up with more servers, each as the repository declares it if it does."""
        added = {name: self.declared_services.get(name, Service(server=name)) for name in servers}
        variables, services = connect(setup.variables, added | dict(setup.services))
        return replace(setup, variables=variables, services=services)

    def _suggestions(self) -> Iterator[Setup]:
        for job, recipe in self._test_jobs:
            setup = self._setup_of_job(job, recipe, {})
            yield setup
            if self._examples:
                setup = self._setup_of_job(job, recipe, self._examples)
                yield setup
            if setup.services and not setup.prepare:
                yield replace(setup, prepare=self._usual_preparation)
        if self._examples:
            yield Setup(_usable(self._examples), sources=self._example_paths)
        sources = [*self._compose.paths, *self._example_paths]
        variables = self._examples | self._container_variables
        setup = Setup(variables, sources=sources, env_files=self._compose.env_files)
        setup = self._connected(setup, self._compose.containers)
        if setup.services:
            yield replace(setup, prepare=self._usual_preparation)
        if setup.services or setup.env_files:
            yield setup

    @property
    def _container_variables(self) -> dict[str, str]:
        """What the project's own container is given. Test runners set NODE_ENV themselves."""
        return {name: text for name, text in self._compose.variables.items() if name != "NODE_ENV"}

    @cached_property
    def _usual_preparation(self) -> tuple[str, ...]:
        """The steps that any job takes, or else the migration that such a project usually has."""
        for _, recipe in self._test_jobs:
            if recipe.prepare:
                return self._steps_of(recipe)
        steps = _USUAL_PREPARATION.items()
        usual = [step for name, step in steps if self._tree.get(in_folder(self._folder, name))]
        recipes = (self._reader.recipe([Step(step, self._folder)], {}) for step in usual)
        return next(filter(None, map(self._steps_of, recipes)), ())

    def _steps_of(self, recipe: Recipe) -> tuple[str, ...]:
        return tuple(dict.fromkeys(as_step(command, self._folder) for command in recipe.prepare))

    def _setup_of_job(self, job: CiJob, recipe: Recipe, examples: Mapping[str, str]) -> Setup:
        containers = dict(job.containers)
        sources = [job.source, *(self._example_paths if examples else ())]
        for name, container in self._compose.containers.items():
            if container.service and {name, "*"} & set(recipe.started):
                containers[name] = container
        for name in set(recipe.started) - containers.keys():
            containers[name] = Container(name)
        containers |= {run: _container_of_docker_run(run) for run in recipe.docker_runs}
        variables = dict(examples) | (self._container_variables if recipe.uses_container else {})
        for command in filter(None, [*recipe.prepare, recipe.test]):
            variables |= command.variables
        env_files = self._compose.env_files if recipe.uses_container else ()
        setup = Setup(variables, {}, self._steps_of(recipe), sources, env_files)
        return self._connected(setup, containers)

    def _connected(self, setup: Setup, containers: Mapping[str, Container]) -> Setup:
        """Return a set-up with the servers of some containers and of its URLs, all on loopback."""
        variables = _usable(setup.variables)
        services = _services_of(containers)
        for server, declared in self.declared_services.items():
            if server in services and not services[server].version:
                services[server] = services[server].replace(version=declared.version)
        hosts = {name for name, container in containers.items() if container.service}
        from_files = read_env_files(self._tree, setup.env_files)
        for name, value in (self._committed_dotenv | from_files | variables).items():
            if value in hosts and re.search("HOST|SERVER", name):
                variables[name] = LOOPBACK
        setup = replace(setup, variables=variables, services=services)
        return self.with_servers(setup, servers_in(from_files | variables))

    @cached_property
    def _test_jobs(self) -> list[tuple[CiJob, Recipe]]:
        """The jobs that run this project's tests, and then the commands that a developer types."""
        commands = self._local_commands.items()
        local = [CiJob(path, [Step(command, self._folder)]) for path, command in commands]
        jobs = [*ci_jobs(self._tree), *local]
        recipes = [(job, self._reader.recipe(job.steps, job.variables)) for job in jobs]
        return [(job, recipe) for job, recipe in recipes if recipe.test]

    @cached_property
    def _local_commands(self) -> dict[str, str]:
        paths = {in_folder(self._folder, name): text for name, text in _LOCAL_COMMANDS.items()}
        return {path: text for path, text in paths.items() if self._tree.get(path)}

    @cached_property
    def _committed_dotenv(self) -> dict[str, str]:
        """A `.env` that is part of the commit. Only plain names are copied from it."""
        paths = [in_folder(folder, ".env") for folder in reversed(folder_and_parents(self._folder))]
        return {k: v for path in paths for k, v in read_dotenv(self._tree, path).items()}

    @cached_property
    def _compose(self) -> Compose:
        names = {k: v for k, v in self._committed_dotenv.items() if _IS_NAME_OR_PORT.fullmatch(k)}
        return read_compose(self._tree, self._folder, self._examples | names)

    def _dockerfile_lines(self) -> list[str]:
        for folder in folder_and_parents(self._folder):
            for name in ("Dockerfile", "docker/Dockerfile"):
                if text := read_text(self._tree, in_folder(folder, name)):
                    arguments = dict(re.findall(r'(?m)^ARG +(\w+)="?([\w.:/-]+)', text))
                    images = re.findall(r"(?mi)^FROM +(?:--\S+ +)?(\S+)", text)
                    return [f"image: {substitute(image, arguments)}" for image in images]
        return []


def _services_of(containers: Mapping[str, Container]) -> dict[ServerName, Service]:
    """Return one service for each server. Of several, one that is named for tests wins."""
    names = sorted(containers, key=lambda name: "test" in name)
    services = filter(None, (containers[name].service for name in names))
    return {service.server: service for service in services if service.server}


def _container_of_docker_run(command: str) -> Container:
    variables = files.as_variables(re.findall(r"(?:-e|--env)[ =](\S+)", command))
    ports = re.findall(r"(?:-p|--publish)[ =](\S+)", command)
    without_names = re.sub(r"--name[ =]\S+", "", command)
    containers = [Container(word, variables, ports) for word in without_names.split()]
    return next((container for container in containers if container.service), Container(""))


def _usable(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that are meant for tests, and whose whole value is known."""
    values = {name: substitute(value, variables) for name, value in variables.items()}
    return {
        name: value
        for name, value in values.items()
        if is_for_tests(name) and not _UNKNOWN_VALUE.search(value)
    }
