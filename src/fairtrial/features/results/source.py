"""Trial results from anywhere, in the one shape that analysis reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fairtrial.records.attempt import INFRASTRUCTURE, Attempt, Metering, Stop
from fairtrial.records.envelope import Resources
from fairtrial.records.grade import Grade, Grading, Status
from fairtrial.records.manifest import InterimAnalysis, Manifest
from fairtrial.records.notes import Labels, Review
from fairtrial.records.transcript import Transcript

HARMLESS = ("files_left_out", "fixtures_restored")


class TrialArtifacts(NamedTuple):
    """What a trial left behind, as far as its source kept it. Only our runs have an `attempt`.

    `others` are its attempts that do not count, and `gradings` those that a regrade replaced.
    """

    transcript: Transcript | None = None
    patch: str = ""
    prompt: str = ""
    tests: Mapping[str, Status] | None = None
    detail: str = ""
    log: str = ""
    attempt: Attempt | None = None
    others: Sequence[Attempt] = ()
    gradings: Sequence[Grading] = ()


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
    labels: Labels | None = None
    resources: Resources | None = None
    worker: str | None = None
    work: Callable[[], TrialArtifacts] | None = None

    @property
    def is_suspect(self) -> bool:
        """Whether a flag that nobody has dismissed casts doubt on its result."""
        return any(
            f not in HARMLESS and (not self.labels or self.labels.stands(f)) for f in self.flags
        )

    @property
    def review(self) -> Review | None:
        return self.labels.review if self.labels and self.resolved else None

    @property
    def lost_to_infrastructure(self) -> bool:
        is_ours = self.stop in INFRASTRUCTURE or self.grade == "grader_error"
        return is_ours and not self.resolved and self.grade != "tampered"

    @property
    def failure(self) -> str | None:
        """Whose failure it is."""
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
        """None where `cost_usd` is only a floor."""
        return self.cost_usd if not self.metering or self.metering.cost_complete else None

    @property
    def is_part_priced(self) -> bool:
        return self.cost_usd is not None and self.whole_cost is None


class TaskInfo(NamedTuple):
    hash: str | None = None
    category: str | None = None
    cluster: str | None = None
    prompt: str | None = None


@dataclass(frozen=True)
class ArmInfo:
    """`conditions` holds manifest fields by dotted name. Without a `run`, most are unknown."""

    name: str
    model: str | None = None
    harness: str | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    run: str | None = None
    discarded_usd: float = 0.0
    discarded_complete: bool = True

    @classmethod
    def stated(
        cls, name: str, model: str | None, harness: str | None, **more: str | None
    ) -> ArmInfo:
        """An arm of which a source says only this much."""
        said = {"model": model, "harness": harness, **more}
        return cls(name, model or None, harness or None, {k: v for k, v in said.items() if v})


@dataclass(frozen=True)
class OtherRun:
    """Another run of the same arms on the suite, shown so that no rerun is quiet."""

    run: str
    state: str
    resolve_rates: Mapping[str, float | None]
    verdict: str | None
    gate: str | None
    changed: Sequence[str]


@dataclass(frozen=True)
class Source:
    """`stop` is the look at which its run stopped early. No rate counts the `ungraded`."""

    name: str
    arms: Mapping[str, ArmInfo]
    tasks: Mapping[str, TaskInfo]
    trials: Sequence[Trial]
    weights: Mapping[str, float] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    manifest: Manifest | None = None
    stop: InterimAnalysis | None = None
    unfinished: bool = False
    manual_seconds: float | None = None
    earlier_runs: Sequence[OtherRun] = ()
    ungraded: Sequence[Trial] = ()
