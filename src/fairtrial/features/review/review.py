"""Hide which arm made each patch of a run, ask a person about it, and store the answers."""

import contextlib
import random
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TextIO

from fairtrial.files.diffs import file_diffs
from fairtrial.files.trees import text_of
from fairtrial.output.blocks import Block, Heading, Paragraph, Verbatim, next_step
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.terminal import draw
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.manifest import run_number
from fairtrial.records.notes import Cause, Labels, Review
from fairtrial.records.task import TEST_WRITING, Task
from fairtrial.selection.patches import require_patches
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
        return _without_makers(self.run, text_of(redactor.patch(self.run.patch(self.attempt))))


def _without_makers(run: Run, patch: str) -> str:
    text = _SIGNATURE.sub(r"\1[hidden]", patch)
    for arm in run.manifest.arms.values():
        model = arm.settings.model
        if model and len(model) >= _MIN_HIDDEN_NAME:
            text = text.replace(model, "[hidden]")
    return text


def anonymous_patches(run: Run) -> list[AnonymousPatch]:
    """Return the counted trials' patches, shuffled the same way each time."""
    require_patches(run.manifest, "reviewed", Progress())
    patches = [
        AnonymousPatch(run, history.counted, history.labels or Labels())
        for history in run.histories()
        if history.counted and history.counted.has_patch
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


class _GoBack(Exception):
    """The reviewer asked to answer the patch before again."""


class _Question(NamedTuple):
    """A patch to show, whether it has an answer, and how to store one."""

    show: Callable[[], list[Block]]
    is_answered: bool
    store: Callable[[Any], None]


def review_run(
    run: Run, stream: TextIO, *, failures: bool, references: bool = False, revise: bool = False
) -> ReviewCount:
    """Ask whether to merge each resolved patch or, with `failures`, why each other one failed.

    With `references`, the reference fixes are mixed in. With `revise`, answered ones come again.
    """
    questions = _questions(run, failures=failures, references=references)
    answered = {number for number, question in enumerate(questions) if question.is_answered}
    waiting = [number for number in range(len(questions)) if (number in answered) == revise]
    shown_before = 0 if revise else len(answered)
    position = 0
    with contextlib.closing(run.ledger), contextlib.suppress(_Quit):
        while position < len(waiting):
            question = questions[waiting[position]]
            title = f"{shown_before + position + 1} of {shown_before + len(waiting)}"
            draw([Heading(title), *question.show()], stream)
            try:
                note = _ask_cause() if failures else _ask_review()
            except _GoBack:
                position = max(0, position - 1)
                continue
            if note:
                question.store(note)
                answered.add(waiting[position])
            position += 1
    return ReviewCount(answered=len(answered), remaining=len(questions) - len(answered))


def _questions(run: Run, *, failures: bool, references: bool) -> list[_Question]:
    patches = [p for p in anonymous_patches(run) if (p.attempt.grade != "resolved") == failures]
    questions = [
        _Question(
            partial(_patch_blocks, patch),
            bool(patch.labels.cause if failures else patch.labels.review),
            partial(run.ledger.add_note, patch.attempt),
        )
        for patch in patches
    ]
    reviewed = run.reference_reviews()
    rng = random.Random(f"{run.manifest.id} {run.manifest.contract.seed}")
    for name in sorted({patch.attempt.task for patch in patches}) if references else ():
        if (task := run.task(name)).fix:
            store = partial(run.add_reference_review, name)
            question = _Question(partial(_reference_blocks, run, task), name in reviewed, store)
            questions.insert(rng.randint(0, len(questions)), question)
    return questions


def _reference_blocks(run: Run, task: Task) -> list[Block]:
    """Return a task's reference as an agent's patch would look: with tests, sorted by path."""
    patch = task.tests + (b"" if task.facts.kind == TEST_WRITING else task.fix or b"")
    files = [file.text for file in file_diffs(run.redactor(task).patch(patch))]
    return [
        Verbatim(task.prompt),
        Verbatim(_without_makers(run, "".join(sorted(files))), is_diff=True),
    ]


def _ask(question: str) -> str:
    sys.stdout.flush()
    print(question, end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        print(file=sys.stderr)
        raise _Quit
    return line.strip()


def _ask_choice(question: str) -> str:
    """Return an answer in lower case, unless it is to quit or to go back."""
    answer = _ask(question).lower()
    if answer in ("q", "quit"):
        raise _Quit
    if answer in ("b", "back"):
        raise _GoBack
    return answer


def _ask_review() -> Review | None:
    started = time.monotonic()
    answer = ""
    while answer not in ("a", "accept", "r", "reject", "s", "skip"):
        answer = _ask_choice("\nWould you merge it? [a]ccept, [r]eject, [s]kip, [b]ack, [q]uit: ")
    elapsed = max(time.monotonic() - started, 0.001)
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
    answer = _ask_choice(f"\n{choices}\nA number or your own words, [s]kip, [b]ack, [q]uit: ")
    while answer.isdigit() and answer not in menu:
        answer = _ask_choice(f"There is no {answer}. Again: ")
    print(file=sys.stderr)
    return None if answer in ("", "s", "skip") else Cause(cause=menu.get(answer, answer))


def _patch_blocks(patch: AnonymousPatch) -> list[Block]:
    """Return what a reviewer sees of a trial: the prompt, the patch, and how it failed."""
    diff = Verbatim(patch.text or "(no change)", is_diff=True)
    blocks: list[Block] = [Verbatim(patch.prompt), diff]
    if patch.attempt.grade != "resolved":
        detail = patch.attempt.grading.detail if patch.attempt.grading else "not graded"
        blocks.append(Paragraph(f"{patch.attempt.stop}; {detail}"))
    return blocks


def reviewed_blocks(count: ReviewCount, run: Run, *, failures: bool) -> list[Block]:
    """Return how far a review has come."""
    state = "unresolved trials are tagged" if failures else "resolved patches are reviewed"
    summary = Paragraph(
        f"{count.answered} of {count.answered + count.remaining} {state}.", "strong"
    )
    return [summary, next_step(f"fairtrial report {run_number(run.manifest.id)}")]
