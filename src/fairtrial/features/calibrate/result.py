"""The result of a sweep and its view: what it found, and the envelope to use from now on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings
from fairtrial.records.envelope import Envelope
from fairtrial.records.estimate import Estimate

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
        config = self.envelope.model_dump(mode="json", include={"cpus", "memory", "timeout"})
        for resource in ("cpus", "memory"):
            config[resource] = {key: value or "none" for key, value in config[resource].items()}
        return config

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
