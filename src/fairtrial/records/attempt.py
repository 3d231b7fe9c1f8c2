"""One try at a trial. Why the agent stopped and how its work was graded are separate facts."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import Field

from fairtrial.records.base import Record
from fairtrial.records.envelope import Resources
from fairtrial.records.task import Flag

Stop = Literal[
    "finished",
    "timeout",
    "turn_limit",
    "token_limit",
    "cost_limit",
    "process_limit",
    "output_limit",
    "crashed",
    "out_of_memory",
    "out_of_disk",
    "provider_error",
    "sandbox_error",
]
RETRIED: frozenset[str | None] = frozenset({"provider_error", "sandbox_error"})
NOT_RECORDED = "not recorded"
REDACTED_PATCH = "secret_left_out_of_patch"
INFRASTRUCTURE = RETRIED | {"out_of_memory", "out_of_disk"}
MAX_ATTEMPTS = 3


class TrialKey(NamedTuple):
    """What identifies a trial in a run. `trial` counts from 1, and is also its round."""

    arm: str
    task: str
    trial: int


class Usage(Record):
    """Counts of requests and tokens. `input` excludes cached ones; `output` includes reasoning."""

    requests: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(**{name: value + getattr(other, name) for name, value in self})

    @property
    def tokens_in(self) -> int:
        """Input tokens, cached or not."""
        return self.input + self.cache_read + self.cache_write

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.output


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Return the sum of costs, or None if any is unknown."""
    parts = list(costs)
    return None if None in parts else sum(cost for cost in parts if cost)


class Metering(Record):
    """What passed through the gateway.

    A cost of None is unknown. Without `cost_complete`, it is the part that could be priced.
    """

    usage: Usage = Usage()
    cost_usd: float | None = None
    cost_complete: bool = False
    self_reported: bool = False
    model_seconds: float | None = None
    tool_calls: int | None = None
    retries: int | None = None
    observed: dict[str, tuple[str, ...]] = Field(default_factory=dict)


class Ending(Record):
    """Why an agent stopped.

    `halts` is a reason why going on with the run would be pointless. `during` says whether a
    timeout came while the agent waited for its model or ran a tool. `is_final` marks a refusal
    that a retry would only meet again.
    """

    stop: Stop
    detail: str = ""
    halts: Literal["misconfigured", "quota", "budget"] | None = None
    retry_after: float | None = None
    during: Literal["model", "tool"] | None = None
    is_final: bool = False


TOOL_FAILURE = "tool_failure"
CUT_OFF_BY_RUN_CAP = Ending(stop="cost_limit", detail="the run's cap cut it off", halts="budget")


class Event(Record):
    """Something that happened without ending the agent."""

    kind: str
    count: int = 1
    detail: str = ""


Status = Literal["passed", "failed", "error", "skipped", "missing"]
Grade = Literal[
    "resolved", "incorrect", "incomplete", "regression", "no_change", "tampered", "grader_error"
]

RegressionCheck = Literal["complete", "partial", "skipped"]
RegressionCheckReason = Literal[
    "targets_not_passed",
    "same_as_reference",
    "empty_scope",
    "check_script",
    "own_verifier",
    "test_writing",
    "narrowed",
    "reference_cut_short",
    "confirmation_cut_short",
]
# The reasons that nobody chose, and that may hide a regression.
CUT_SHORT: frozenset[str | None] = frozenset({"reference_cut_short", "confirmation_cut_short"})


class Grading(Record):
    """The grade of a patch, with its evidence. `messages` holds failure messages by test id.

    `regression_check` is None in a grading from before it was recorded. `canaries` are the tests
    in `log` that had to fail. With `reference_failed`, the task can grade no patch at present.
    `reward` is the number that the verifier of a task with its own image wrote.
    """

    grade: Grade
    detail: str = ""
    targets: dict[str, Status] = Field(default_factory=dict)
    regressions: tuple[str, ...] = ()
    messages: dict[str, str] = Field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    seconds: float = 0.0
    cached: bool = False
    log: str = ""
    canaries: tuple[str, ...] = ()
    regression_check: RegressionCheck | None = None
    regression_check_reason: RegressionCheckReason | None = None
    reference_failed: bool = False
    reward: float | None = None


class PatchQuality(Record):
    """What a reviewer would notice in a resolved patch. It never changes a grade.

    Files and lines leave out tests. `failed_checks` are those of the project's lint, format and
    type commands that the reference passes; it is None if the reference passes none.
    `has_own_tests` says whether the patch has a test that fails without the rest of it.
    """

    files: int
    lines: int
    reference_files: int | None = None
    reference_lines: int | None = None
    stray_files: tuple[str, ...] = ()
    failed_checks: tuple[str, ...] | None = None
    has_own_tests: bool | None = None


class SetupUse(Record):
    """What the traffic shows of an agent's instructions, skills and MCP servers.

    `sent` has a hash of the text that reached the model, for each file and for each `mcp:SERVER`.
    `skills` and `mcp_tools` count the calls of each one that was offered or called.
    """

    sent: dict[str, str] = Field(default_factory=dict)
    skills: dict[str, int] = Field(default_factory=dict)
    mcp_tools: dict[str, int] = Field(default_factory=dict)


class Attempt(Record):
    """One try at a trial. `number` counts from 1, and rises when a fault forces a retry.

    `claims_success` is about the agent's last message, and is None if there was none. Without
    `has_patch`, its work was the state of a container, which is gone.
    """

    arm: str
    task: str
    trial: int
    number: int
    started: datetime
    worker: str | None = None
    seconds: float | None = None
    ending: Ending | None = None
    metering: Metering = Metering()
    resources: Resources = Resources()
    events: tuple[Event, ...] = ()
    flags: tuple[Flag, ...] = ()
    grading: Grading | None = None
    quality: PatchQuality | None = None
    claims_success: bool | None = None
    setup_use: SetupUse | None = None
    has_patch: bool = True

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.arm, self.task, self.trial)

    @property
    def stop(self) -> Stop | None:
        return self.ending.stop if self.ending else None

    @property
    def has_redacted_patch(self) -> bool:
        """Whether its stored patch lacks a secret, and so is not quite the one that was graded."""
        return any(event.kind == REDACTED_PATCH for event in self.events)

    @property
    def is_false_start(self) -> bool:
        """Whether a wrong key, model or setting ended it."""
        return bool(self.ending and (self.ending.halts == "misconfigured" or self.ending.is_final))

    @property
    def is_cut_off(self) -> bool:
        """Whether the run's cap ended it. Such an attempt says nothing about its agent."""
        return self.ending is not None and self.ending.halts == "budget"

    @property
    def grade(self) -> Grade | None:
        return self.grading.grade if self.grading else None

    @property
    def waits_for_a_grade(self) -> bool:
        """Whether its grader failed, and its patch can be graded again."""
        return self.grade == "grader_error" and self.has_patch

    @property
    def may_have_done_nothing(self) -> bool:
        """Whether its grade is one that an agent gets if it never starts."""
        return self.grade == "no_change" or (not self.has_patch and self.grade != "resolved")

    @property
    def all_flags(self) -> tuple[Flag, ...]:
        """The flags of the agent's work and of its grading."""
        return self.flags + (self.grading.flags if self.grading else ())
