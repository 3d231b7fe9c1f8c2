"""The latest steps of an attempt under way. The file goes when its transcript is stored."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from fairtrial.files.redaction import Redactor
from fairtrial.output.format import shortened
from fairtrial.records.transcript import Step

LATEST_STEPS = "latest-steps.json"
# The file is written after every reply, so it must stay small however long the trial is.
_MOST_STEPS = 10
_LONGEST_TEXT = 2000


class LatestStep(NamedTuple):
    """One turn of an agent: what it said, and each of its calls with the result, if one came."""

    turn: int
    message: str
    calls: Sequence[tuple[str, str | None]]


def latest_steps(
    steps: Sequence[Step], redactor: Redactor, most: int = _MOST_STEPS
) -> list[LatestStep]:
    """Return an agent's last few turns, shortened and without secrets."""

    def clean(text: str) -> str:
        return shortened(redactor.text(text), _LONGEST_TEXT)

    turns = list(enumerate((step for step in steps if step.source == "agent"), 1))
    return [
        LatestStep(
            turn,
            clean(step.message),
            [(clean(call.summary), call.result and clean(call.result)) for call in step.calls],
        )
        for turn, step in turns[-most:]
    ]


def write_latest_steps(steps: Sequence[Step], redactor: Redactor) -> bytes:
    """Return the content of the file."""
    return json.dumps(latest_steps(steps, redactor)).encode()


def read_latest_steps(data: bytes | None) -> list[LatestStep]:
    """Return the steps in the file, or none if there is no file."""
    return [LatestStep(*step) for step in json.loads(data or b"[]")]
