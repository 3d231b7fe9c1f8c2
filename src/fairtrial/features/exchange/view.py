"""What `export` and `replay` print."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from fairtrial.features.exchange.export import ExportResult
from fairtrial.features.exchange.replay import ReplayResult
from fairtrial.output.blocks import Block, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import plural
from fairtrial.output.warnings import warning_blocks

_MAX_ROWS = 20
_MAX_CAUSES = 5
_NEXT_LABELS = {
    "bundle": "Next, in an empty folder",
    "predictions": "Next, after `fairtrial export swebench-instances`",
}


def export_blocks(result: ExportResult) -> Iterator[Block]:
    """Yield what was written, and the command that opens it."""
    trials = "" if result.trials is None else f"{plural(result.trials, 'trial')} of "
    yield Paragraph(f"Wrote {trials}{plural(result.tasks, 'task')} to {result.path}", "strong")
    if result.sha256:
        yield Verbatim(f"SHA-256 {result.sha256}")
    yield from warning_blocks(result.warnings)
    yield Verbatim(f"{_NEXT_LABELS.get(result.format, 'Next')}: {result.next}")


def replay_blocks(result: ReplayResult, bundle: Path) -> Iterator[Block]:
    """Yield a bundle's hash, and how its grades here compare with the stored ones."""
    contents = f"{plural(result.files, 'file')} and {plural(result.tasks, 'task')}"
    yield Paragraph(f"Run {result.run}: {contents} match their hashes.")
    yield Verbatim(f"SHA-256 {result.sha256}")
    if result.agreed is None:
        command = shlex.join(["fairtrial", "replay", str(bundle.resolve())])
        yield Verbatim(f"{_NEXT_LABELS['bundle']}: {command}")
        return
    unconfirmed = [*result.differences, *result.ungraded]
    total = result.agreed + len(unconfirmed)
    summary = f"The grades agree for {result.agreed:,} of {plural(total, 'trial')}"
    if result.differences:
        summary += f"; {len(result.differences):,} came out differently"
    if result.ungraded:
        summary += f"; {len(result.ungraded):,} could not be checked here"
    yield Paragraph(f"{summary}.", "strong")
    rows = [[t.arm, t.task, str(t.trial), t.stored or "", t.fresh] for t in unconfirmed]
    if rows:
        yield TableBlock(["arm", "task", "trial", "stored", "here"], rows[:_MAX_ROWS], "llrll")
    if len(rows) > _MAX_ROWS:
        yield Paragraph("`--json` lists them all.", "quiet")
    causes = {trial.task: f"{trial.task}: {trial.detail}" for trial in result.ungraded}
    for cause in list(causes.values())[:_MAX_CAUSES]:
        yield Paragraph(cause, "warning")
    yield from warning_blocks(result.warnings)
    yield next_step(f"`fairtrial report`, or `{result.run_again}` to run the agents again")
