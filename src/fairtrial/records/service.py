"""A service: a server that tests need, such as a database."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fairtrial.errors import InvalidValue
from fairtrial.records.base import Strings, UserConfig, Variable
from fairtrial.units import Duration

FREE_PORTS = range(1024, 2**16)
"""The ports on which an ordinary user can listen."""
ServerName = Literal["postgres", "mysql", "redis", "mongodb"]
# MariaDB and Valkey are stood in for by the servers that they were forked from.
_SERVERS_BY_NAME: dict[str, ServerName] = {
    **dict.fromkeys(("postgres", "postgresql", "pg"), "postgres"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **dict.fromkeys(("redis", "valkey"), "redis"),
    **dict.fromkeys(("mongodb", "mongo"), "mongodb"),
}


def server_named(name: str) -> ServerName | None:
    """Return the server that a name such as `PostgreSQL` stands for, if we can start it."""
    return _SERVERS_BY_NAME.get(name.strip().lower())


def _usual_name(value: object) -> object:
    return server_named(value) or value if isinstance(value, str) else value


class Service(UserConfig):
    """A server that is started afresh in every sandbox.

    Name a `server` and its `version`, with any `port`, `databases` and `users` (each with its
    password). For any other, give its `command`, and a `ready` that exits 0 once it can be used.
    """

    command: str = ""
    ready: str | None = None
    server: Annotated[ServerName | None, BeforeValidator(_usual_name)] = None
    version: Annotated[str, Field(pattern=r"^(\d+(\.\d+)*|latest)?$")] = ""
    port: Annotated[int, Field(ge=FREE_PORTS.start, lt=FREE_PORTS.stop)] | None = None
    databases: Strings = ()
    users: dict[str, Annotated[str, BeforeValidator(lambda value: value or "")]] = Field(
        default_factory=dict
    )
    env: dict[Variable, str] = Field(default_factory=dict)
    timeout: Duration = 60.0

    @model_validator(mode="after")
    def _check_one_way_to_start(self) -> Self:
        if self.command and self.server:
            raise InvalidValue("both a server and a command are named", "Keep one of them.")
        if not (self.command or self.server):
            fix = "Add `command:`, or call it postgres, mysql, redis or mongodb."
            raise InvalidValue("it is not known how to start this service", fix)
        return self
