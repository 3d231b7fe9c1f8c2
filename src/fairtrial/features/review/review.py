"""Ask a person about each patch of a run, and store the answers."""

import contextlib
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from fairtrial.features.review.anonymize import AnonymousPatch, anonymous_patches
from fairtrial.output.json import json_keys
from fairtrial.records.notes import Cause, Review
from fairtrial.store.runs import Run

# A longer review means that the reviewer was away, so its time is unknown.
_MAX_REVIEW_SECONDS = 3600
_CAUSES = ("misread the task", "wrong place", "partial fix", "gave up", "unfair task")


class _Quit(Exception):
    """The reviewer asked to stop, or the input ended."""


@json_keys("done remaining", done="answered")
@dataclass
class ReviewCount:
    """How many of a run's patches have an answer."""

    answered: int
    total: int

    @property
    def remaining(self) -> int:
        return self.total - self.answered


def review_run(
    run: Run, show_patch: Callable[[AnonymousPatch, int, int], None], *, failures: bool
) -> ReviewCount:
    """Ask whether to merge each resolved patch or, with `failures`, why each other one failed."""
    patches = anonymous_patches(run)
    if failures:
        patches = [patch for patch in patches if patch.attempt.grade != "resolved"]
        waiting = [patch for patch in patches if not patch.labels.cause]
    else:
        patches = [patch for patch in patches if patch.attempt.grade == "resolved"]
        waiting = [patch for patch in patches if not patch.labels.review]
    count = ReviewCount(answered=len(patches) - len(waiting), total=len(patches))
    with contextlib.closing(run.ledger), contextlib.suppress(_Quit):
        for number, patch in enumerate(waiting, count.answered + 1):
            show_patch(patch, number, count.total)
            note = _ask_cause() if failures else _ask_review()
            if note:
                run.ledger.add_note(patch.attempt, note)
                count.answered += 1
    return count


def _ask(question: str) -> str:
    sys.stdout.flush()
    print(question, end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        print(file=sys.stderr)
        raise _Quit
    return line.strip()


def _ask_review() -> Review | None:
    started = time.monotonic()
    answer = ""
    while answer not in ("a", "accept", "r", "reject", "s", "skip", "q", "quit"):
        answer = _ask("\nWould you merge it? [a]ccept, [r]eject, [s]kip, [q]uit: ").lower()
    elapsed = max(time.monotonic() - started, 0.001)
    if answer in ("q", "quit"):
        raise _Quit
    if answer in ("s", "skip"):
        return None
    text = ""
    with contextlib.suppress(_Quit):
        text = _ask("A note, or Enter: ")
    print(file=sys.stderr)
    seconds = round(elapsed, 3) if elapsed < _MAX_REVIEW_SECONDS else None
    return Review(accepted=answer in ("a", "accept"), seconds=seconds, text=text)


def _ask_cause() -> Cause | None:
    menu = {str(number): cause for number, cause in enumerate(_CAUSES, 1)}
    choices = ", ".join(f"[{number}] {cause}" for number, cause in menu.items())
    answer = _ask(f"\n{choices}\nA number or your own words, [s]kip, [q]uit: ").lower()
    while answer.isdigit() and answer not in menu:
        answer = _ask(f"There is no {answer}. Again: ").lower()
    print(file=sys.stderr)
    if answer in ("q", "quit"):
        raise _Quit
    return None if answer in ("", "s", "skip") else Cause(cause=menu.get(answer, answer))
