"""Where an export will show other numbers than our own report does, and why."""

import math
from collections.abc import Iterator
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.measures import rate_of
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable
from fairtrial.files.text import read_text_file
from fairtrial.output.format import dollars, format_list, percent, plural
from fairtrial.units import MIB


def about_costs(source: Source) -> Iterator[str]:
    if partial := sum(trial.is_part_priced for trial in source.trials):
        yield f"The cost of {plural(partial, 'trial')} is known only in part, and is left unknown."
    if discarded := sum(arm.discarded_usd for arm in source.arms.values()):
        yield f"Discarded attempts are left out, and so is the {dollars(discarded)} that they cost."


def about_rates(source: Source, kind: str) -> Iterator[str]:
    """Neither peer has weights. Harbor averages over trials, and Inspect over tasks as we do."""
    table = ResultsTable(source)
    peer = "Harbor" if kind == "harbor-job" else "Inspect"
    differing = []
    for name, arm in table.unweighted.arms.items():
        if arm.rows:
            counts, ours = arm.counts, rate_of(table, table.arms[name].counts).value
            pooled = counts.passes.sum() / counts.trials.sum()
            theirs = float(pooled if peer == "Harbor" else counts.shares.mean())
            if ours is None or not math.isclose(ours, theirs, abs_tol=1e-9):
                differing.append(f"{name} {percent(theirs)}, not {percent(ours)}")
    if source.stop:
        yield f"{peer} does not know that the run stopped early, so its errors will be too small."
    yield from _about_flags(source)
    if differing:
        why = "has no weights for categories" if table.weights else "counts trials, not tasks"
        yield f"{peer} {why}, so it will show other rates than `report`: {'; '.join(differing)}."


def about_table(source: Source) -> Iterator[str]:
    if source.weights:
        weights = ", ".join(f"{name}: {weight:g}" for name, weight in source.weights.items())
        yield (
            "A table holds no weights. It gives the same rates only where fairtrial.yaml has "
            f"`weights: {{{weights}}}`."
        )
    if source.stop:
        yield (
            "A table cannot say that its run stopped early, so its intervals will be too narrow. "
            "A bundle can."
        )
    yield from _about_flags(source)


def _about_flags(source: Source) -> Iterator[str]:
    if flagged := sum(trial.resolved and trial.is_suspect for trial in source.trials):
        yield f"This format holds no flags, and {plural(flagged, 'resolved trial')} had one."


def misread(source: Source, path: Path) -> Iterator[str]:
    """Our reader is wary of what spreadsheets leave, such as an arm called Total."""
    try:
        back = read_table(read_text_file(path, 256 * MIB), path)
    except FairtrialError as error:
        yield f"`fairtrial report` will refuse this table: {error.cause}."
        return
    names = {name for trial in source.trials for name in (trial.arm, trial.task)}
    if changed := sorted(names - back.arms.keys() - back.tasks.keys()):
        yield f"These names will read back changed: {format_list(map(repr, changed))}."
