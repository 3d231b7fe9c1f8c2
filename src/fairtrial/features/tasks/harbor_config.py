"""Read a Harbor task's task.toml, as Harbor 0.25 reads it. Unknown keys are ignored there too."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fairtrial.errors import FairtrialError
from fairtrial.files.text import read_text_file
from fairtrial.records.envelope import Network, TaskLimits
from fairtrial.records.image_task import (
    ENVIRONMENT,
    TESTS,
    CollectCommand,
    ContainerSettings,
    HealthCheck,
    ImageFacts,
    Phase,
    SeparateVerifier,
)
from fairtrial.units import MIB

CONFIG = "task.toml"
_MAIN_SERVICE = "main"
_MEGABYTES = {"G": 1024.0, "M": 1.0, "K": 1 / 1024}


def _megabytes(value: object) -> object:
    """Read a size as the older keys give it, such as "2G"."""
    match = re.fullmatch(r"([\d.]+) ?([GMK])(I?B)?", str(value).strip().upper())
    return int(float(match[1]) * _MEGABYTES[match[2]]) if match else value


_Positive = Annotated[float, Field(gt=0)]
_OldSize = Annotated[_Positive | None, BeforeValidator(_megabytes)]


class _Table(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _HasNetwork(_Table):
    network_mode: Literal["no-network", "public", "allowlist"] | None = None
    allowed_hosts: list[str] = []

    def network(self, otherwise: Network) -> Network:
        if self.network_mode == "allowlist":
            return tuple(self.allowed_hosts) or "gateway"
        if self.network_mode:
            return "open" if self.network_mode == "public" else "gateway"
        return otherwise


class _HealthCheck(_Table):
    command: str
    interval_sec: float = 5
    timeout_sec: _Positive = 30
    start_period_sec: float = 0
    start_interval_sec: float = 5
    retries: int = 3


class _Environment(_HasNetwork):
    build_timeout_sec: _Positive = 600
    docker_image: Annotated[str | None, Field(pattern=r"^\w")] = None
    os: str = "linux"
    cpus: _Positive | None = None
    memory_mb: _Positive | None = None
    storage_mb: _Positive | None = None
    memory: _OldSize = None
    storage: _OldSize = None
    gpus: int | None = None
    tpu: Any = None
    mcp_servers: list[Any] = []
    skills_dir: str | None = None
    env: dict[str, str] = {}
    healthcheck: _HealthCheck | None = None
    workdir: str | None = None
    allow_internet: bool = True

    @property
    def own_network(self) -> Network:
        return self.network("open" if self.allow_internet else "gateway")

    def settings(self, timeout: float | None = None) -> ContainerSettings:
        memory, disk = self.memory_mb or self.memory, self.storage_mb or self.storage
        check = self.healthcheck.model_dump() if self.healthcheck else {}
        health = {key.removesuffix("_sec"): value for key, value in check.items()}
        return ContainerSettings(
            image=self.docker_image,
            build_timeout=self.build_timeout_sec,
            workdir=self.workdir,
            limits=TaskLimits(
                cpus=self.cpus,
                memory=round(memory * MIB) if memory else None,
                disk=round(disk * MIB) if disk else None,
                timeout=timeout,
            ),
            variables=self.env,
            health_check=HealthCheck(**health) if health else None,
        )


class _Agent(_HasNetwork):
    timeout_sec: _Positive | None = None
    user: str | None = None


class _Collect(_Table):
    command: str
    service: str = _MAIN_SERVICE
    timeout_sec: _Positive = 60
    user: str | None = None


class _Verifier(_HasNetwork):
    timeout_sec: _Positive = 600
    env: dict[str, str] = {}
    user: str | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: _Environment | None = None
    collect: list[_Collect] = []


class _Solution(_Table):
    env: dict[str, str] = {}


class _Artifact(_Table):
    source: str
    exclude: list[str] = []
    service: str = _MAIN_SERVICE


class _Task(_Table):
    metadata: dict[str, Any] = {}
    agent: _Agent = _Agent()
    environment: _Environment = _Environment()
    verifier: _Verifier = _Verifier()
    solution: _Solution = _Solution()
    steps: list[Any] = []
    artifacts: list[
        Annotated[_Artifact, BeforeValidator(lambda v: {"source": v} if isinstance(v, str) else v)]
    ] = []


class HarborConfig:
    """The task.toml in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / CONFIG
        try:
            self._task = _Task.model_validate(tomllib.loads(read_text_file(self._path, MIB)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            cause = f"its {CONFIG} is not valid TOML: {error}"
            raise FairtrialError(cause, "Correct that line.", self._path) from None
        except ValidationError as invalid:
            raise self._explain(invalid) from None
        self.metadata = self._task.metadata

    def image_facts(self) -> ImageFacts:
        """Return the task's settings in our terms, or refuse what we cannot run."""
        task = self._task
        if feature := self._unsupported():
            cause = f"it needs {feature}, which fairtrial does not support"
            raise FairtrialError(cause, "Run it with Harbor; we can read the results.", self._path)
        if not (task.environment.docker_image or self._has_dockerfile(ENVIRONMENT)):
            cause = f"it has neither {ENVIRONMENT}/Dockerfile nor a `docker_image`"
            raise FairtrialError(cause, "Add one of them.", self._path)
        verifier = task.verifier
        is_separate = verifier.environment_mode == "separate" or verifier.environment
        verifier_place = verifier.environment or task.environment
        try:
            return ImageFacts(
                container=task.environment.settings(task.agent.timeout_sec),
                solution=Phase(
                    user=task.agent.user,
                    network=task.agent.network(task.environment.own_network),
                    variables=task.solution.env,
                ),
                verifier=Phase(
                    user=verifier.user,
                    network=verifier.network(verifier_place.own_network),
                    variables=verifier.env,
                ),
                verifier_timeout=verifier.timeout_sec,
                separate=self._separate_verifier(verifier_place) if is_separate else None,
            )
        except ValidationError as invalid:
            raise self._explain(invalid) from None

    def _separate_verifier(self, place: _Environment) -> SeparateVerifier:
        task = self._task
        own_image = task.verifier.environment.docker_image if task.verifier.environment else None
        has_tests = bool(own_image) or self._has_dockerfile(TESTS)
        return SeparateVerifier(
            container=place.settings().replace(
                image=own_image if has_tests else task.environment.docker_image,
                context=TESTS if has_tests else ENVIRONMENT,
            ),
            has_tests=has_tests,
            collect=tuple(
                CollectCommand(command=each.command, user=each.user, timeout=each.timeout_sec)
                for each in task.verifier.collect
            ),
            artifacts={each.source: tuple(each.exclude) for each in task.artifacts},
        )

    def _has_dockerfile(self, part: str) -> bool:
        return (self._folder / part / "Dockerfile").is_file()

    def _unsupported(self) -> str | None:
        """Return the name of the first thing that the task needs and that we lack."""
        task = self._task
        places = list(filter(None, [task.environment, task.verifier.environment]))
        services = {each.service for each in task.artifacts}
        services |= {each.service for each in task.verifier.collect}
        files = [self._folder / part / "docker-compose.yaml" for part in (ENVIRONMENT, TESTS)]
        hosts = [
            host for part in (*places, task.agent, task.verifier) for host in part.allowed_hosts
        ]
        needs = {
            "Docker Compose": any(map(Path.exists, files)) or services - {_MAIN_SERVICE},
            "several steps": task.steps,
            "a GPU": any(place.gpus for place in places),
            "a TPU": any(place.tpu for place in places),
            "Windows": any(place.os.lower() != "linux" for place in places),
            "its own MCP servers": task.environment.mcp_servers,
            "its own skills": task.environment.skills_dir,
            "an earlier trajectory": (self._folder / "trajectory.json").exists(),
            "ranges of addresses or IPv6": any(re.search("[/:]", host) for host in hosts),
        }
        return next((name for name, is_needed in needs.items() if is_needed), None)

    def _explain(self, invalid: ValidationError) -> FairtrialError:
        problem = invalid.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        cause = f"its {CONFIG} has a wrong value for {key}: {problem['msg'].lower()}"
        return FairtrialError(cause, "Correct it.", self._path)
