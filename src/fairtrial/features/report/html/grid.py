"""The data behind the task × arm grid. Each task's trials are packed until a cell is opened."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fairtrial.features.results.source import Trial, TrialArtifacts
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.trials.view import outcome_of, trial_detail
from fairtrial.output.blocks import (
    Block,
    Heading,
    Paragraph,
    TableBlock,
    Verbatim,
    without_control_characters,
)

MOST_TASKS, MOST_TRIALS = 2_000, 100_000
# Characters of patches, transcripts and logs in one page, before packing.
MOST_TEXT = 80_000_000


def grid_data(table: ResultsTable, arms: Sequence[str], redact: bool) -> dict[str, object]:
    """Tasks on which the arms differ most come first, or easy ones first in a large table."""
    passes, trials = np.zeros((2, len(arms), len(table.tasks)), int)
    for row, name in enumerate(arms):
        counts = table.arms[name].counts
        passes[row, counts.tasks], trials[row, counts.tasks] = counts.passes, counts.trials
    shares = np.ma.masked_invalid(np.where(trials, passes, np.nan) / np.maximum(trials, 1))
    is_wide = len(arms) > 12
    ease, spread = shares.mean(0).filled(0), (shares.max(0) - shares.min(0)).filled(0)
    order = np.lexsort((-ease, -spread * (not is_wide)))[:MOST_TASKS]
    names = [table.tasks[place] for place in order]
    count = int(trials[:, order].sum())
    by_task: dict[str, list[tuple[int, Trial]]] = defaultdict(list)
    for row, name in enumerate(arms if count <= MOST_TRIALS else ()):
        for trial in table.arms[name].rows:
            by_task[trial.task].append((row, trial))
    room = MOST_TEXT // max(1, 3 * count)
    return {
        "wide": is_wide,
        "opens": count <= MOST_TRIALS,
        "arms": [without_control_characters(name) for name in arms],
        "tasks": [without_control_characters(name) for name in names],
        "categories": [
            without_control_characters(table.source.tasks[name].category or "") for name in names
        ],
        "passes": passes[:, order].tolist(),
        "trials": trials[:, order].tolist(),
        "flagged": [sorted({row for row, t in by_task[name] if t.is_suspect}) for name in names],
        "packed": [_packed(by_task[name], room, redact) for name in names],
    }


def _packed(trials: Sequence[tuple[int, Trial]], room: int, redact: bool) -> str:
    views: dict[int, list[object]] = defaultdict(list)
    for row, trial in trials:
        work = trial.work() if trial.work and not redact else TrialArtifacts()
        blocks = [_plain(block, room) for block in trial_detail(trial, work)]
        views[row].append([f"Trial {trial.trial}: {outcome_of(trial)}", trial.resolved, blocks[1:]])
    return base64.b64encode(gzip.compress(json.dumps(views).encode(), 6, mtime=0)).decode()


def _plain(block: Block, room: int) -> list[object]:
    match block:
        case Heading(text):
            return ["heading", without_control_characters(text)]
        case TableBlock(_, rows):
            return ["facts", [[without_control_characters(cell) for cell in row] for row in rows]]
        case Verbatim(text, is_diff):
            if (over := len(text) - room) > 0:
                gap = (
                    f"\n\n… {over:,} characters are left out; `fairtrial trials show` has them …\n"
                    "\n"
                )
                text = text[: room // 2] + gap + text[-room // 2 :]
            return ["diff" if is_diff else "text", without_control_characters(text)]
    return ["note", without_control_characters(block.text) if isinstance(block, Paragraph) else ""]
