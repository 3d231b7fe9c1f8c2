"""A bundle's hashes, and its grades here against those stored."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from fairtrial.features.exchange.replay import ReplayResult
from fairtrial.output.blocks import Block, Paragraph, TableBlock, Verbatim, next_step, warnings
from fairtrial.output.format import plural

SHOWN = 20


def replay(done: ReplayResult, bundle: Path) -> Iterator[Block]:

    yield Paragraph(
        f"Run {done.run}: {plural(done.files, 'file')} and {plural(done.tasks, 'task')} match "
        "their hashes."
    )
    yield Verbatim(f"SHA-256 {done.sha256}")
    if done.agreed is None:
        yield Verbatim(
            f"Next, in an empty folder: fairtrial replay {shlex.quote(str(bundle.resolve()))}"
        )
        return
    odd = [*done.differences, *done.ungraded]
    said = f"The grades agree for {done.agreed:,} of {plural(done.agreed + len(odd), 'trial')}"
    if done.differences:
        said += f"; {len(done.differences):,} came out differently"
    if done.ungraded:
        said += f"; {len(done.ungraded):,} could not be checked here"
    yield Paragraph(f"{said}.", "strong")
    if odd:
        rows = [[r.arm, r.task, str(r.trial), r.stored or "", r.fresh] for r in odd[:SHOWN]]
        yield TableBlock(["arm", "task", "trial", "stored", "here"], rows, "llrll")
    if odd[SHOWN:]:
        yield Paragraph("`--json` lists them all.", "quiet")
    causes = {row.task: f"{row.task}: {row.detail}" for row in done.ungraded}
    yield from warnings([*list(causes.values())[:5], *done.warnings])
    yield next_step(f"`fairtrial report`, or `{done.run_again}` to run the agents again")
