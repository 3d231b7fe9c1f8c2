"""What is said of an attempt after it has ended. Notes are only added, and the latest counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from fairtrial.records.attempt import Grading
from fairtrial.records.base import Record, now

Opinion = Literal["pass", "fail", "unknown"]


class _Note(Record):
    time: datetime = Field(default_factory=now)


class Ruling(_Note):
    """A person's decision on whether a flag is justified."""

    kind: Literal["ruling"] = "ruling"
    flag: str
    upheld: bool
    reason: str


class Review(_Note):
    """A person's review of a patch, made with the arm hidden."""

    kind: Literal["review"] = "review"
    accepted: bool
    seconds: float | None
    text: str = ""


class Cause(_Note):
    """The cause that a person gave for a trial's failure."""

    kind: Literal["cause"] = "cause"
    cause: str


class Judgement(_Note):
    """A model's opinion of a patch, on one dimension of the rubric whose hash is `rubric`."""

    kind: Literal["judgement"] = "judgement"
    model: str
    rubric: str
    dimension: str
    opinion: Opinion
    reason: str
    cost_usd: float | None = None
    is_malformed: bool = False  # The reply could not be read, so judging again asks again.

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: Any) -> Any:
        """Fill in `is_malformed` for the first release's notes, which said so only in words."""
        if isinstance(data, dict) and "is_malformed" not in data:
            wording = "a malformed reply, which judging again retries"
            return {**data, "is_malformed": str(data.get("reason")).startswith(wording)}
        return data


class Regrading(_Note):
    """A new grade. It counts once the manifest lists a regrade with this number."""

    kind: Literal["regrading"] = "regrading"
    number: int
    grading: Grading


Note = Annotated[Ruling | Review | Cause | Judgement | Regrading, Field(discriminator="kind")]


@dataclass(frozen=True)
class Labels:
    """An attempt's notes as they now stand. Judgements are by the latest judge and rubric."""

    rulings: dict[str, Ruling] = field(default_factory=dict)
    review: Review | None = None
    cause: str | None = None
    judgements: dict[str, Judgement] = field(default_factory=dict)

    @classmethod
    def from_notes(cls, notes: Sequence[Note], judge: tuple[str, str] | None) -> Labels:
        """Return the latest notes of each kind. `judge` is a model and its rubric's hash."""
        reviews = [note for note in notes if isinstance(note, Review)]
        causes = [note.cause for note in notes if isinstance(note, Cause)]
        judgements = [note for note in notes if isinstance(note, Judgement)]
        return cls(
            rulings={note.flag: note for note in notes if isinstance(note, Ruling)},
            review=reviews[-1] if reviews else None,
            cause=causes[-1] if causes else None,
            judgements={j.dimension: j for j in judgements if (j.model, j.rubric) == judge},
        )

    def flag_counts(self, flag: str) -> bool:
        """Return whether a flag counts: it does unless a ruling dismissed it."""
        return flag not in self.rulings or self.rulings[flag].upheld

    @property
    def overall_opinion(self) -> Opinion | None:
        """A pass on every dimension, a fail on any, or else unknown."""
        opinions = {judgement.opinion for judgement in self.judgements.values()}
        if "fail" in opinions:
            return "fail"
        if "unknown" in opinions:
            return "unknown"
        return "pass" if opinions else None
