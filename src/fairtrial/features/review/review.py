"""Hide which arm made each patch of a run, ask a person about it, and store the answers."""

import contextlib
import re
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from typing import TextIO

from fairtrial.files.trees import text_of
from fairtrial.output.blocks import Block, Heading, Paragraph, Verbatim, next_step
from fairtrial.output.json import json_keys
from fairtrial.output.terminal import draw
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.notes import Cause, Labels, Review
from fairtrial.store.runs import Run

_SIGNATURE = re.compile(
    r"(?i)\b((?:generated|written|co-authored|created)[ -](?:by|with):? )\[?(?:claude|codex|"
    r"gemini|gpt|aider|opencode)[^\n]*"
)
# A shorter model name may be an ordinary word of the code.
_MIN_HIDDEN_NAME = 5
# A longer review means that the reviewer was away, so its time is unknown.
_MAX_REVIEW_SECONDS = 3600
_CAUSES = ("misread the task", "wrong place", "partial fix", "gave up", "unfair task")


@dataclass(frozen=True)
class AnonymousPatch:
    """One trial's work, as a reviewer or a judge may see it."""

    run: Run
    attempt: Attempt
    labels: Labels

    @property
    def prompt(self) -> str:
        return self.run.task(self.attempt.task).prompt

    @cached_property
    def text(self) -> str:
        """The patch, with agents' signatures and the arms' model names hidden."""
        redactor = self.run.redactor(self.run.task(self.attempt.task))
        text = _SIGNATURE.sub(r"\1[hidden]", text_of(redactor.patch(self.run.patch(self.attempt))))
        for arm in self.run.manifest.arms.values():
            model = arm.settings.model
            if model and len(model) >= _MIN_HIDDEN_NAME:
                text = text.replace(model, "[hidden]")
        return text


def anonymous_patches(run: Run) -> list[AnonymousPatch]:
    """Return the counted trials' patches, shuffled the same way each time."""
    patches = [
        AnonymousPatch(run, history.counted, history.labels or Labels())
        for history in run.histories()
        if history.counted
    ]
    seed = run.manifest.contract.seed
    return sorted(patches, key=lambda patch: digest(run.manifest.id, seed, patch.attempt.key))


class _Quit(Exception):
    """The reviewer asked to stop, or the input ended."""


@json_keys("done remaining", done="answered")
@dataclass
class ReviewCount:
    """How many of a run's patches have an answer, and how many have none."""

    answered: int
    remaining: int


def review_run(run: Run, stream: TextIO, *, failures: bool) -> ReviewCount:
    """Ask whether to merge each resolved patch or, with `failures`, why each other one failed."""
    patches = anonymous_patches(run)
    if failures:
        patches = [patch for patch in patches if patch.attempt.grade != "resolved"]
        waiting = [patch for patch in patches if not patch.labels.cause]
    else:
        patches = [patch for patch in patches if patch.attempt.grade == "resolved"]
        waiting = [patch for patch in patches if not patch.labels.review]
    count = ReviewCount(answered=len(patches) - len(waiting), remaining=len(waiting))
    with contextlib.closing(run.ledger), contextlib.suppress(_Quit):
        for number, patch in enumerate(waiting, count.answered + 1):
            draw([Heading(f"{number} of {len(patches)}"), *_patch_blocks(patch)], stream)
            note = _ask_cause() if failures else _ask_review()
            if note:
                run.ledger.add_note(patch.attempt, note)
                count.answered += 1
                count.remaining -= 1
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


def _patch_blocks(patch: AnonymousPatch) -> list[Block]:
    """Return what a reviewer sees of a trial: the prompt, the patch, and how it failed."""
    diff = Verbatim(patch.text or "(no change)", is_diff=True)
    blocks: list[Block] = [Verbatim(patch.prompt), diff]
    if patch.attempt.grade != "resolved":
        detail = patch.attempt.grading.detail if patch.attempt.grading else "not graded"
        blocks.append(Paragraph(f"{patch.attempt.stop}; {detail}"))
    return blocks


def reviewed_blocks(count: ReviewCount, *, failures: bool) -> list[Block]:
    """Return how far a review has come."""
    state = "unresolved trials are tagged" if failures else "resolved patches are reviewed"
    summary = Paragraph(
        f"{count.answered} of {count.answered + count.remaining} {state}.", "strong"
    )
    return [summary, next_step("fairtrial report")]
