"""The conditions of a run, which are what make two of its numbers comparable."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from fairtrial.records.arm import Arm
from fairtrial.records.attempt import MAX_ATTEMPTS, Usage
from fairtrial.records.base import Record
from fairtrial.records.envelope import Envelope
from fairtrial.records.estimate import Estimate
from fairtrial.records.gate_criteria import GateCriteria

RUN_FORMAT = 1
Enforcement = Literal["kernel", "polling", "none"]


class RunSelection(Record):
    """What the command line chose, so that a bare `run` can resume it."""

    arms: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    sample: int | None = None
    trials: int | None = None
    seed: int | None = None
    flagged: bool = False
    held_out: bool = False


class RunDesign(Record):
    estimand: str = "population: is an arm better on tasks like these?"
    metric: str = "pass@1: the mean over tasks of the share of trials resolved"
    trials: int
    seed: int
    order: str = "rounds of one trial per task and arm; tasks and arms shuffled by the seed"
    retries: str = f"provider_error and sandbox_error, up to {MAX_ATTEMPTS} attempts"
    choice: RunSelection = RunSelection()
    bar: GateCriteria | None = None
    stop_early: bool = False


class InterimAnalysis(Record):
    """One use of the stopping rule, on the first `blocks` of the run's order."""

    blocks: int
    time: datetime
    outcome: Literal["continue", "clear", "futile"]
    difference: Estimate
    note: str = ""


class TaskEntry(Record):
    hash: str
    repository: str
    commit: str | None = None
    category: str
    prompt: str | None = None
    date: datetime | None = None
    flags: tuple[str, ...] = ()


class SuiteEntry(Record):
    hash: str
    revision: str | None = None
    grader: int
    grading_envelope: Envelope
    regression_scope: tuple[str, ...] | None = None
    weights: dict[str, float] = Field(default_factory=dict)
    held_out_use: int | None = None
    left_out: dict[str, str] = Field(default_factory=dict)
    tasks: dict[str, TaskEntry]


class ArmEntry(Record):
    """`contents` hashes the arm's files and mounts; `observed` is what the gateway saw."""

    settings: Arm
    config_hash: str
    harness_version: str | None = None
    provider_model: str | None = None
    install: str | None = None
    contents: dict[str, str] = Field(default_factory=dict)
    endpoints: dict[str, str] = Field(default_factory=dict)
    observed: dict[str, tuple[str, ...]] = Field(default_factory=dict)


class Isolation(Record):
    """What a sandbox provides on this machine."""

    kind: str
    version: str | None = None
    image: str | None = None
    architecture: str | None = None
    workspace: str
    isolated: bool
    enforced: dict[str, Enforcement]


class Machine(Record):
    sandbox: Isolation
    system: str
    architecture: str
    cpu: str
    cores: int
    memory: int
    packages: dict[str, str]
    jobs: int


def unlike_workers(workers: Mapping[str, Machine]) -> str | None:
    kinds = set()
    for machine in workers.values():
        kind = f"{machine.cpu}, {machine.cores} cores, {machine.memory / 2**30:.0f} GiB"
        if image := machine.sandbox.image:
            kind += f", image {image[7:19]}"
        kinds.add(kind)
    if len(kinds) < 2:
        return None
    return (
        f"The workers are not alike ({'; '.join(sorted(kinds))}), "
        "which adds noise to times and timeouts."
    )


class Totals(Record):
    """Spending on every attempt, discarded ones included."""

    started: datetime
    ended: datetime | None = None
    attempts: int = 0
    usage: Usage = Usage()
    cost_usd: float | None = None
    cost_complete: bool = False


class Regrade(Record):
    """A change of grader after the run. `tasks` gives the new hash of each task that changed."""

    time: datetime
    reason: str
    grader: int
    grading_envelope: Envelope
    regression_scope: tuple[str, ...] | None = None
    tasks: dict[str, str] = Field(default_factory=dict)
    changed: dict[str, str] = Field(default_factory=dict)


def run_number(id: str) -> str:
    """What people type for a run: 3 for 0003-20260331-120000."""
    return id.partition("-")[0].lstrip("0")


class Manifest(Record):
    format: int
    id: str
    contract: RunDesign
    arms: dict[str, ArmEntry]
    machine: Machine
    workers: dict[str, Machine] = Field(default_factory=dict)
    totals: Totals
    looks: tuple[InterimAnalysis, ...] = ()
    regrades: tuple[Regrade, ...] = ()
    suite: SuiteEntry

    @property
    def stop(self) -> InterimAnalysis | None:
        """The look at which the run stopped early."""
        return next((look for look in self.looks if look.outcome != "continue"), None)

    @property
    def last_grader(self) -> Regrade | SuiteEntry:
        """The grader whose grades count."""
        return self.regrades[-1] if self.regrades else self.suite

    @property
    def task_names(self) -> list[str]:
        return [name for name in self.suite.tasks if name not in self.suite.left_out]

    @property
    def planned(self) -> int:
        """The trials that make the run complete."""
        blocks = self.stop.blocks if self.stop else len(self.task_names) * self.contract.trials
        return blocks * len(self.arms)


@dataclass(frozen=True)
class RunPreview:
    """What a run is about to do."""

    manifest: Manifest
    remaining: int
    resumes: bool
    cap_usd: float | None
    is_paid: bool
