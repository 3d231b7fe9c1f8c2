"""The database containers that CI jobs and compose files declare, as services that we can start."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.environments.env_files import read_dotenv, substitute
from fairtrial.environments.servers import SERVERS, SQL_SERVERS
from fairtrial.features.mine.hints import files
from fairtrial.files.json_access import Json, get_dict, get_str
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, is_inside
from fairtrial.records.service import FREE_PORTS, ServerName, Service

_IMAGES: dict[ServerName, str] = {
    "postgres": r"postgres(ql)?|postgis|pgvector|timescaledb(-ha)?|pgautoupgrade",
    "mysql": r"mysql(-server)?|mariadb|percona(-server)?",
    "redis": r"redis(-server|-stack|-stack-server)?|valkey",
    "mongodb": r"mongo(db)?|mongodb-community-server",
}
# These stand in for another server, whose versions are numbered differently.
_OTHER_NUMBERING = ("mariadb", "valkey", "redis-stack")
_COMPOSE_FILE = re.compile(r"(docker-)?compose([.-][\w.-]+)?\.ya?ml|(local|test|dev)\.ya?ml")
_COMPOSE_FOLDERS = ("", "docker", ".docker", ".devcontainer", "test", "tests")
_NOT_FOR_TESTS = re.compile(r"prod|deploy|staging|release")


@dataclass(frozen=True)
class Container:
    """A container as a file declares it. `ports` are written as Docker takes them."""

    image: str
    variables: Mapping[str, str] = field(default_factory=dict)
    ports: Sequence[str] = ()

    @property
    def service(self) -> Service | None:
        """The service that takes its place, or None if it is no server that we can start."""
        name, _, tag = self.image.partition("@")[0].rpartition("/")[2].partition(":")
        servers = [server for server, names in _IMAGES.items() if re.fullmatch(names, name)]
        if not servers:
            return None
        server = servers[0]
        service = Service(server=server, version=_version(server, name, tag))
        service = service.replace(port=self._port(SERVERS[server].port))
        if server not in SQL_SERVERS:
            return service
        users = {}
        if user := self._setting("USER", "USERNAME"):
            users[user] = self._setting("PASSWORD") if server == "mysql" else ""
        if server == "mysql" and (password := self._setting("ROOT_PASSWORD")):
            users["root"] = password
        databases = tuple(filter(None, [self._setting("DB", "DATABASE")]))
        return service.replace(databases=databases, users=users)

    def _setting(self, *endings: str) -> str:
        """Return the value of a variable such as POSTGRES_DB, by what follows the server's name."""
        for name, value in self.variables.items():
            if name.partition("_")[2] in endings and "$" not in value:
                return value
        return ""

    def _port(self, usual: int) -> int | None:
        """Return the port on which the server is published, if that is not its usual one."""
        for mapping in self.ports:
            if match := re.search(rf"(?:^|:)(\d{{1,5}}):{usual}\b", mapping):
                port = int(match[1])
                return port if port != usual and port in FREE_PORTS else None
        return None


def _version(server: ServerName, image: str, tag: str) -> str:
    """Return the series of a server in an image's tag, such as 16 for `16.2-alpine` or `pg16`."""
    match = re.search(r"pg(\d+)", tag) or re.match(r"(\d+)(\.\d+)?", tag)
    if not match or image.startswith(_OTHER_NUMBERING):
        return ""
    if server == "postgres" and int(match[1]) >= 10:
        return match[1]
    return match[0].removeprefix("pg")


@dataclass(frozen=True)
class Compose:
    """What a project's compose files declare, with the variables of its own containers.

    `env_files` are the committed files from which those get more.
    """

    paths: Sequence[str]
    containers: Mapping[str, Container]
    variables: Mapping[str, str]
    env_files: tuple[str, ...]


def read_compose(tree: Tree, folder: str, known: Mapping[str, str]) -> Compose:
    """Merge a project's compose files, except those for production. `known` fills in `${NAME}`."""
    paths = _compose_paths(tree, folder)
    containers: dict[str, Container] = {}
    own_variables: dict[str, str] = {}
    env_files: list[str] = []
    built_here = set()
    for path in paths:
        for name, block in get_dict(files.read_yaml(tree, path), "services").items():
            service = get_dict(block)
            earlier = containers.get(name, Container(""))
            variables = files.as_variables(service.get("environment"))
            variables = {key: substitute(text, known) for key, text in variables.items()}
            ports = [substitute(port, known) for port in files.as_texts(service.get("ports"))]
            image = substitute(get_str(service, "image"), known) or earlier.image
            from_env_file = known if "env_file" in service else {}
            all_variables = {**from_env_file, **earlier.variables, **variables}
            containers[name] = Container(image, all_variables, ports or earlier.ports)
            if "build" in service:
                built_here.add(name)
            if name in built_here and not containers[name].service:
                own_variables |= {key: text for key, text in variables.items() if text}
                env_files += _env_files(tree, posixpath.dirname(path), service)
    return Compose(paths, containers, own_variables, tuple(dict.fromkeys(env_files)))


def _env_files(tree: Tree, folder: str, service: Json) -> list[str]:
    """Return the committed files that a container gets variables from."""
    entries = files.as_list(service.get("env_file"))
    names = [each if isinstance(each, str) else get_str(get_dict(each), "path") for each in entries]
    # Compose fills `NAME=${NAME}` in from the `.env` beside it, with or without `env_file`.
    written = files.as_variables(service.get("environment"))
    if any(name in written.get(name, "") for name in read_dotenv(tree, in_folder(folder, ".env"))):
        names.insert(0, ".env")
    paths = [posixpath.normpath(in_folder(folder, name)) for name in names]
    return [p for p in paths if is_inside(p) and tree.get(p) and not _NOT_FOR_TESTS.search(p)]


def _compose_paths(tree: Tree, folder: str) -> list[str]:
    """Return the compose files: the plain one first, and last those that are meant for tests."""
    parents = folder_and_parents(folder)
    folders = {in_folder(parent, inner) for parent in parents for inner in _COMPOSE_FOLDERS}
    paths = [
        path
        for path in tree.paths
        if path.endswith((".yml", ".yaml")) and posixpath.dirname(path) in folders
        if _COMPOSE_FILE.fullmatch(posixpath.basename(path)) and not _NOT_FOR_TESTS.search(path)
    ]
    return sorted(paths, key=lambda path: (bool(re.search(r"test|\bci\b", path)), len(path)))
