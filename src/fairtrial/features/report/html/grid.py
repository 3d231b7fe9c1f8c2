"""The data behind the task × arm grid. Each task's trials are packed until a cell is opened."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fairtrial.features.results.source import Trial, TrialArtifacts
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.trials.view import detail_blocks, outcome_of
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, escape_controls

MAX_TASKS = 2_000
MAX_TRIALS = 100_000
MAX_ARMS_AS_COLUMNS = 12
MAX_TEXT = 80_000_000  # Characters in one page, before packing.
_LONG_TEXTS_IN_TRIAL = 3  # A patch, a transcript and a log.


def grid_data(table: ResultsTable, arms: Sequence[str], redact: bool) -> dict[str, object]:
    """Return the data for page.js. Tasks on which arms differ most come first, then easy ones."""
    passes, trials = np.zeros((2, len(arms), len(table.tasks)), int)
    for row, arm in enumerate(arms):
        counts = table.arms[arm].counts
        passes[row, counts.tasks] = counts.passes
        trials[row, counts.tasks] = counts.trials
    shares = np.ma.masked_where(trials == 0, passes / np.maximum(trials, 1))
    ease = shares.mean(axis=0).filled(0)
    spread = (shares.max(axis=0) - shares.min(axis=0)).filled(0)
    is_wide = len(arms) > MAX_ARMS_AS_COLUMNS
    order = np.lexsort([-ease] if is_wide else [-ease, -spread])[:MAX_TASKS]
    tasks = [table.tasks[index] for index in order]
    trial_count = int(trials[:, order].sum())
    cells_open = trial_count <= MAX_TRIALS
    by_task: dict[str, list[tuple[int, Trial]]] = defaultdict(list)
    if cells_open:
        for row, arm in enumerate(arms):
            for trial in table.arms[arm].rows:
                by_task[trial.task].append((row, trial))
    flagged = [{row for row, trial in by_task[task] if trial.is_suspect} for task in tasks]
    max_length = MAX_TEXT // max(1, _LONG_TEXTS_IN_TRIAL * trial_count)
    return {
        "wide": is_wide,
        "opens": cells_open,
        "arms": list(map(escape_controls, arms)),
        "tasks": list(map(escape_controls, tasks)),
        "categories": [escape_controls(table.source.tasks[task].category or "") for task in tasks],
        "passes": passes[:, order].tolist(),
        "trials": trials[:, order].tolist(),
        "flagged": list(map(sorted, flagged)),
        "packed": [_pack(by_task[task], max_length, redact) for task in tasks],
    }


def _pack(trials: Sequence[tuple[int, Trial]], max_length: int, redact: bool) -> str:
    """Return one task's trials by their arm's row, as JSON in gzip in base64."""
    views: dict[int, list[object]] = defaultdict(list)
    for row, trial in trials:
        artifacts = (
            trial.read_artifacts() if trial.read_artifacts and not redact else TrialArtifacts()
        )
        _heading, *blocks = detail_blocks(trial, artifacts)
        body = [_block_json(block, max_length) for block in blocks]
        views[row].append([f"Trial {trial.trial}: {outcome_of(trial)}", trial.resolved, body])
    packed = gzip.compress(json.dumps(views).encode(), compresslevel=6, mtime=0)
    return base64.b64encode(packed).decode()


def _block_json(block: Block, max_length: int) -> list[object]:
    match block:
        case Heading(text):
            return ["heading", escape_controls(text)]
        case TableBlock(_, rows):
            return ["facts", [list(map(escape_controls, row)) for row in rows]]
        case Verbatim(text, is_diff):
            excess = len(text) - max_length
            if excess > 0:
                note = f"… {excess:,} characters are left out; `fairtrial trials show` has them …"
                text = f"{text[: max_length // 2]}\n\n{note}\n\n{text[-max_length // 2 :]}"
            return ["diff" if is_diff else "text", escape_controls(text)]
    return ["note", escape_controls(block.text) if isinstance(block, Paragraph) else ""]
