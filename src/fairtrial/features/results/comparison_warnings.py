"""Warnings on what a comparison of two arms leaves out, or rests on."""

from collections.abc import Callable, Iterator, Sequence

from fairtrial.features.results.contrast import Contrast
from fairtrial.features.results.table import Counts, ResultsTable
from fairtrial.features.results.warnings import request_warnings, token_warning
from fairtrial.output.format import format_list, points, with_interval
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.stats.core import Ints
from fairtrial.stats.difference import Difference, Verdict


def picking_warning(rivals: Sequence[str], survives: bool | None) -> Iterator[CodedWarning]:
    """Warn that the pair was picked from more arms, and say if its verdict `survives` that."""
    if survives is not None:
        text = (
            f"These two are among {len(rivals)} arms, and some pair of so many differs by chance."
        )
        outcome = "still holds" if survives else "does not hold"
        result = f"After Holm's correction for the number of pairs, the verdict {outcome}."
        yield CodedWarning(WarningCode.PAIR_PICKED, f"{text} {result}")


def task_warnings(table: ResultsTable, tasks: Ints, left_out: list[str]) -> Iterator[CodedWarning]:
    """Warn of tasks that only one arm ran, and of a weighted category with no shared task."""
    if left_out:
        them = "it" if len(left_out) == 1 else f"these {len(left_out):,}"
        text = f"Left out, as only one arm ran {them}: {format_list(left_out)}."
        yield CodedWarning(WarningCode.UNEVEN_TASKS, text)
    if absent := table.missing_categories(tasks):
        text = (
            f"No shared task is in the weighted category {absent[0]}, so the gap is not the "
            "workload's."
        )
        yield CodedWarning(WarningCode.CATEGORY_MISSING, text)


def condition_warnings(
    table: ResultsTable, names: Sequence[str], contrast: Contrast, gap: Difference
) -> Iterator[CodedWarning]:
    """Warn of anything but the agents that may have made the gap."""
    if not contrast.conditions_known:
        text = "The source does not record all of the limits, machine and grader."
        risk = "They are unknown, and may differ between these arms."
        yield CodedWarning(WarningCode.CONDITIONS_UNKNOWN, f"{text} {risk}")
    elif len({table.source.arms[name].run for name in names}) > 1:
        text = "The arms ran in different runs, so their trials were not interleaved"
        risk = "the provider or the machine may have drifted"
        yield CodedWarning(WarningCode.NOT_INTERLEAVED, f"{text}: {risk}.")
    if graders := [change.name for change in contrast.changes if change.kind == "grader"]:
        text = f"The graders differ ({format_list(graders)}), so some of the gap may be theirs."
        yield CodedWarning(WarningCode.GRADER_DIFFERS, text)
    # Other harnesses are expected to send other settings.
    if contrast.kind not in ("harness", "product"):
        yield from request_warnings([table.source.arms[name] for name in names])
    if gap.value:
        lower, higher = names if gap.value > 0 else reversed(names)
        yield from token_warning(table, higher, lower)


def verdict_warnings(
    table: ResultsTable,
    names: Sequence[str],
    verdict: Verdict,
    gap_with_missing: Difference | None,
    gap_between: Callable[[Counts, Counts], Difference | None],
) -> Iterator[CodedWarning]:
    """Warn if a verdict would not survive a stricter count."""
    if verdict == "inconclusive":
        return
    if gap_with_missing and gap_with_missing.verdict != verdict:
        gap = with_interval(gap_with_missing.estimate, points)
        text = "The verdict rests on leaving tasks out: with each arm's missing tasks as failures"
        yield CodedWarning(WarningCode.RESTS_ON_MISSING_TASKS, f"{text}, the gap is {gap} points.")
    old, new = (table.arms[name] for name in names)
    if old.flagged_passes or new.flagged_passes:
        strict_gap = gap_between(old.without_flagged, new.without_flagged)
        if strict_gap and strict_gap.verdict != verdict:
            gap = with_interval(strict_gap.estimate, points)
            text = f"The verdict rests on flagged passes: without them the gap is {gap} points."
            yield CodedWarning(WarningCode.RESTS_ON_FLAGGED_PASSES, text)
