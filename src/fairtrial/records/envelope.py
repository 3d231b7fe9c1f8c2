"""What a trial may use: machine resources (the envelope) and model spending (the budget)."""

import re
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from fairtrial.errors import InvalidValue
from fairtrial.files.text import canonical_key
from fairtrial.records.base import Record, UserConfig
from fairtrial.units import GIB, MIB, Dollars, Duration, Size

HEADROOM = 3  # The ratio of ceiling to floor, where only one of them is given.
FEWEST_CORES = 0.01


def _none_if_unlimited(value: object) -> object:
    is_word = isinstance(value, str) and value.strip().lower() in ("none", "uncapped")
    return None if is_word else value


_Unlimited = BeforeValidator(_none_if_unlimited)
Cores = Annotated[float, Field(ge=FEWEST_CORES, le=4096)]


class _Range(UserConfig):
    """The floor is kept free for a trial; above the ceiling it is throttled or killed."""

    SMALLEST_FLOOR: ClassVar[float]

    floor: float
    ceiling: float | None

    @model_validator(mode="wrap")
    @classmethod
    def _complete(cls, data: Any, handler: Any) -> Any:
        """Accept one number for both limits, and derive a missing limit from the other."""
        if isinstance(data, cls):
            return data
        if not isinstance(data, dict):
            data = {"floor": data, "ceiling": data}
        fields = {canonical_key(str(key)): value for key, value in data.items()}
        if "ceiling" not in fields:
            limits = handler({**data, "ceiling": None})
            return limits.replace(ceiling=limits.floor * HEADROOM)
        if "floor" not in fields:
            if _none_if_unlimited(fields["ceiling"]) is None:
                raise InvalidValue("no floor follows from no ceiling", "Give a floor too.")
            limits = handler({**data, "floor": fields["ceiling"]})
            floor = max(limits.ceiling / HEADROOM, cls.SMALLEST_FLOOR)
            return limits.replace(floor=int(floor) if cls is Memory else floor)
        limits = handler(data)
        if limits.ceiling is not None and limits.ceiling < limits.floor:
            raise InvalidValue("the ceiling is below the floor", "Raise it, or lower the floor.")
        return limits


class Cpus(_Range):
    """Cores: `floor` is kept free for a trial, and above `ceiling` it is throttled."""

    SMALLEST_FLOOR = FEWEST_CORES

    floor: Cores
    ceiling: Annotated[Cores | None, _Unlimited]


class Memory(_Range):
    """Memory: `floor` is kept free for a trial, and above `ceiling` it is killed."""

    SMALLEST_FLOOR = 1

    floor: Size
    ceiling: Annotated[Size | None, _Unlimited]


def _network(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() in ("gateway", "open"):
        return value.strip().lower()
    fix = "Write gateway, open, or a list of hosts"
    hosts = [value] if isinstance(value, str) else value
    if not isinstance(hosts, list | tuple):
        raise InvalidValue("this is not a network policy", f"{fix}.")
    for host in map(str, hosts):
        is_word = isinstance(value, str) and "." not in host
        if is_word or not re.fullmatch(r"(\*\.)?[A-Za-z0-9.-]+(:\d+)?", host):
            example = '[example.com, "*.example.org", "10.0.0.5:8080"]'
            raise InvalidValue(f"'{host}' is not a policy or a host", f"{fix} such as {example}.")
    return tuple(sorted(str(host).lower() for host in hosts)) or "gateway"


Network = Annotated[Literal["gateway", "open"] | tuple[str, ...], BeforeValidator(_network)]


class TaskLimits(UserConfig):
    """The resources and time that a task with its own image states for itself."""

    cpus: Cores | None = None
    memory: Size | None = None
    disk: Size | None = None
    timeout: Duration | None = None


class Envelope(UserConfig):
    """The CPU, memory, processes, disk, output, time and network that a trial is given.

    Limits that a task states for itself take the place of these. Its ceilings are then `headroom`
    times its CPU and memory, and its time is multiplied by `timeout_multiplier`. Both default to 1.
    """

    cpus: Cpus = Cpus(floor=1, ceiling=2)
    memory: Memory = Memory(floor=2 * GIB, ceiling=6 * GIB)
    processes: Annotated[int, Field(ge=8, le=4_000_000)] = 1024
    disk: Size = 10 * GIB
    output: Size = 64 * MIB
    timeout: Duration = 1800.0
    network: Network = "gateway"
    headroom: Annotated[float, Field(ge=1, le=1000)] | Literal["uncapped"] | None = None
    timeout_multiplier: Annotated[float, Field(gt=0, le=1000)] | None = None

    def for_task(self, limits: TaskLimits | None) -> "Envelope":
        """Return the envelope of a trial of a task that states these limits, or none."""
        if limits is None:
            return self
        headroom = None if self.headroom == "uncapped" else self.headroom or 1
        envelope = self.replace(disk=limits.disk or self.disk)
        if cpus := limits.cpus:
            envelope = envelope.replace(cpus=Cpus(floor=cpus, ceiling=headroom and headroom * cpus))
        if memory := limits.memory:
            ceiling = headroom and round(headroom * memory)
            envelope = envelope.replace(memory=Memory(floor=memory, ceiling=ceiling))
        if timeout := limits.timeout:
            envelope = envelope.replace(timeout=timeout * (self.timeout_multiplier or 1))
        return envelope


class Budget(UserConfig):
    """The most that one trial may spend on its model."""

    turns: PositiveInt | None = None
    tokens: PositiveInt | None = None
    cost_usd: Dollars | None = None


class Resources(Record):
    """What a command used, seen from outside. None where this machine cannot measure it."""

    cpu_seconds: float | None = None
    peak_memory: int | None = None
    sustained_memory: int | None = None
    throttled_seconds: float | None = None
    memory_kills: int = 0
    refused_forks: int = 0
    host_load: float | None = None


Limits = TypeVar("Limits", Envelope, Budget)


def with_overrides(default: Limits, override: Limits) -> Limits:
    """Return `default` with those fields replaced that `override` states."""
    return default.replace(**{name: getattr(override, name) for name in override.model_fields_set})
