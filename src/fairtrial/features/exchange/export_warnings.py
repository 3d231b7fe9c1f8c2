"""Warnings of what an export loses, and of where it will show other numbers than `report`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.writers.runs import ExportedRun
from fairtrial.features.results.measures import rate_of
from fairtrial.features.results.readers.base import InputFile
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import dollars, format_list, percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode


def viewer_warnings(source: Source, tool: Literal["Harbor", "Inspect"]) -> Iterator[CodedWarning]:
    """Yield the warnings for a Harbor job or an Inspect log.

    Neither tool has weights. Harbor averages over trials, and Inspect over tasks as we do.
    """
    yield from _cost_warnings(source)
    if source.early_stop:
        text = f"{tool} does not know that the run stopped early, so its errors will be too small."
        yield CodedWarning(WarningCode.STOPPED_EARLY, text)
    yield from _flag_warnings(source)
    table = ResultsTable(source)
    differences = []
    for name, arm in table.unweighted.arms.items():
        if not arm.rows:
            continue
        our_rate = rate_of(table, table.arms[name].counts).value
        over_trials = arm.counts.passes.sum() / arm.counts.trials.sum()
        tool_rate = float(over_trials if tool == "Harbor" else arm.counts.shares.mean())
        if our_rate is None or not math.isclose(our_rate, tool_rate, abs_tol=1e-9):
            differences.append(f"{name} {percent(tool_rate)}, not {percent(our_rate)}")
    if differences:
        reason = "has no weights for categories" if table.weights else "counts trials, not tasks"
        rates = "; ".join(differences)
        text = f"{tool} {reason}, so it will show other rates than `report`: {rates}."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)


def table_warnings(source: Source, path: Path) -> Iterator[CodedWarning]:
    """Yield the warnings for a source that has been written to `path` as a table."""
    yield from _cost_warnings(source)
    if source.weights:
        weights = ", ".join(f"{name}: {weight:g}" for name, weight in source.weights.items())
        text = "A table holds no weights. It gives the same rates only where fairtrial.yaml has"
        yield CodedWarning(WarningCode.NOT_EXPORTED, f"{text} `weights: {{{weights}}}`.")
    if source.early_stop:
        text = "A table cannot say that its run stopped early, so its intervals will be too narrow."
        yield CodedWarning(WarningCode.STOPPED_EARLY, f"{text} A bundle can.")
    yield from _flag_warnings(source)
    # Our reader refuses or changes what spreadsheets leave, such as an arm called Total.
    try:
        reread = read_table(InputFile(path).text, path)
    except FairtrialError as error:
        text = f"`fairtrial report` will refuse this table: {error.cause}."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)
        return
    names = {name for trial in source.trials for name in (trial.arm, trial.task)}
    if changed := sorted(names - reread.arms.keys() - reread.tasks.keys()):
        text = f"These names will read back changed: {format_list(map(repr, changed))}."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)


def patch_warnings(run: ExportedRun) -> Iterator[CodedWarning]:
    """Yield the warning for a format that holds patches as text, if any patch is not text."""
    lossy = [t.attempt.key for t in run.trials if t.patch_text.encode() != t.patch]
    if lossy:
        names = format_list("/".join(map(str, key)) for key in lossy)
        text = f"These patches are not UTF-8, so their exported text may not apply: {names}."
        yield CodedWarning(
            WarningCode.EXPORT_READS_DIFFERENTLY, f"{text} A bundle keeps their bytes."
        )


def _cost_warnings(source: Source) -> Iterator[CodedWarning]:
    if count := sum(trial.is_part_priced for trial in source.trials):
        text = f"The cost of {plural(count, 'trial')} is known only in part, and is left unknown."
        yield CodedWarning(WarningCode.COST_INCOMPLETE, text)
    if cost := sum(arm.discarded_usd for arm in source.arms.values()):
        text = f"Discarded attempts are left out, and so is the {dollars(cost)} that they cost."
        yield CodedWarning(WarningCode.COST_INCOMPLETE, text)


def _flag_warnings(source: Source) -> Iterator[CodedWarning]:
    if count := sum(trial.resolved and trial.is_suspect for trial in source.trials):
        text = f"This format holds no flags, and {plural(count, 'resolved trial')} had one."
        yield CodedWarning(WarningCode.NOT_EXPORTED, text)
