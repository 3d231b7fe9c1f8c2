"""The trials that are under way: a list of them, and one of them step by step."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairtrial.errors import FairtrialError
from fairtrial.features.results.own_runs import artifacts_of
from fairtrial.features.trials.detail import indented
from fairtrial.features.trials.trials import find_in_run
from fairtrial.files.redaction import Redactor
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim
from fairtrial.output.format import dollars, duration, plural, shortened
from fairtrial.output.json import json_keys
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt, TrialKey
from fairtrial.records.base import now
from fairtrial.store.latest_steps import LATEST_STEPS, LatestStep, latest_steps, read_latest_steps
from fairtrial.store.runs import Run

POLL_SECONDS = 0.3
_ACTION_WIDTH = 40
_UNDER_WAY = ("running", "worked")


@json_keys("arm task trial seconds turns cost_usd last_action")
@dataclass(frozen=True)
class TrialUnderWay:
    """How far a trial has got."""

    arm: str
    task: str
    trial: int
    seconds: float
    turns: int
    cost_usd: float | None
    last_action: str


def trials_under_way(project: Project, run: Run) -> list[TrialUnderWay]:
    """Return a run's trials that have begun and not ended. A run that was killed has none."""
    if not project.is_locked("run"):
        return []
    return [
        TrialUnderWay(
            *attempt.key,
            seconds=(now() - attempt.started).total_seconds(),
            turns=attempt.metering.usage.requests,
            cost_usd=attempt.metering.cost_usd,
            last_action="being graded" if state == "worked" else _last_action(run, attempt),
        )
        for attempt, state in run.ledger.attempts()
        if state in _UNDER_WAY
    ]


def _last_action(run: Run, attempt: Attempt) -> str:
    steps = read_latest_steps(run.read(attempt, LATEST_STEPS))
    if not steps:
        return "no reply from its model yet"
    last = steps[-1]
    return " ".join((last.calls[-1][0] if last.calls else last.message).split())


def under_way_blocks(trials: Sequence[TrialUnderWay]) -> list[Block]:
    """Return the table of trials under way."""
    rows = [
        [
            *(each.arm, each.task, str(each.trial), duration(each.seconds), str(each.turns)),
            dollars(each.cost_usd) if each.turns else "-",
            shortened(each.last_action, _ACTION_WIDTH),
        ]
        for each in trials
    ]
    headers = ["arm", "task", "#", "time", "turns", "cost", "last action"]
    return [Heading("Under way"), TableBlock(headers, rows, "llrrrrl")]


def follow(project: Project, run: Run, words: Sequence[str]) -> Iterator[list[Block]]:
    """Yield a trial's steps as they come, and then its grade. With no words, any under way."""
    key = _trial_to_follow(project, run, words)
    yield [Heading(f"{key.arm} on {key.task}, trial {key.trial}")]
    shown: set[tuple[int, ...]] = set()
    while True:
        is_alive = project.is_locked("run")
        *_, (attempt, state) = run.ledger.attempts(key)
        steps = read_latest_steps(run.read(attempt, LATEST_STEPS))
        if state != "running" and (transcript := artifacts_of(run, key).transcript):
            steps = latest_steps(transcript.steps, Redactor(), len(transcript.steps))
        if lines := list(_new_lines(steps, attempt.number, shown)):
            yield [Verbatim("\n".join(lines))]
        if state not in _UNDER_WAY or not is_alive:
            break
        time.sleep(POLL_SECONDS)
    grading, metering = attempt.grading, attempt.metering
    outcome = f"{grading.grade}: {grading.detail}" if grading else attempt.stop or "interrupted"
    used = f"{plural(metering.usage.requests, 'turn')}, costing {dollars(metering.cost_usd)}"
    yield [Paragraph(f"It ended as {outcome}, after {used}.", "strong")]


def _trial_to_follow(project: Project, run: Run, words: Sequence[str]) -> TrialKey:
    under_way = [TrialKey(t.arm, t.task, t.trial) for t in trials_under_way(project, run)]
    if not (words or under_way):
        raise FairtrialError("no trial is under way", "`fairtrial trials` lists those that ended.")
    return find_in_run(run, words, first=under_way).key


def _new_lines(
    steps: Sequence[LatestStep], attempt: int, shown: set[tuple[int, ...]]
) -> Iterator[str]:
    """Yield the lines that have not been shown, and add them to those that have."""
    for step in steps:
        parts = [f"{step.turn}. " + indented(step.message or "(no text)", False).lstrip()]
        parts += [indented(f"> {call}", False) for call, _ in step.calls]
        parts += [indented(result or "", False, depth=5) for _, result in step.calls]
        for index, part in enumerate(parts):
            if part and (attempt, step.turn, index) not in shown:
                shown.add((attempt, step.turn, index))
                yield part
