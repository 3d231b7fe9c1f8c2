"""Make variables and services agree: a database that a variable names is started on loopback."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from fairtrial.environments.servers import LOOPBACK, SERVERS
from fairtrial.records.service import ServerName, Service, server_named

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
    completed = {}
    for server, service in services.items():
        port = str(service.port or SERVERS[server].port)
        logins = []
        for name, value in variables.items():
            url = _URL.fullmatch(value)
            if url and server_named(url["server"]) == server:
                connected[name] = _local_url(url, server, port)
                logins.append({key: unquote(url[key] or "") for key in url.groupdict()})
        names = _names_of_settings(variables, server)
        connected |= dict.fromkeys(names["host"], LOOPBACK) | dict.fromkeys(names["port"], port)
        logins.append({key: variables[found[-1]] if found else "" for key, found in names.items()})
        for login in logins:
            service = _with_login(service, login["user"], login["password"], login["database"])
        completed[server] = service
    return connected, completed


def _local_url(url: re.Match[str], server: ServerName, port: str) -> str:
    # MongoDB is started with no accounts, and would refuse a login.
    has_login = url["user"] is not None and server != "mongodb"
    login = url[0][url.start("user") : url.start("host")] if has_login else ""
    return f"{url['scheme']}://{login}{LOOPBACK}:{port}{url['rest'] or ''}"


def _names_of_settings(variables: Mapping[str, str], server: ServerName) -> dict[str, list[str]]:
    """Return the variables, such as DB_HOST, that hold each setting of a connection to a server."""
    prefixes = _PREFIXES[server]
    if server in ("postgres", "mysql"):
        prefixes += f"|{_ANY_DATABASE}"
    others = "|".join(names for other, names in _PREFIXES.items() if other != server)
    own = [name for name in variables if not re.search(rf"(^|_)({others})_", name)]
    return {
        key: [name for name in own if re.fullmatch(rf"(\w+_)?({prefixes})_*({endings})", name)]
        for key, endings in _SETTINGS.items()
    }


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
