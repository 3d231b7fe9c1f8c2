"""Descriptions of work that can be sent to another process. They hold no key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.agents.logins import read_login
from fairtrial.files.trees import Changes
from fairtrial.gateway.clouds import open_upstream
from fairtrial.records.arm import Arm, Prices, Provider
from fairtrial.records.attempt import Attempt
from fairtrial.records.envelope import Envelope
from fairtrial.records.task import Task
from fairtrial.store.ledger import State


@dataclass(frozen=True)
class ResolvedArm:
    """An arm with everything that it names looked up. `providers` is keyed by API.

    `needed` are those of them that must have credentials.
    """

    name: str
    arm: Arm
    api: str | None = None
    providers: Mapping[str, tuple[str, Provider]] = field(default_factory=dict)
    files: Changes = field(default_factory=dict)
    needed: Sequence[tuple[str, Provider]] = ()

    def require_keys(self) -> None:
        if self.arm.login:
            read_login(self.arm.login)
        for name, provider in self.needed:
            open_upstream(name, provider)

    @property
    def cloud(self) -> str | None:
        return (
            self.providers[self.api][1].cloud if self.api and self.api in self.providers else None
        )


@dataclass(frozen=True)
class TrialSettings:
    """What is the same for every trial of a run. `answers` names the files that would leak one."""

    seed: int
    grading: Envelope
    regression_scope: tuple[str, ...] | None = None
    prices: Mapping[str, Prices] = field(default_factory=dict)
    needs_prices: bool = False
    answers: frozenset[str] = frozenset()
    earlier_trials: int = 0


@dataclass(frozen=True)
class TrialSpec:
    """With a `patch`, the agent's work is already done and only grading is left."""

    attempt: Attempt
    task: Task
    contender: ResolvedArm
    rules: TrialSettings
    patch: bytes | None = None


Save = Callable[[Attempt, State, Mapping[str, bytes]], None]
"""Store an attempt as it now stands, with any new files."""
