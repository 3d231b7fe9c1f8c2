"""The data from which page.js draws the grid of arms and tasks, and opens each trial."""

import base64
import dataclasses
import gzip
import itertools
import json
import shlex
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fairtrial.features.results.source import Trial, TrialArtifacts
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.trials.detail import detail_blocks, outcome_of
from fairtrial.grading.core.report import abridged
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, escape_controls
from fairtrial.output.format import shortened

MAX_TASKS = 2_000
MAX_TRIALS = 100_000
MAX_ARMS_AS_COLUMNS = 12
MAX_TEXT = 80_000_000  # Characters in one page, before packing.
_LONG_TEXTS_IN_TRIAL = 3  # A patch, a transcript and a log.
_TITLE_WIDTH = 90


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
    packs = [_pack(by_task[task], max_length, redact) for task in tasks]
    return {
        "wide": is_wide,
        "opens": cells_open,
        "arms": list(map(escape_controls, arms)),
        "tasks": list(map(escape_controls, tasks)),
        "categories": [escape_controls(table.source.tasks[task].category or "") for task in tasks],
        "passes": passes[:, order].tolist(),
        "trials": trials[:, order].tolist(),
        "flagged": list(map(sorted, flagged)),
        "titles": [title for title, _ in packs],
        "packed": [packed for _, packed in packs],
    }


def _pack(trials: Sequence[tuple[int, Trial]], max_length: int, redact: bool) -> tuple[str, str]:
    """Return one task's title, and its trials by their arm's row, as JSON in gzip in base64."""
    views: dict[int, list[object]] = defaultdict(list)
    title = ""
    for row, trial in trials:
        read = trial.read_artifacts
        artifacts = _worth_reading(trial, read()) if read and not redact else TrialArtifacts()
        title = title or artifacts.prompt.strip().partition("\n")[0].lstrip("# ")
        _heading, *blocks = detail_blocks(trial, artifacts, full=True)
        body = [_block_json(block, max_length) for block in blocks]
        if any(isinstance(block, Verbatim) and len(block.text) > max_length for block in blocks):
            command = shlex.join([trial.arm, trial.task, str(trial.trial)])
            note = f"Some text was too long for this page: fairtrial trials show --full {command}"
            body.append(_block_json(Paragraph(note, "quiet"), max_length))
        views[row].append([trial.trial, outcome_of(trial), trial.resolved, body])
    packed = gzip.compress(json.dumps(views).encode(), compresslevel=6, mtime=0)
    return escape_controls(shortened(title, _TITLE_WIDTH)), base64.b64encode(packed).decode()


def _worth_reading(trial: Trial, artifacts: TrialArtifacts) -> TrialArtifacts:
    """Leave out the system prompt, and a log that only repeats the transcript."""
    transcript = artifacts.transcript
    steps = transcript.steps if transcript else ()
    steps = list(itertools.dropwhile(lambda step: step.source != "agent", steps))
    return artifacts._replace(
        transcript=transcript and dataclasses.replace(transcript, steps=steps),
        log=artifacts.log if not steps or trial.stop == "crashed" else "",
    )


def _block_json(block: Block, max_length: int) -> list[object]:
    match block:
        case Heading(text):
            return ["heading", escape_controls(text)]
        case TableBlock(_, rows):
            return ["facts", [list(map(escape_controls, row)) for row in rows]]
        case Verbatim(text, is_diff):
            return ["diff" if is_diff else "text", escape_controls(abridged(text, max_length))]
        case Paragraph(text, tone):
            return ["cause" if tone == "strong" else "note", escape_controls(text)]
    return ["note", ""]
