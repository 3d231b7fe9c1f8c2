"""Trial results from anywhere, in the one shape that analysis reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fairtrial.records.attempt import INFRASTRUCTURE, Metering, Stop
from fairtrial.records.grade import Grade
from fairtrial.records.manifest import Manifest


class Trial(NamedTuple):
    """A counted trial. It is a tuple because a source may hold millions. None means unknown."""

    arm: str
    task: str
    trial: int
    resolved: bool
    stop: Stop | None = None
    grade: Grade | None = None
    attempts: int = 1
    seconds: float | None = None
    cost_usd: float | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    flags: tuple[str, ...] = ()
    metering: Metering | None = None
    during: str | None = None

    @property
    def lost_to_infrastructure(self) -> bool:
        return not self.resolved and (self.stop in INFRASTRUCTURE or self.grade == "grader_error")


class TaskInfo(NamedTuple):
    hash: str | None = None
    category: str | None = None
    cluster: str | None = None


@dataclass(frozen=True)
class ArmInfo:
    """`conditions` holds manifest fields by dotted name. Without a `run`, most are unknown."""

    name: str
    model: str | None = None
    harness: str | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    run: str | None = None
    discarded_usd: float = 0.0


@dataclass(frozen=True)
class Source:
    name: str
    arms: Mapping[str, ArmInfo]
    tasks: Mapping[str, TaskInfo]
    trials: Sequence[Trial]
    weights: Mapping[str, float] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    manifest: Manifest | None = None
