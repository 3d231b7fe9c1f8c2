"""Descriptions of work that can be sent to another process. They hold no key."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.agents.logins import read_login
from fairtrial.errors import FairtrialError
from fairtrial.files.trees import Changes
from fairtrial.gateway.upstream import open_upstream
from fairtrial.records.arm import Arm, Prices, Provider
from fairtrial.records.attempt import Attempt
from fairtrial.records.envelope import Envelope
from fairtrial.records.task import Task
from fairtrial.records.variables import read_values
from fairtrial.store.ledger import State

_PREFLIGHT_PROMPT = "This is only a test of the connection. Use no tools, and reply with: OK"


@dataclass(frozen=True)
class ResolvedArm:
    """An arm with everything that it names looked up. `providers` is keyed by API."""

    name: str
    arm: Arm
    api: str | None = None
    providers: Mapping[str, tuple[str, Provider]] = field(default_factory=dict)
    files: Changes = field(default_factory=dict)
    required_providers: Sequence[tuple[str, Provider]] = ()

    def require_keys(self) -> None:
        """Raise unless this process has the arm's login, variables and providers' keys."""
        if self.arm.login:
            read_login(self.arm.login)
        read_values(self.arm.all_variables)
        for name, provider in self.required_providers:
            open_upstream(name, provider)

    @property
    def is_paid(self) -> bool:
        """Whether it has a key or a login to spend money with."""
        for name, provider in self.providers.values():
            with contextlib.suppress(FairtrialError):
                open_upstream(name, provider)
                return True
        return bool(self.arm.login)

    @property
    def cloud(self) -> str | None:
        """The cloud that serves the arm's model, if one does."""
        if self.api is None or self.api not in self.providers:
            return None
        _, provider = self.providers[self.api]
        return provider.cloud

    @property
    def provider_models(self) -> tuple[str, ...]:
        """The models for which the config gives the provider's own names."""
        return tuple(name for _, provider in self.providers.values() for name in provider.models)


@dataclass(frozen=True)
class TrialSettings:
    """What is the same for every trial of a run."""

    seed: int
    grading_envelope: Envelope
    regression_scope: tuple[str, ...] | None = None
    prices: Mapping[str, Prices] = field(default_factory=dict)
    needs_prices: bool = False
    # The names of files in which a copy of the project could give an answer away.
    answer_files: frozenset[str] = frozenset()
    earlier_trials: int = 0
    regression_time: float | None = None
    # The commands that check a patch's style and types. None means those that are detected.
    lint: tuple[str, ...] | None = None
    # The project's own, which scales the limits in proofs and verifiers alike for every arm.
    envelope: Envelope = field(default_factory=Envelope)


@dataclass(frozen=True)
class TrialSpec:
    """One attempt to carry out. With a `patch`, the agent has ended and only grading is left."""

    attempt: Attempt
    task: Task
    resolved_arm: ResolvedArm
    settings: TrialSettings
    patch: bytes | None = None
    is_preflight: bool = False

    @property
    def prompt(self) -> str:
        return _PREFLIGHT_PROMPT if self.is_preflight else self.task.prompt

    @property
    def arm(self) -> Arm:
        """The arm, with any limits that the task states for itself."""
        arm = self.resolved_arm.arm
        return arm.replace(envelope=arm.envelope.for_task(self.task.limits))


Save = Callable[[Attempt, State, Mapping[str, bytes]], None]
"""Store an attempt as it now stands, with any new files."""
