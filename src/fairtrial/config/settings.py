"""The settings in fairtrial.yaml. The records' docstrings appear in `fairtrial schema`."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fairtrial.errors import FairtrialError, InvalidValue
from fairtrial.files.text import canonical_key, with_home_expanded
from fairtrial.files.yaml import YamlDocument, load_document
from fairtrial.records.arm import Arm, Prices, Provider, Url
from fairtrial.records.base import (
    Keyword,
    Lowercase,
    LowercaseStrings,
    OneOrMany,
    Patterns,
    Strings,
    UserConfig,
    Variable,
)
from fairtrial.records.envelope import Budget, Envelope, with_overrides
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.service import Service, server_named
from fairtrial.records.task import Name
from fairtrial.records.variables import EnvValue
from fairtrial.units import Dollars, Duration

CONFIG_NAME = "fairtrial.yaml"
STANDARD_HARNESS = "mini-swe-agent"
MAX_ARMS = 200
_AXES = {"model": "models", "harness": "harnesses", "effort": "efforts"}
_OneOrManyBlocks = BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)
_NoPercentSign = BeforeValidator(lambda v: v.rstrip(" %") if isinstance(v, str) else v)
Weight = Annotated[float, Field(ge=0), _NoPercentSign]
SandboxKind = Literal["auto", "bubblewrap", "container", "docker", "podman", "none"]


def _check_arm_name(name: str) -> str:
    if not name or len(name) > 100 or not name.isprintable():
        raise InvalidValue("an arm's name must be 1 to 100 printable characters", "Rename the arm.")
    return name


def _check_download_source(source: str) -> str:
    if source.lower() in ("none", "off", "no", "false"):
        return "none"
    if source.lower() == "conda-forge":
        return source.lower()
    if "://" not in source:
        fix = "Write conda-forge, the URL of a mirror of it, or none."
        raise InvalidValue(f"'{source}' is no place to download from", fix)
    return source.rstrip("/")


def _stopping_rule(value: object) -> object:
    if isinstance(value, str) and canonical_key(value) == "swap":
        return "swap"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise InvalidValue(f"'{value}' is no stopping rule", "Write true, swap or false.") from None


def _services_by_name(value: object) -> object:
    """Accept a list of services as well as a block of them, and `postgres: 16` as a whole one."""
    services = [value] if isinstance(value, str) else value
    if isinstance(services, list):
        services = dict(_named_service(item, number) for number, item in enumerate(services, 1))
    if not isinstance(services, dict):
        return services
    return {name: _with_server(name, service) for name, service in services.items()}


def _named_service(item: object, number: int) -> tuple[str, object]:
    if isinstance(item, str):
        name, _, version = item.partition(":")
        return name, version
    if not isinstance(item, dict):
        return f"service-{number}", item
    if len(item) == 1 and server_named(name := next(iter(item))):
        return name, item[name]
    settings = {key: value for key, value in item.items() if key != "name"}
    return str(item.get("name", f"service-{number}")), settings


def _with_server(name: str, service: object) -> object:
    """Fill in the server of a service that is named after one, and has no command."""
    if service is None or isinstance(service, str | int):
        service = {"version": str(service or "")}
    if not isinstance(service, dict) or not server_named(name):
        return service
    if {"command", "server"} & {canonical_key(str(key)) for key in service}:
        return service
    return {"server": name, **service}


Services = Annotated[dict[Name, Service], BeforeValidator(_services_by_name)]


class TicketSettings(UserConfig):
    """The issue tracker that prompts come from. The default is the host of `origin`, if known."""

    host: Annotated[Literal["auto", "github", "gitlab", "none"], Keyword] = "auto"
    api_url: Url | None = None
    project: str | None = None
    token_env: Variable | None = None
    file: str | None = None


class JudgeSettings(UserConfig):
    """The model that reviews patches, and its rubric: questions whose good answer is yes."""

    model: str | None = None
    provider: Annotated[str | None, Lowercase] = None
    rubric: dict[str, str] = Field(default_factory=dict)


class ContainerSettings(UserConfig):
    """The image for container sandboxes. By default one is built for the project's language."""

    image: str | None = None
    dockerfile: str | None = None

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.image and self.dockerfile:
            raise InvalidValue("both an image and a dockerfile are named", "Keep one of them.")
        return self


class TestSettings(UserConfig):
    """How to install the project and run its tests, where detection is not enough."""

    __test__ = False

    runner: Annotated[str | None, Lowercase] = None
    python: Annotated[str | None, Field(pattern=r"^\d+\.\d+(\.\d+)?$")] = None
    node: Annotated[str | None, Field(pattern=r"^v?\d+(\.\d+)*$")] = None
    go: Annotated[str | None, Field(pattern=r"^\d+\.\d+(\.\d+)?$")] = None
    java: Annotated[str | None, Field(pattern=r"^\d+(\.\d+)*$")] = None
    rust: Annotated[str | None, Field(pattern=r"^\d+\.\d+(\.\d+)?$")] = None
    download_from: Annotated[str, AfterValidator(_check_download_source)] = "conda-forge"
    packages: Strings = ()
    skip_packages: Strings = ()
    setup: Strings = ()
    build: str | None = None
    prepare: Strings = ()
    command: str | None = None
    reports: Strings = ()
    files: Patterns = ()
    mounts: Strings = ()
    build_env: Annotated[tuple[Variable, ...], OneOrMany] = ()
    services: Services = Field(default_factory=dict)
    env: dict[Variable, EnvValue] = Field(default_factory=dict)
    regression_scope: Strings | None = None
    regression_time: Duration = 180.0
    envelope: Envelope = Envelope()


class Matrix(Arm):
    """One arm for each combination of models, harnesses and efforts. Other keys apply to all."""

    models: Strings = ()
    harnesses: LowercaseStrings = ()
    efforts: LowercaseStrings = ()

    @model_validator(mode="before")
    @classmethod
    def _accept_singular_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        renamed = {_AXES.get(canonical_key(str(key)), key): value for key, value in data.items()}
        if len(renamed) < len(data):
            fix = "Keep either its singular or its plural key."
            raise InvalidValue("an axis is given twice", fix)
        return renamed

    @model_validator(mode="after")
    def _has_a_harness(self) -> Self:
        """Replaces `Arm`'s check of that name, since each arm of a matrix is checked later."""
        axes = (self.models, self.harnesses, self.efforts)
        if not any(axes):
            raise InvalidValue("the matrix is empty", "List its models, harnesses or efforts.")
        if math.prod(len(axis) or 1 for axis in axes) > MAX_ARMS:
            raise InvalidValue(f"the matrix makes more than {MAX_ARMS} arms", "Shorten its lists.")
        return self

    def arms(self) -> Iterator[tuple[str, Arm]]:
        """Yield each arm with its name, which joins its model with whatever else varies."""
        shared = {name: getattr(self, name) for name in self.model_fields_set - {*_AXES.values()}}
        harnesses = self.harnesses or ("command" if self.command else STANDARD_HARNESS,)
        combinations = itertools.product(self.models or [None], harnesses, self.efforts or [None])
        for model, harness, effort in combinations:
            parts = [model] if model else []
            if len(harnesses) > 1 or not model:
                parts.append(harness)
            if effort and len(self.efforts) > 1:
                parts.append(effort)
            name = "+".join(part.replace("/", "-") for part in parts)
            yield name, Arm(**shared, model=model, harness=harness, effort=effort)


class Settings(UserConfig):
    """The contents of fairtrial.yaml."""

    arms: dict[Annotated[str, AfterValidator(_check_arm_name)], Arm] = Field(default_factory=dict)
    matrix: Annotated[tuple[Matrix, ...], _OneOrManyBlocks] = ()
    trials: Annotated[int, Field(ge=1, le=100_000)] = 3
    seed: Annotated[int, Field(ge=0)] | None = None
    envelope: Envelope = Envelope()
    budget: Budget = Budget()
    run_budget_usd: Dollars | None = None
    providers: dict[Annotated[str, Lowercase], Provider] = Field(default_factory=dict)
    prices: dict[str, Prices] = Field(default_factory=dict)
    tests: TestSettings = TestSettings()
    weights: dict[Annotated[str, Lowercase], Weight] = Field(default_factory=dict)
    tickets: TicketSettings = TicketSettings()
    repositories: Strings = ()
    judge: JudgeSettings = JudgeSettings()
    manual_fix_time: Duration | None = None
    gate: GateCriteria | None = None
    stop_early: Annotated[bool | Literal["swap"], BeforeValidator(_stopping_rule)] = False
    lint: Strings | None = None
    container: ContainerSettings = ContainerSettings()
    suite: str | None = None
    sandbox: Annotated[SandboxKind, Keyword] = "auto"

    def with_defaults(self, arm: Arm) -> Arm:
        """Return an arm with the shared envelope and budget filled in."""
        return arm.replace(
            envelope=with_overrides(self.envelope, arm.envelope),
            budget=with_overrides(self.budget, arm.budget),
        )


@dataclass(frozen=True)
class Config:
    """The settings, and the document that they came from, for errors that name a line."""

    settings: Settings
    document: YamlDocument

    def key_path(self, arm: str, key: str) -> tuple[str, ...]:
        """Return the keys under which one of an arm's settings is written."""
        return ("arms", arm, key) if arm in self.settings.arms else ("matrix", key)

    @property
    def arms(self) -> dict[str, Arm]:
        """The arms by name: those listed, then those of each matrix."""
        arms = dict(self.settings.arms)
        for matrix in self.settings.matrix:
            for name, arm in matrix.arms():
                if name in arms and arms[name].harness != arm.harness:
                    name = f"{name}+{arm.harness}"
                if name in arms:
                    cause = f"two arms are called '{name}'"
                    raise self.document.error(("matrix",), cause, "List each only once.")
                arms[name] = arm
        return arms

    def path(self, text: str) -> Path:
        """Resolve a path written in the file. Relative ones start at the file's folder."""
        return (self.document.path.parent / with_home_expanded(text)).absolute()


def load_config(root: Path) -> Config:
    """Read the fairtrial.yaml in a folder, or return the defaults if there is none."""
    present = [path for path in (root / CONFIG_NAME, root / "fairtrial.yml") if path.exists()]
    if len(present) > 1:
        raise FairtrialError("both fairtrial.yaml and fairtrial.yml exist", "Keep one of them.")
    document = load_document(present[0]) if present else YamlDocument(root / CONFIG_NAME)
    return Config(document.parse(Settings), document)


def load_gate_criteria(path: Path) -> GateCriteria:
    """Read a gate's criteria from a file: by themselves, or under `gate:` as in fairtrial.yaml."""
    document = load_document(path)
    if not document.data:
        fix = "Write the gate's criteria, such as `require: better`."
        raise FairtrialError("is empty", fix, path)
    keys = document.data if isinstance(document.data, dict) else ()
    if any(key.lower() == "gate" for key in keys):
        return document.parse(Settings).gate or GateCriteria()
    return document.parse(GateCriteria)
