"""Trial results from anywhere, in the one shape that analysis reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from fairtrial.features.results.conditions import Conditions
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning
from fairtrial.records.attempt import INFRASTRUCTURE, Attempt, Metering, Stop
from fairtrial.records.envelope import Resources
from fairtrial.records.grade import Grade, Grading, Status
from fairtrial.records.manifest import InterimAnalysis, Manifest
from fairtrial.records.notes import Labels, Review
from fairtrial.records.transcript import Transcript

HARMLESS_FLAGS = ("files_left_out", "fixtures_restored")
FailureKind = Literal["agent", "policy", "infrastructure"]


class TrialArtifacts(NamedTuple):
    """What a trial left behind, as far as its source kept it. Only our runs have an `attempt`.

    `discarded_attempts` are its attempts that do not count, and `gradings` those that a regrade
    replaced.
    """

    transcript: Transcript | None = None
    patch: str = ""
    prompt: str = ""
    tests: Mapping[str, Status] | None = None
    detail: str = ""
    log: str = ""
    attempt: Attempt | None = None
    discarded_attempts: Sequence[Attempt] = ()
    gradings: Sequence[Grading] = ()


class Trial(NamedTuple):
    """A counted trial. It is a tuple because a source may hold millions. None means unknown.

    `during` says what it was waiting for when it timed out. `read_artifacts` reads its artifacts.
    """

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
    labels: Labels | None = None
    resources: Resources | None = None
    worker: str | None = None
    read_artifacts: Callable[[], TrialArtifacts] | None = None

    @property
    def is_suspect(self) -> bool:
        """Whether a flag that nobody has dismissed casts doubt on its result."""
        if not self.flags:
            return False
        serious_flags = [flag for flag in self.flags if flag not in HARMLESS_FLAGS]
        return any(not self.labels or self.labels.flag_counts(flag) for flag in serious_flags)

    @property
    def review(self) -> Review | None:
        """A person's review of its patch. Only reviews of resolved trials count."""
        return self.labels.review if self.labels and self.resolved else None

    @property
    def lost_to_infrastructure(self) -> bool:
        """Whether it failed through a fault of the provider, the sandbox or the grader."""
        has_fault = self.stop in INFRASTRUCTURE or self.grade == "grader_error"
        return has_fault and not self.resolved and self.grade != "tampered"

    @property
    def failure(self) -> FailureKind | None:
        """The kind of its failure, or None if it was resolved."""
        if self.resolved:
            return None
        if self.grade == "tampered":
            return "policy"
        return "infrastructure" if self.lost_to_infrastructure else "agent"

    @property
    def tokens(self) -> int | None:
        """Its input and output tokens together."""
        if self.tokens_in is None or self.tokens_out is None:
            return None
        return self.tokens_in + self.tokens_out

    @property
    def whole_cost(self) -> float | None:
        """Its cost, or None where `cost_usd` is only a lower bound."""
        return self.cost_usd if not self.metering or self.metering.cost_complete else None

    @property
    def is_part_priced(self) -> bool:
        """Whether only a part of its cost is known."""
        return self.cost_usd is not None and self.whole_cost is None


class TaskInfo(NamedTuple):
    """What a source says of a task. `cluster` is its repository; `prompt` is its kind of prompt."""

    hash: str | None = None
    category: str | None = None
    cluster: str | None = None
    prompt: str | None = None


@dataclass(frozen=True)
class ArmInfo:
    """What a source says of an arm. Only an arm with a `run` has all its conditions recorded.

    `discarded_usd` is the cost of attempts that do not count; it may be incomplete.
    """

    name: str
    model: str | None = None
    harness: str | None = None
    conditions: Conditions = field(default_factory=Conditions)
    run: str | None = None
    discarded_usd: float = 0.0
    discarded_complete: bool = True

    @classmethod
    def imported(
        cls,
        name: str,
        model: str | None,
        harness: str | None,
        settings: Mapping[str, object] | None = None,
    ) -> Self:
        """Return an arm from another tool's results. An empty value counts as unknown."""
        stated = Conditions.from_values({"model": model, "harness": harness, **(settings or {})})
        conditions = Conditions(condition for condition in stated.all if condition.text)
        return cls(name).with_conditions(conditions)

    def with_conditions(self, conditions: Conditions) -> Self:
        """Return a copy with these conditions, and with the model and harness that they name."""
        model = conditions.text_of("model")
        harness = conditions.text_of("harness")
        return replace(self, model=model, harness=harness, conditions=conditions)


@json_keys("run state resolve_rates verdict gate changed")
@dataclass(frozen=True)
class OtherRun:
    """Another run of the same arms on the suite, shown so that no rerun goes unnoticed."""

    run: str
    state: str
    resolve_rates: Mapping[str, float | None]
    verdict: str | None
    gate: str | None
    changed: Sequence[str]


@dataclass(frozen=True)
class Source:
    """Trial results, with what is known of their arms and tasks.

    `early_stop` is the interim analysis at which the run stopped early. `manual_seconds` is the
    time that a fix by hand takes. No rate counts the `ungraded` trials.
    """

    name: str
    arms: Mapping[str, ArmInfo]
    tasks: Mapping[str, TaskInfo]
    trials: Sequence[Trial]
    weights: Mapping[str, float] = field(default_factory=dict)
    warnings: Sequence[CodedWarning] = ()
    manifest: Manifest | None = None
    early_stop: InterimAnalysis | None = None
    unfinished: bool = False
    manual_seconds: float | None = None
    earlier_runs: Sequence[OtherRun] = ()
    ungraded: Sequence[Trial] = ()
