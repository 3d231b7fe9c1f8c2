"""What people and a model judge made of an arm's patches. Neither changes a grade."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.features.results.measures import Measures
from fairtrial.features.results.source import Trial
from fairtrial.output.format import UNKNOWN
from fairtrial.output.json import json_keys
from fairtrial.records.estimate import Estimate


@json_keys("patches acceptance_rate seconds_per_patch")
@dataclass(frozen=True)
class ReviewScores:
    """People's reviews of an arm's resolved patches."""

    patches: int
    acceptance_rate: Estimate
    seconds_per_patch: Estimate


@json_keys("model label dimensions compared agreement")
@dataclass(frozen=True)
class JudgeScores:
    """A model's opinions, and its agreement with people where both gave a yes or a no."""

    model: str
    dimensions: dict[str, dict[str, int]]
    compared: int
    agreement: Estimate
    label: str = "model-labelled"


def review_scores(measures: Measures) -> ReviewScores | None:
    """Return the scores from people's reviews, if there are any."""
    patches = sum(1 for row in measures.arm.rows if row.labels and row.review)
    if not patches:
        return None
    return ReviewScores(patches, measures.acceptance_rate(), measures.review_seconds())


def judge_scores(measures: Measures) -> JudgeScores | None:
    """Return the scores from a model's judgements, if there are any."""
    rows = measures.arm.rows
    judgements = [each for row in rows if row.labels for each in row.labels.judgements.values()]
    if not judgements:
        return None
    dimensions: dict[str, dict[str, int]] = {}
    for judgement in judgements:
        counts = dimensions.setdefault(judgement.dimension, {"pass": 0, "fail": 0, "unknown": 0})
        counts[judgement.opinion] += 1
    compared = sum(1 for row in rows if _judge_agrees(row) is not None)
    agreement = measures.share(
        lambda row: bool(_judge_agrees(row)), among=lambda row: _judge_agrees(row) is not None
    )
    return JudgeScores(judgements[0].model, dimensions, compared, agreement)


def _judge_agrees(row: Trial) -> bool | None:
    """Return whether the judge and the reviewer agree, or None unless both decided."""
    if row.review and row.labels and row.labels.overall_opinion in ("pass", "fail"):
        return row.review.accepted == (row.labels.overall_opinion == "pass")
    return None


def failure_causes(rows: Sequence[Trial]) -> dict[str, int]:
    """Count the failures by cause, the most common first. It is empty if no cause is known."""
    counts = Counter(_cause(row) for row in rows if not row.resolved)
    return dict(counts.most_common()) if counts.keys() - {UNKNOWN} else {}


def _cause(row: Trial) -> str:
    """Return a person's tag, else a stop that cut the work short, else the grade."""
    if row.labels and row.labels.cause:
        return row.labels.cause
    if row.stop and row.stop != "finished" and row.grade != "tampered":
        return row.stop
    return row.grade or UNKNOWN
