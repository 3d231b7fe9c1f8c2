"""The result of a sweep and its view: what it found, and the envelope to use from now on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fairtrial.files.yaml import dump
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import UNKNOWN, points, with_interval
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings, warning_blocks
from fairtrial.records.envelope import Envelope
from fairtrial.records.estimate import Estimate
from fairtrial.units import MIB

SweepKind = Literal["resources", "timeout", "latency"]


@json_keys("name resolve_rate fault_rate resolve_gap fault_gap peak_memory")
@dataclass(frozen=True)
class Level:
    """The results at one level of a sweep. The gaps are paired, against the first level."""

    name: str
    envelope: Envelope
    resolve_rate: Estimate
    fault_rate: Estimate
    resolve_gap: Estimate | None
    fault_gap: Estimate | None
    peak_memory: int | None


@json_keys(
    "run arm sweep finding levels repaired_at changes_at recommended envelope "
    "warnings warning_codes",
    envelope="envelope_config",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class Calibration(HasWarnings):
    """One arm's sweep. `repaired_at` and `changes_at` name levels, where the data can tell."""

    run: str
    arm: str
    harness: str
    sweep: SweepKind
    current_envelope: Envelope
    levels: list[Level]
    repaired_at: str | None
    changes_at: str | None
    warnings: Sequence[CodedWarning] = ()
    # The keys of the envelope that do not apply, since every task states its own.
    unused_limits: frozenset[str] = frozenset()

    @property
    def recommended(self) -> str | None:
        """The level that repairs the faults, or else the last one that leaves the task the same."""
        names = [level.name for level in self.levels]
        if not self.changes_at:
            return self.repaired_at
        fair = names[: names.index(self.changes_at)]
        return self.repaired_at if self.repaired_at in fair else fair[-1]

    @property
    def has_new_envelope(self) -> bool:
        """Whether the user should change the envelope. Only a sweep of resources can say so."""
        return self.sweep == "resources" and self.recommended is not None

    @property
    def envelope(self) -> Envelope:
        """The envelope to use: the recommended level's, or else the current one."""
        by_name = {level.name: level.envelope for level in self.levels}
        return by_name[str(self.recommended)] if self.has_new_envelope else self.current_envelope

    @property
    def envelope_config(self) -> dict[str, object]:
        """The envelope to use, as it is written in fairtrial.yaml."""
        keys = {"cpus", "memory", "timeout", "headroom", "timeout_multiplier"}
        config = self.envelope.model_dump(mode="json", include=keys)
        config = {key: value for key, value in config.items() if value is not None}
        for resource in ("cpus", "memory"):
            config[resource] = {key: value or "none" for key, value in config[resource].items()}
        if self.unused_limits:
            config = {"headroom": 1, "timeout_multiplier": 1} | config
        return {key: value for key, value in config.items() if key not in self.unused_limits}

    @property
    def finding(self) -> str:
        """What the sweep found, in a sentence or two."""
        if self.sweep != "resources":
            setting = "time limit" if self.sweep == "timeout" else "latency"
            if not self.changes_at:
                return f"The data cannot tell whether the {setting} changes the score."
            return (
                f"The {setting} is part of the score: from {self.changes_at}, the rate differs "
                f"from that at {self.levels[0].name}."
            )
        if not (self.repaired_at or self.changes_at):
            return "The data cannot tell: no level clearly removes faults or changes the rate."
        repair = "No level clearly removes spurious faults."
        if self.repaired_at:
            repair = (
                f"Up to {self.repaired_at}, more resources repair the measurement: "
                "they remove faults from brief spikes."
            )
        change = "The data cannot tell whether more would change the task."
        if level := self.changes_at:
            change = f"From {level}, they change the task: work succeeds that could not with less."
        return f"{repair} {change}"


_LEVELS = {
    "resources": "A level's ceilings are that multiple of the CPU and memory floors.",
    "timeout": "A level is that multiple of the time limit.",
    "latency": "A level adds that delay to each model request.",
}
_SCOPE = (
    "The intervals are for tasks like these; a finding is for the tasks that ran, "
    "so it can be firmer than they are."
)


def calibration_blocks(result: Calibration, with_next_step: bool = False) -> list[Block]:
    """Return the finding, each level's rates and faults, and the envelope to use."""
    rates, faults = [], []
    for level in result.levels:
        peak = f"{level.peak_memory / MIB:,.0f} MiB" if level.peak_memory else UNKNOWN
        rates.append([level.name, result.harness, *_cells(level.resolve_rate, level.resolve_gap)])
        faults.append([level.name, peak, *_cells(level.fault_rate, level.fault_gap)])
    against = f"against {result.levels[0].name}"
    fault_name = "infrastructure faults" if result.sweep == "resources" else "timeouts"
    if result.has_new_envelope:
        advice = "Use this envelope:"
        step = "put it in fairtrial.yaml, then `fairtrial run`"
    else:
        advice = "Keep this envelope, the same for every arm:"
        step = "`fairtrial run`, or calibrate with more tasks and `--trials` for a firmer answer"
    return [
        Heading(f"Calibration of {result.arm}"),
        Paragraph(result.finding, "strong"),
        TableBlock(["level", "harness", "pass@1 [95%]", against], rates, "llrr"),
        TableBlock(["level", "peak memory", fault_name, against], faults, "lrrr"),
        Paragraph(f"{_LEVELS[result.sweep]} {_SCOPE}", "quiet"),
        Paragraph(advice),
        Verbatim(dump({"envelope": result.envelope_config})),
        *warning_blocks(result.warnings),
        *([next_step(step)] if with_next_step else []),
    ]


def _cells(rate: Estimate, gap: Estimate | None) -> list[str]:
    return [with_interval(rate), with_interval(gap, points) if gap else ""]
