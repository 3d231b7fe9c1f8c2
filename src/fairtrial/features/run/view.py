"""What `fairtrial run` prints when it ends: the scores so far, and what to do next."""

import shlex

from fairtrial.features.results import scorecard_view
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.scorecard import Scorecard, score
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.blocks import Block, Paragraph, next_step
from fairtrial.output.json import json_fields
from fairtrial.output.warnings import warning_blocks
from fairtrial.records.manifest import run_number
from fairtrial.running.execute import RunOutcome
from fairtrial.store.runs import Runs


def outcome_json(outcome: RunOutcome) -> dict[str, object]:
    """Return the document that `--json` prints."""
    return {
        "run": outcome.run.manifest.id,
        "ran": outcome.ran,
        "remaining": outcome.remaining,
        "halt": outcome.stop,
        **json_fields(_scorecard(outcome)),
    }


def outcome_blocks(outcome: RunOutcome, runs: Runs) -> list[Block]:
    """Return the run's headline scores, why it stopped, and the command to use next."""
    card = _scorecard(outcome)
    blocks = [*scorecard_view.headline_blocks(card), *warning_blocks(card.warnings)]
    if outcome.stop:
        blocks.append(Paragraph(f"Stopped: {outcome.stop.message}.", "strong"))
    elif not outcome.faulted and not outcome.ran:
        text = f"Run {outcome.run.manifest.id} is already complete; `--new` starts another."
        blocks.append(Paragraph(text, "strong"))
    return [*blocks, next_step(_advice(outcome, runs))]


def _scorecard(outcome: RunOutcome) -> Scorecard:
    return score(ResultsTable(read_run(outcome.run)))


def _advice(outcome: RunOutcome, runs: Runs) -> str:
    if outcome.stop and outcome.stop.kind == "budget":
        return "`fairtrial run --budget USD`, with a larger sum, resumes"
    if outcome.stop and outcome.stop.kind != "settled":
        return "`fairtrial run` goes on"
    if outcome.faulted:
        return "`fairtrial run` retries the trials that a fault ended"
    manifest = outcome.run.manifest
    is_latest = outcome.run.root == runs.find().root
    source = [] if is_latest else [run_number(manifest.id)]
    if manifest.contract.bar:
        return shlex.join(["fairtrial", "gate", *source])
    if len(manifest.arms) < 2:
        return shlex.join(["fairtrial", "trials", *source])
    baseline, candidate, *_ = manifest.arms
    pair = ["--baseline", baseline, "--candidate", candidate]
    return shlex.join(["fairtrial", "compare", *source, *pair])
