"""Make variables and services agree: a database that a variable names is started on loopback."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from fairtrial.environments.env_files import read_env_files
from fairtrial.environments.servers import LOOPBACK, SERVERS, SQL_SERVERS
from fairtrial.files.trees import Tree
from fairtrial.records.service import FREE_PORTS, ServerName, Service, server_named
from fairtrial.records.task import Environment

_URL = re.compile(
    r"(?P<scheme>(?:jdbc:)?(?P<server>[a-z]+?)2?(?:\+(?!srv)\w+)?)://"
    r"(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?(?P<host>[\w.-]*)(?::(?P<port>\d*))?"
    r"(?P<rest>/(?P<database>[^?/]*).*|\?.*)?"
)
_PREFIXES: dict[ServerName, str] = {
    "postgres": r"POSTGRES(QL)?|PG",
    "mysql": r"MYSQL|MARIADB",
    "redis": r"REDIS",
    "mongodb": r"MONGO(DB)?",
}
_ANY_DATABASE = r"DB|DATABASE|SQL"
_NO_SUCH_DATABASE = {
    "postgres": r'database "([\w.-]+)" does not exist',
    "mysql": r"Unknown database '([\w.-]+)'",
}
_SETTINGS = {
    "host": r"HOST(NAME)?|SERVER",
    "port": r"PORT",
    "user": r"USER(NAME)?",
    "password": r"PASS(WORD)?|PWD",
    "database": r"DB|DATABASE|NAME|DB_?NAME",
}


def servers_in(variables: Mapping[str, str]) -> list[ServerName]:
    """Return the servers that some variables' URLs lead to."""
    urls = filter(None, map(_URL.fullmatch, variables.values()))
    return list(dict.fromkeys(filter(None, (server_named(url["server"]) for url in urls))))


def connect(
    variables: Mapping[str, str], services: Mapping[ServerName, Service]
) -> tuple[dict[str, str], dict[ServerName, Service]]:
    """Return variables that lead to our services, and services with the accounts that they name."""
    connected = dict(variables)
    for server, service in services.items():
        port = str(service.port or SERVERS[server].port)
        connected |= {name: _local_url(url, server, port) for name, url in _urls(variables, server)}
        names = _names_of_settings(variables, server)
        connected |= dict.fromkeys(names["host"], LOOPBACK) | dict.fromkeys(names["port"], port)
        if server not in SQL_SERVERS:
            connected |= dict.fromkeys([*names["user"], *names["password"]], "")
    completed = {server: with_accounts(service, connected) for server, service in services.items()}
    return connected, completed


def from_env_files(
    environment: Environment, tree: Tree
) -> tuple[dict[str, str], dict[str, Service]]:
    """Return the variables in a tree's `env_files`, and the services, made to agree."""
    variables = read_env_files(tree, environment.env_files)
    services = dict(environment.services)
    for name, service in environment.services.items():
        if service.server:
            variables, connected = connect(variables, {service.server: service})
            services[name] = connected[service.server]
    return variables, services


def with_accounts(service: Service, variables: Mapping[str, str]) -> Service:
    """Return a service with the port, users and databases that some variables connect to."""
    server = service.server
    if server is None:
        return service
    urls = [url for _, url in _urls(variables, server)]
    logins = [{key: unquote(text or "") for key, text in url.groupdict().items()} for url in urls]
    names = _names_of_settings(variables, server)
    logins.append({key: variables[found[-1]] if found else "" for key, found in names.items()})
    for login in logins:
        service = _with_login(service, login["user"], login["password"], login["database"])
        port = int(login["port"]) if re.fullmatch(r"[0-9]{4,5}", login["port"]) else 0
        if not service.port and port in FREE_PORTS and port != SERVERS[server].port:
            service = service.replace(port=port)
    return service


def _urls(variables: Mapping[str, str], server: ServerName) -> list[tuple[str, re.Match[str]]]:
    urls = ((name, _URL.fullmatch(value)) for name, value in variables.items())
    return [(name, url) for name, url in urls if url and server_named(url["server"]) == server]


def _local_url(url: re.Match[str], server: ServerName, port: str) -> str:
    # The others are started with no accounts, and would refuse a login.
    has_login = url["user"] is not None and server in SQL_SERVERS
    login = url[0][url.start("user") : url.start("host")] if has_login else ""
    return f"{url['scheme']}://{login}{LOOPBACK}:{port}{url['rest'] or ''}"


def _names_of_settings(variables: Mapping[str, str], server: ServerName) -> dict[str, list[str]]:
    """Return the variables, such as DB_HOST, that hold each setting of a connection to a server."""
    # A project may have several of the others, as REDIS_CACHE_HOST and REDIS_QUEUE_HOST show.
    ending = rf"|{_ANY_DATABASE}" if server in SQL_SERVERS else r"|(REDIS|MONGO(DB)?)_[A-Z]+"
    prefixes = _PREFIXES[server] + ending
    others = "|".join(names for other, names in _PREFIXES.items() if other != server)
    own = [name for name in variables if not re.search(rf"(^|_)({others})_", name)]
    return {
        key: [name for name in own if re.fullmatch(rf"(\w+_)?({prefixes})_*({endings})", name)]
        for key, endings in _SETTINGS.items()
    }


def with_accounts_of(service: Service, other: Service) -> Service:
    """Return a service with another's databases and users too. Its own passwords stay."""
    databases = tuple(dict.fromkeys([*service.databases, *other.databases]))
    return service.replace(databases=databases, users=other.users | service.users)


def names_port(errors: str, port: int) -> bool:
    """Return whether errors mention a port. A line of code with that number does not count."""
    return bool(re.search(rf"(?<!line )\b{port}\b", errors))


def with_missing_accounts(service: Service, errors: str) -> Service:
    """Return a service with the databases and users that its clients were told do not exist."""
    if service.server == "postgres":
        for user in re.findall(r'role "([\w.-]+)" does not exist', errors):
            service = _with_login(service, user, "", "")
    if service.server in _NO_SUCH_DATABASE:
        for database in re.findall(_NO_SUCH_DATABASE[service.server], errors):
            service = _with_login(service, "", "", database)
    return service


def _with_login(service: Service, user: str, password: str, database: str) -> Service:
    if service.server == "redis":
        return service.replace(users={"default": password}) if password else service
    if service.server == "mongodb":
        return service
    users = dict(service.users)
    if user:
        # PostgreSQL is started so that it accepts any password.
        users[user] = password if service.server == "mysql" else ""
    databases = tuple(dict.fromkeys(filter(None, [*service.databases, database])))
    return service.replace(users=users, databases=databases)
