"""An arm, and the model providers that it can reach."""

import calendar
import re
import shlex
from datetime import date
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fairtrial.errors import InvalidValue
from fairtrial.files.text import canonical_key
from fairtrial.records.base import Lowercase, Strings, UserConfig, Variable
from fairtrial.records.envelope import Budget, Envelope
from fairtrial.records.variables import EnvValue, FromEnv
from fairtrial.units import Dollars, Duration

WORKING_TREE = "working-tree"
NO_INSTRUCTIONS = "none"


def _http_url(value: str) -> str:
    try:
        parts = urlsplit(value)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # Such as a port that is not a number.
        is_valid = False
    if not is_valid:
        raise InvalidValue(f"'{value}' is not a URL", "Write it like https://llm.example.com.")
    if parts.username or parts.password:
        raise InvalidValue("the URL holds a password", "Name a variable under api_key_env instead.")
    return value.rstrip("/")


def _end_of_month(value: object) -> object:
    match = re.fullmatch(r"(\d{4})-(0?[1-9]|1[0-2])", value) if isinstance(value, str) else None
    if not match:
        return value
    year, month = map(int, match.groups())
    _, last_day = calendar.monthrange(year, month)
    return date(year, month, last_day)


_ShellWords = BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
Url = Annotated[str, AfterValidator(_http_url)]
Api = Annotated[Literal["anthropic", "openai", "google"], Lowercase]
# The harnesses whose results are known in advance, and which so are no contenders.
KNOWN_RESULTS = ("reference", "noop")
Price = Annotated[Dollars, Field(le=100_000)]


class Provider(UserConfig):
    """Where the gateway sends one API's requests. It holds names of variables, never a key."""

    api: Api | None = None
    base_url: Url | None = None
    api_key_env: Variable | None = None
    api_key_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    cloud: Annotated[Literal["bedrock", "vertex"] | None, Lowercase] = None
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] | None = None
    project: str | None = None
    models: dict[str, str] = Field(default_factory=dict)


class Prices(UserConfig):
    """Dollars for a million tokens. Cached tokens cost the same as input unless stated."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None


class Login(UserConfig):
    """A subscription's token, which the agent can read."""

    token_env: Variable | None = None
    file: str | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if bool(self.token_env) == bool(self.file):
            raise InvalidValue("a login needs token_env or file", "Give one of them.")
        return self


class Declared(UserConfig):
    """What the gateway cannot see, stated by the user for the manifest."""

    compaction: str | None = None
    retries: str | None = None
    roles: str | None = None
    fallbacks: str | None = None
    capacity: str | None = None
    permissions: str | None = None


class McpServer(UserConfig):
    """An MCP server: a command that is started in the agent's sandbox, or the URL of one."""

    command: str | None = None
    args: Annotated[tuple[str, ...], _ShellWords] = ()
    env: dict[Variable, EnvValue] = Field(default_factory=dict)
    url: Url | None = None
    headers: dict[str, EnvValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _accept_usual_forms(cls, data: Any) -> Any:
        """Accept a command line or a URL alone, and the `type` of a copied .mcp.json."""
        if isinstance(data, str):
            data = {"url" if "://" in data and " " not in data else "command": data}
        if not isinstance(data, dict):
            return data
        if data.get("type") == "sse":
            fix = "Use the server's address for streamable HTTP."
            raise InvalidValue("not every harness speaks MCP over SSE", fix)
        data = {key: value for key, value in data.items() if key != "type"}
        command = data.get("command")
        words = shlex.split(command) if isinstance(command, str) else command
        if isinstance(words, list) and len(words) > 1 and "args" not in data:
            return {**data, "command": words[0], "args": words[1:]}
        return data

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        is_local, is_remote = self.command or self.args or self.env, self.url or self.headers
        if not (self.command or self.url) or (is_local and is_remote):
            fix = "Give it `command` with any `args` and `env`, or else `url` with any `headers`."
            raise InvalidValue("an MCP server needs either a command or a URL", fix)
        return self


def _server_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*", name) or len(name) > 30:
        fix = "Use up to 30 letters and digits, with single hyphens between them."
        raise InvalidValue(f"'{name}' cannot be part of a tool's name", fix)
    return name


def _instructions_source(value: str) -> str:
    word = canonical_key(value).replace("_", "-")
    return word if word in (WORKING_TREE, NO_INSTRUCTIONS) else value.strip()


class Arm(UserConfig):
    """One agent to try: a harness, a model, and their settings and limits."""

    harness: Annotated[str, Lowercase] = "command"
    command: str | None = None
    model: str | None = None
    provider: Annotated[str | None, Lowercase] = None
    effort: Annotated[str | None, Lowercase] = None
    version: Annotated[str, Field(pattern=r"^[0-9][\w.+-]*$")] | None = None
    edit_format: Annotated[str | None, Lowercase] = None
    args: Annotated[tuple[str, ...], _ShellWords] = ()
    env: dict[Variable, EnvValue] = Field(default_factory=dict)
    instructions: (
        Annotated[str, Field(min_length=1), AfterValidator(_instructions_source)] | None
    ) = None
    omit_section: str | None = None
    files: dict[str, str | None] = Field(default_factory=dict)
    mcp: dict[Annotated[str, AfterValidator(_server_name)], McpServer] = Field(default_factory=dict)
    mounts: Strings = ()
    web_search: bool = False
    login: Login | None = None
    solve_rate: Annotated[float | None, Field(ge=0, le=1)] = None
    simulated_cost_usd: Dollars | None = None
    added_latency: Duration | None = None
    training_cutoff: Annotated[date | None, BeforeValidator(_end_of_month)] = None
    declared: Declared = Declared()
    envelope: Envelope = Envelope()
    budget: Budget = Budget()

    @property
    def all_variables(self) -> dict[str, str | FromEnv]:
        """Its own variables and those of its MCP servers, under names that show any secret."""
        variables = dict(self.env)
        for name, server in self.mcp.items():
            variables |= {f"{name}_{key}": value for key, value in server.env.items()}
            variables |= {f"{name}_{key}_HEADERS": value for key, value in server.headers.items()}
        return variables

    @model_validator(mode="after")
    def _has_a_harness(self) -> Self:
        if self.harness == "command" and not self.command:
            raise InvalidValue("the arm has nothing to run", "Give it a harness or a command.")
        return self
