"""Trial results from anywhere, in the one shape that analysis reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from fairtrial.features.results.conditions import Conditions
from fairtrial.output.format import UNKNOWN
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning
from fairtrial.records.attempt import (
    CUT_SHORT,
    INFRASTRUCTURE,
    TOOL_FAILURE,
    Attempt,
    Grade,
    Grading,
    Metering,
    PatchQuality,
    RegressionCheck,
    RegressionCheckReason,
    SetupUse,
    Status,
    Stop,
)
from fairtrial.records.envelope import Resources
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.manifest import InterimAnalysis, Manifest
from fairtrial.records.notes import Labels, Review
from fairtrial.records.transcript import Transcript

if TYPE_CHECKING:  # Mining imports this module, and should not load NumPy.
    from fairtrial.stats.difference import Verdict

HARMLESS_FLAGS = ("files_left_out", "fixtures_restored", "product_edit_dropped")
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
    regression_check: RegressionCheck | None = None
    regression_check_reason: RegressionCheckReason | None = None
    events: tuple[str, ...] = ()
    quality: PatchQuality | None = None
    claims_success: bool | None = None
    setup_use: SetupUse | None = None

    @property
    def cause(self) -> str:
        """Why it failed: a person's tag, else what cut the work short, else the grade."""
        if self.labels and self.labels.cause:
            return self.labels.cause
        if self.grade != "tampered":
            if TOOL_FAILURE in self.events and not self.lost_to_infrastructure:
                return TOOL_FAILURE
            if self.stop and self.stop != "finished":
                return self.stop
        return self.grade or UNKNOWN

    @property
    def may_hide_regression(self) -> bool:
        """Whether it is resolved, although its check for regressions was cut short."""
        return self.resolved and self.regression_check_reason in CUT_SHORT

    @property
    def was_narrowed(self) -> bool:
        """Whether it is resolved, and of a slow suite only the nearest tests were run."""
        return self.resolved and self.regression_check_reason == "narrowed"

    @property
    def is_partly_checked(self) -> bool:
        """Whether it is resolved, and its check for regressions was cut short or narrowed."""
        return self.may_hide_regression or self.was_narrowed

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
    """What a source says of a task. `cluster` is its repository; `prompt` is its kind of prompt.

    Tasks of one `family` share a change or a ticket.
    """

    hash: str | None = None
    category: str | None = None
    cluster: str | None = None
    prompt: str | None = None
    family: str | None = None
    size: str | None = None


@dataclass(frozen=True)
class ArmInfo:
    """What a source says of an arm. Only an arm with a `run` has all its conditions recorded.

    `discarded_usd` is the cost of preflights and attempts that do not count; it may be partial.
    An arm that a stopping rule dropped has the stricter alpha that any claim about it needs.
    """

    name: str
    model: str | None = None
    harness: str | None = None
    conditions: Conditions = field(default_factory=Conditions)
    run: str | None = None
    discarded_usd: float = 0.0
    discarded_complete: bool = True
    alpha_if_dropped: float | None = None

    @classmethod
    def imported(cls, name: str, conditions: Conditions) -> Self:
        """Return an arm from another tool's results, with the model and harness that it states."""
        return cls(name, conditions.text_of("model"), conditions.text_of("harness"), conditions)


RunState = Literal["finished", "stopped early", "unfinished"]


@json_keys(
    "run state resolve_rates verdict gate changed",
    verdict="verdict_text",
    gate="gate_text",
    changed="change_texts",
)
@dataclass(frozen=True)
class OtherRun:
    """Another run of the same arms on the suite, shown so that no rerun goes unnoticed.

    The verdict is on the second arm of `resolve_rates`. `old_settings` holds the value that each
    setting had in that run, if it differs in this one.
    """

    run: str
    state: RunState
    resolve_rates: Mapping[str, float | None]
    verdict: "Verdict | None"
    gate_outcome: str | None
    gate_candidate: str | None
    old_settings: Mapping[str, str | None]

    @property
    def verdict_text(self) -> str | None:
        if self.verdict in (None, "inconclusive"):
            return self.verdict
        _baseline, candidate = self.resolve_rates
        return f"{candidate} {self.verdict}"

    @property
    def gate_text(self) -> str | None:
        return f"{self.gate_outcome} for {self.gate_candidate}" if self.gate_outcome else None

    @property
    def change_texts(self) -> list[str]:
        settings = self.old_settings.items()
        return [f"{key} was {'unset' if value is None else value}" for key, value in settings]


@dataclass(frozen=True)
class Source:
    """Trial results, with what is known of their arms and tasks.

    `early_stop` is the interim analysis at which the run stopped early. `manual_seconds` is the
    time that a fix by hand takes. No rate counts the `ungraded` trials. `level` is the confidence
    that the run's design asks for. `reference_reviews` says, by task, whether a reviewer accepted
    the reference fix.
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
    level: float | None = None
    reference_reviews: Mapping[str, bool] = field(default_factory=dict)

    @property
    def frozen_criteria(self) -> GateCriteria | None:
        """The gate's criteria as its run recorded them at the start, if it is one run of ours."""
        return self.manifest.contract.bar if self.manifest else None

    @property
    def dropped(self) -> list[str]:
        """The arms that a stopping rule dropped."""
        return [name for name, arm in self.arms.items() if arm.alpha_if_dropped]
