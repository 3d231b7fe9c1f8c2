"""The database servers that we can provide, and the commands that start each one empty."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from fairtrial.environments.builder import StepExecutor
from fairtrial.environments.conda import NotProvided, Program
from fairtrial.environments.provide import pinned_version
from fairtrial.environments.runtimes import find_programs
from fairtrial.errors import BuildError
from fairtrial.records.service import ServerName, Service
from fairtrial.sandbox.base import SYSTEM_FOLDERS

_SAFE_IN_LOGIN = "!$&'()*+,;="  # As RFC 3986 allows them.
LOOPBACK = "127.0.0.1"
SQL_SERVERS = ("postgres", "mysql")
_SYSTEM_INSTALLS = ("/usr/lib/postgresql/*/bin", "/usr/sbin")
_POSTGRES_OPTIONS = "-F -c synchronous_commit=off -c full_page_writes=off -c max_connections=200"
_MYSQL_OPTIONS = (
    "--no-defaults --skip-log-bin --loose-mysqlx=0 --innodb-flush-log-at-trx-commit=0 "
    "--innodb-flush-method=nosync --innodb-doublewrite=0 --innodb-use-native-aio=0 "
    "--loose-innodb-redo-log-capacity=16M --secure-file-priv=NULL"
)


@dataclass(frozen=True)
class Server:
    """A kind of server. `package` is its name on conda-forge.

    `start` is given the folder of its programs, a folder for its data, the port and the service.
    It returns a command, which logs `ready_line` once the server can be used.
    """

    title: str
    package: str
    program: str
    port: int
    start: Callable[[str, str, int, Service], str]
    ready_line: str
    url: str
    url_variable: str
    words: str  # A regular expression for how tests, clients and errors speak of it.


def _start_postgres(programs: str, data: str, port: int, service: Service) -> str:
    users = {"dev", *service.users} - {"postgres"}
    # A client that names no database gets the one that has its user's name.
    databases = {*users, *service.databases} - {"postgres"}
    statements = [f"CREATE ROLE {_quoted(name)} SUPERUSER LOGIN" for name in sorted(users)]
    statements += [f"CREATE DATABASE {_quoted(name)}" for name in sorted(databases)]
    return (
        f"{programs}/initdb -N -A trust -U postgres -E UTF8 {data} >/dev/null && "
        f"printf '%s\\n' {shlex.join(statements)} | "
        f"{programs}/postgres --single -F -D {data} postgres >/dev/null && "
        f"exec {programs}/postgres -D {data} -p {port} -k /tmp {_POSTGRES_OPTIONS}"
    )


def _start_mysql(programs: str, data: str, port: int, service: Service) -> str:
    databases = sorted({"test", *service.databases} - {"mysql"})
    statements = [f"CREATE DATABASE {_quoted(name, '`')};" for name in databases]
    for name, password in {"root": "", **service.users}.items():
        account = _mysql_text(name) + "@'localhost'"
        statements.append(f"CREATE USER IF NOT EXISTS {account};")
        statements.append(f"ALTER USER {account} IDENTIFIED BY {_mysql_text(password)};")
        statements.append(f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;")
    mysqld = f"{programs}/mysqld {_MYSQL_OPTIONS} --datadir={data}"
    return (
        f"printf '%s\\n' {shlex.join(statements)} >{data}.sql && {mysqld} --initialize-insecure && "
        f"exec {mysqld} --port={port} --socket=/tmp/mysql.sock --init-file={data}.sql"
    )


def _start_redis(programs: str, data: str, port: int, service: Service) -> str:
    passwords = [password for password in service.users.values() if password]
    login = shlex.join(["--requirepass", passwords[0]]) if passwords else ""
    return f"mkdir {data} && exec {programs}/redis-server --dir {data} --port {port} {login}"


def _start_mongodb(programs: str, data: str, port: int, service: Service) -> str:
    options = f"--dbpath {data} --port {port} --wiredTigerCacheSizeGB 0.25"
    return f"mkdir {data} && exec {programs}/mongod {options}"


def _quoted(name: str, quote: str = '"') -> str:
    """Return a name as an identifier of SQL, on one line."""
    return quote + " ".join(name.replace(quote, quote * 2).splitlines()) + quote


def _mysql_text(text: str) -> str:
    return _quoted(text.replace("\\", "\\\\"), "'")


SERVERS: dict[ServerName, Server] = {
    "postgres": Server(
        title="PostgreSQL",
        package="postgresql",
        program="initdb",
        port=5432,
        start=_start_postgres,
        ready_line="ready to accept connections",
        url="postgresql://{user}:{password}@{address}/{database}",
        url_variable="DATABASE_URL",
        words=r"postgres|psycopg|asyncpg|\bpg[x_]|\bpq\b",
    ),
    "mysql": Server(
        title="MySQL",
        package="mysql-server",
        program="mysqld",
        port=3306,
        start=_start_mysql,
        ready_line="mysqld: ready for connections",
        url="mysql://{user}:{password}@{address}/{database}",
        url_variable="DATABASE_URL",
        words=r"mysql|mariadb",
    ),
    "redis": Server(
        title="Redis",
        package="redis-server",
        program="redis-server",
        port=6379,
        start=_start_redis,
        ready_line="ready to accept connections",
        url="redis://{address}",
        url_variable="REDIS_URL",
        words=r"redis(?!tribut|play|patch)|valkey",
    ),
    "mongodb": Server(
        title="MongoDB",
        package="mongodb",
        program="mongod",
        port=27017,
        start=_start_mongodb,
        ready_line="waiting for connections",
        url="mongodb://{address}/{database}",
        url_variable="MONGODB_URL",
        words=r"mongo",
    ),
}


class InstalledServer(NamedTuple):
    """The folder of a server's programs as jobs see it, and its download if it is one."""

    programs: str
    download: Program | None


def install_server(
    executor: StepExecutor, service: Service, pins: Sequence[str] = ()
) -> InstalledServer:
    """Download a service's server, or use this machine's own if that cannot be done."""
    assert service.server
    server = SERVERS[service.server]
    version = pinned_version(pins, server.package) or service.version.removesuffix("latest")
    try:
        download = _nearest_version(executor, server.package, version)
        return InstalledServer(f"{download.prefix}/bin", download)
    except BuildError:
        paths = [] if executor.in_image else find_programs(server.program, _SYSTEM_INSTALLS)
        for path in paths:
            if any(map(path.is_relative_to, SYSTEM_FOLDERS)):
                return InstalledServer(str(path.parent), None)
        raise


def _nearest_version(executor: StepExecutor, package: str, version: str) -> Program:
    """Return that version, or else one of its series, or else the next newer one."""
    numbers = version.split(".")
    choices = [".".join(numbers[:length]) for length in range(len(numbers), 0, -1)]
    for choice in choices:
        try:
            return executor.provide(package, choice)
        except NotProvided:
            if not version:
                raise
    try:
        return executor.provide(package, f">={version}")
    except NotProvided:
        return executor.provide(package, version)  # Raises the error that names the version.


def with_command(name: str, service: Service, programs: str) -> Service:
    """Return a service that names a server as one that has its own commands."""
    assert service.server
    server = SERVERS[service.server]
    command = server.start(programs, f"/tmp/{name}.data", service.port or server.port, service)
    ready = f"grep -qi {shlex.quote(server.ready_line)} /tmp/{name}.log"
    return service.replace(command=command, ready=service.ready or ready, server=None)


def usual_variables(service: Service) -> dict[str, str]:
    """Return the variables through which most programs find a server."""
    assert service.server
    server = SERVERS[service.server]
    is_postgres = service.server == "postgres"
    default_user = ("postgres", "postgres") if is_postgres else ("root", "")
    user, password = next(iter(service.users.items()), default_user)
    database = next(iter(service.databases), "postgres" if is_postgres else "test")
    port = str(service.port or server.port)
    address = f"{LOOPBACK}:{port}"
    login = {"user": quote(user, _SAFE_IN_LOGIN), "password": quote(password, _SAFE_IN_LOGIN)}
    url = server.url.format(**login, address=address, database=database)
    variables = {server.url_variable: url}
    if is_postgres:
        variables |= {"PGHOST": LOOPBACK, "PGPORT": port, "PGUSER": user, "PGDATABASE": database}
    return variables
