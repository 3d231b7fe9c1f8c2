"""What people and a model judge made of an arm's patches. Neither changes a grade."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.features.results.measures import Measures
from fairtrial.features.results.source import Trial
from fairtrial.output.format import UNKNOWN
from fairtrial.records.estimate import Estimate


@dataclass(frozen=True)
class Reviewed:
    patches: int
    acceptance_rate: Estimate
    seconds_per_patch: Estimate


@dataclass(frozen=True)
class Judged:
    """`agreement` is with people, on the `compared` patches where both gave a yes or a no."""

    model: str
    label: str
    dimensions: dict[str, dict[str, int]]
    compared: int
    agreement: Estimate


def reviewed(measures: Measures) -> Reviewed | None:
    patches = sum(bool(row.labels and row.review) for row in measures.arm.rows)
    return (
        Reviewed(patches, measures.acceptance_rate(), measures.review_seconds())
        if patches
        else None
    )


def judged(measures: Measures) -> Judged | None:
    found = [j for row in measures.arm.rows if row.labels for j in row.labels.judgements.values()]
    if not found:
        return None
    dimensions: dict[str, dict[str, int]] = defaultdict(
        lambda: {"pass": 0, "fail": 0, "unknown": 0}
    )
    for judgement in found:
        dimensions[judgement.dimension][judgement.opinion] += 1

    def is_compared(row: Trial) -> bool:
        return bool(row.review and row.labels and row.labels.judged in ("pass", "fail"))

    def agrees(row: Trial) -> bool:
        return bool(
            row.review and row.labels and row.review.accepted == (row.labels.judged == "pass")
        )

    compared = sum(map(is_compared, measures.arm.rows))
    return Judged(
        found[0].model,
        "model-labelled",
        dict(dimensions),
        compared,
        measures.share(agrees, is_compared),
    )


def causes(rows: Sequence[Trial]) -> dict[str, int]:
    """Why trials failed: a person's tag, else a stop that cut the work short, else the grade."""
    found = (
        (row.labels and row.labels.cause)
        or (row.stop if row.stop != "finished" and row.grade != "tampered" else None)
        or row.grade
        for row in rows
        if not row.resolved
    )
    counts = Counter(cause or UNKNOWN for cause in found)
    return dict(counts.most_common()) if counts.keys() - {UNKNOWN} else {}
