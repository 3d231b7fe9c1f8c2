"""How often an arm's patches have what a reviewer would object to, alone and beside another's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairtrial.features.results.measures import rate_of
from fairtrial.features.results.source import Trial
from fairtrial.features.results.table import ArmTable, Counts, ResultsTable, on_shared_tasks
from fairtrial.output.json import json_keys
from fairtrial.records.attempt import PatchQuality
from fairtrial.records.estimate import Estimate

OVERSIZED_TIMES = 2
# Beside a fix of two lines, one of five is not large.
SPARE_LINES = 10


class QualityMeasure(NamedTuple):
    """Something that is true or false of a trial, or None where it is unknown or does not apply."""

    title: str
    of_trial: Callable[[Trial], bool | None]


def _of_patch(measure: Callable[[PatchQuality], bool | None]) -> Callable[[Trial], bool | None]:
    return lambda trial: measure(trial.quality) if trial.resolved and trial.quality else None


def _fails_checks(patch: PatchQuality) -> bool | None:
    return None if patch.failed_checks is None else bool(patch.failed_checks)


def _is_oversized(patch: PatchQuality) -> bool | None:
    if patch.reference_lines is None or patch.reference_files is None:
        return None
    has_many_lines = patch.lines > OVERSIZED_TIMES * patch.reference_lines + SPARE_LINES
    return has_many_lines or patch.files > OVERSIZED_TIMES * patch.reference_files + 1


def _claims_falsely(trial: Trial) -> bool | None:
    return None if trial.resolved or trial.lost_to_infrastructure else trial.claims_success


QUALITY = {
    "lint": QualityMeasure("fixes that fail lint, format or types", _of_patch(_fails_checks)),
    "own_tests": QualityMeasure(
        "fixes with a test of their own", _of_patch(lambda p: p.has_own_tests)
    ),
    "oversized": QualityMeasure("fixes over twice the reference's size", _of_patch(_is_oversized)),
    "stray_files": QualityMeasure(
        "fixes with stray files", _of_patch(lambda p: bool(p.stray_files))
    ),
    "false_claims": QualityMeasure("failures that claimed success", _claims_falsely),
}


@json_keys("baseline candidate difference tasks")
@dataclass(frozen=True)
class PairedRate:
    """Two arms' rates and the gap between them, on the tasks where both have the measure."""

    baseline: Estimate
    candidate: Estimate
    difference: Estimate
    tasks: int


@json_keys("files lines reference_files reference_lines")
@dataclass(frozen=True)
class PatchSize:
    """The median size of an arm's resolved patches without their tests, and of the references."""

    files: float
    lines: float
    reference_files: float
    reference_lines: float


def quality_counts(arm: ArmTable, measure: str) -> Counts:
    """Count an arm's trials that have a measure, among those for which it is known."""
    of_trial = QUALITY[measure].of_trial
    return arm.count(lambda row: bool(of_trial(row)), lambda row: of_trial(row) is not None)


def _has_measures(rows: Sequence[Trial]) -> bool:
    return any(row.quality or row.claims_success is not None for row in rows)


def quality_rates(table: ResultsTable, arm: str) -> dict[str, Estimate]:
    """Return an arm's rate of each measure that is known."""
    if not _has_measures(table.arms[arm].rows):
        return {}
    counts = {measure: quality_counts(table.arms[arm], measure) for measure in QUALITY}
    return {measure: rate_of(table, each) for measure, each in counts.items() if len(each.tasks)}


def patch_size(rows: Sequence[Trial]) -> PatchSize | None:
    """Return the median size of the resolved patches whose tasks have a reference."""
    patches = [row.quality for row in rows if row.resolved and row.quality]
    sizes = [(p.files, p.lines, p.reference_files, p.reference_lines) for p in patches]
    known = [size for size in sizes if None not in size]
    return PatchSize(*np.median(np.array(known, float), axis=0).tolist()) if known else None


def paired_quality(table: ResultsTable, names: Sequence[str]) -> dict[str, PairedRate]:
    """Return each measure that is known for two arms on the same tasks."""
    if not all(_has_measures(table.arms[name].rows) for name in names):
        return {}
    rates = {}
    for measure in QUALITY:
        old, new = on_shared_tasks(*(quality_counts(table.arms[name], measure) for name in names))
        if gap := table.paired_gap(old, new):
            rates[measure] = PairedRate(
                rate_of(table, old), rate_of(table, new), gap.estimate, len(old.tasks)
            )
    return rates
