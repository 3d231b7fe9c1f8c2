"""The conditions of a run, which are what make two of its numbers comparable."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import Field

from fairtrial.records.arm import Arm
from fairtrial.records.attempt import MAX_ATTEMPTS, Metering, Usage
from fairtrial.records.base import Record
from fairtrial.records.envelope import Envelope, TaskLimits
from fairtrial.records.estimate import Estimate
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.units import GIB

RUN_FORMAT = 2
# The name of the arm of `run --ablate` that leaves nothing out.
WHOLE_FILE = "whole"
# In place of the hash of a file that an arm takes away.
REMOVED = "removed"
# The flag of a task whose fix some arm's instructions describe.
INSTRUCTIONS_HAVE_FIX = "instructions_have_fix"
Enforcement = Literal["kernel", "polling", "none"]


class RunSelection(Record):
    """What the command line chose, so that a bare `run` can resume it.

    `flagged` includes the tasks whose prompts seem unfair. `against` is a revision and `ablate`
    a file, from either of which the run's arms were made.
    """

    arms: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    sample: int | None = None
    trials: int | None = None
    seed: int | None = None
    flagged: bool = False
    held_out: bool = False
    sizes: tuple[str, ...] = ()
    real_failures: bool = False
    against: str | None = None
    ablate: str | None = None

    @property
    def is_subset(self) -> bool:
        """Whether it picks out some of the tasks that a plain run would have."""
        return bool(self.tasks or self.sample or self.held_out or self.sizes or self.real_failures)


class RunDesign(Record):
    """What a run commits to before its first trial.

    `choice` is what the command line selected, and `bar` holds the frozen gate criteria.
    With `stop_early` and no `stopping_rule`, the run stops once the verdict is settled. `level` is
    the confidence of its intervals if it runs to its end, where that is not 95%.
    """

    estimand: str = "population: is an arm better on tasks like these?"
    metric: str = "pass@1: the mean over tasks of the share of trials resolved"
    trials: int
    seed: int
    order: str = "rounds of one trial per task and arm; tasks and arms shuffled by the seed"
    retries: str = f"provider_error and sandbox_error, up to {MAX_ATTEMPTS} attempts"
    choice: RunSelection = RunSelection()
    bar: GateCriteria | None = None
    stop_early: bool = False
    stopping_rule: Literal["swap"] | None = None
    level: float | None = None

    @property
    def baseline(self) -> str | None:
        """The arm with which the run set out to compare the others, if there is one."""
        if self.choice.ablate:
            return WHOLE_FILE
        return self.bar.baseline if self.bar else None


class InterimAnalysis(Record):
    """One use of the stopping rule. `blocks` is how many groups of trials it was based on.

    The arms that it `dropped` had run so many whole `rounds`, or in the first round these `tasks`.
    """

    blocks: int
    time: datetime
    outcome: Literal["continue", "clear", "futile"]
    difference: Estimate
    note: str = ""
    leader: str | None = None
    dropped: tuple[str, ...] = ()
    rounds: int = 0
    tasks: tuple[str, ...] = ()


class TaskEntry(Record):
    """A task as the manifest lists it. `prompt` is the prompt's kind, not its text.

    Tasks of one `family` share a change or a ticket. `lines` is the size of the reference fix.
    `authors` names the model that wrote each part that no person did. A task with its own image
    has that `image`'s id, and the `limits` that it states.
    """

    hash: str
    repository: str
    commit: str | None = None
    category: str
    prompt: str | None = None
    date: datetime | None = None
    flags: tuple[str, ...] = ()
    family: str | None = None
    lines: int | None = None
    authors: dict[str, str] = Field(default_factory=dict)
    image: str | None = None
    limits: TaskLimits | None = None


class SuiteEntry(Record):
    """A run's tasks and grader.

    `grader` is the grader's version. `held_out_use` counts the runs of the held-out tasks, up to
    this one. `left_out` gives the reason for each task that could not be run. With no
    `regression_time`, every pass was run against the whole regression scope.
    """

    hash: str
    revision: str | None = None
    grader: int
    grading_envelope: Envelope
    regression_scope: tuple[str, ...] | None = None
    regression_time: float | None = None
    lint: tuple[str, ...] | None = None
    weights: dict[str, float] = Field(default_factory=dict)
    held_out_use: int | None = None
    left_out: dict[str, str] = Field(default_factory=dict)
    tasks: dict[str, TaskEntry]


class ArmEntry(Record):
    """An arm as the manifest lists it.

    `contents` hashes its files and mounts. `observed` is what the gateway saw. `install` says
    whether the harness was `cached` or installed `cold`.
    """

    settings: Arm
    config_hash: str
    harness_version: str | None = None
    provider_model: str | None = None
    install: str | None = None
    contents: dict[str, str] = Field(default_factory=dict)
    endpoints: dict[str, str] = Field(default_factory=dict)
    observed: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @property
    def brought_files(self) -> dict[str, str]:
        """The `contents` that are not mounts."""
        return {path: hash for path, hash in self.contents.items() if not path.startswith("/")}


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
    """A machine that ran trials, `jobs` at a time."""

    sandbox: Isolation
    system: str
    architecture: str
    cpu: str
    cores: int
    memory: int
    packages: dict[str, str]
    jobs: int


def workers_differ_warning(workers: Mapping[str, Machine]) -> str | None:
    """Return a warning if the workers' hardware or images differ."""
    kinds = set()
    for machine in workers.values():
        kind = f"{machine.cpu}, {machine.cores} cores, {machine.memory / GIB:.0f} GiB"
        if image := machine.sandbox.image:
            kind += f", image {image[len('sha256:') :][:12]}"
        kinds.add(kind)
    if len(kinds) < 2:
        return None
    listing = "; ".join(sorted(kinds))
    return f"The workers are not alike ({listing}), which adds noise to times and timeouts."


class Totals(Record):
    """Spending on every attempt, with the discarded ones and the preflights."""

    started: datetime
    ended: datetime | None = None
    attempts: int = 0
    usage: Usage = Usage()
    cost_usd: float | None = None
    cost_complete: bool = False


class StoredCap(Record):
    """A run's dollar cap, and the config's `run_budget_usd` at the time when that was settled."""

    usd: float | None = None
    configured_usd: float | None = None


class Preflight(Record):
    """One small turn of an arm before its trials, and the problem that it showed, if any."""

    arm: str
    time: datetime
    metering: Metering
    problem: str | None = None


class Regrade(Record):
    """A change of grader after the run.

    `tasks` gives the new hash of each task that changed, and `changed` says how each arm's count
    of resolved trials moved.
    """

    time: datetime
    reason: str
    grader: int
    grading_envelope: Envelope
    regression_scope: tuple[str, ...] | None = None
    regression_time: float | None = None
    tasks: dict[str, str] = Field(default_factory=dict)
    changed: dict[str, str] = Field(default_factory=dict)


def run_number(id: str) -> str:
    """Return what people type for a run: 3 for 0003-20260331-120000."""
    return id.partition("-")[0].lstrip("0")


class Manifest(Record):
    """Everything that is recorded about a run, apart from its trials.

    `contract` is the run's design, and `looks` are its interim analyses.
    """

    format: int
    id: str
    contract: RunDesign
    arms: dict[str, ArmEntry]
    machine: Machine
    workers: dict[str, Machine] = Field(default_factory=dict)
    totals: Totals
    cap: StoredCap = StoredCap()
    preflights: tuple[Preflight, ...] = ()
    looks: tuple[InterimAnalysis, ...] = ()
    regrades: tuple[Regrade, ...] = ()
    suite: SuiteEntry

    @property
    def stop(self) -> InterimAnalysis | None:
        """The interim analysis at which the run stopped early, if it did."""
        stops = [analysis for analysis in self.looks if analysis.outcome != "continue"]
        return stops[0] if stops else None

    @property
    def last_grader(self) -> Regrade | SuiteEntry:
        """The grader whose grades count."""
        return self.regrades[-1] if self.regrades else self.suite

    @property
    def task_names(self) -> list[str]:
        """The ids of the tasks that were not left out."""
        return [name for name in self.suite.tasks if name not in self.suite.left_out]

    @property
    def image_task_names(self) -> list[str]:
        """Those of them that have their own image, and so leave no patch."""
        return [name for name in self.task_names if self.suite.tasks[name].limits is not None]

    def tasks_stating(self, limit: str) -> int:
        """Return how many of its tasks state their own `cpus`, `memory`, `disk` or `timeout`."""
        return sum(
            bool(getattr(self.suite.tasks[name].limits, limit, None)) for name in self.task_names
        )

    @property
    def dropped(self) -> dict[str, InterimAnalysis]:
        """The arms that the stopping rule dropped, each with the analysis that did."""
        return {arm: analysis for analysis in self.looks for arm in analysis.dropped}

    def planned_for(self, arm: str) -> int:
        """Return the number of trials that make one arm's part of the run complete."""
        if drop := self.dropped.get(arm):
            names = self.task_names
            return drop.rounds * len(names) + len(set(drop.tasks).intersection(names))
        return self.stop.blocks if self.stop else len(self.task_names) * self.contract.trials

    @property
    def planned(self) -> int:
        """The number of trials that make the run complete."""
        return sum(map(self.planned_for, self.arms))
