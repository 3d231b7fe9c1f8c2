from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from fairtrial.commandline.options import AsJson, RunName, current_project, show, show_json

if TYPE_CHECKING:
    from fairtrial.records.notes import Note

# Longer than this, the reviewer was away, and the time is unknown.
LONGEST_REVIEW = 3600
CAUSES = ("misread the task", "wrong place", "partial fix", "gave up", "unfair task")


def review(
    run: RunName = None,
    failures: Annotated[
        bool, typer.Option("--failures", help="Tag unresolved trials with a cause.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Accept or reject resolved patches yourself, blind to the arm.

    \b
    Examples:
      fairtrial review
      fairtrial review --failures

    Each answer is saved at once. Quit at any time, and run it again to go on.
    """
    import contextlib

    from fairtrial.features.results.load import find_run
    from fairtrial.features.review.anonymize import anonymous_patches
    from fairtrial.output.blocks import Block, Heading, Paragraph, Verbatim, next_step

    stored = find_run(current_project(), run)
    items = [
        item for item in anonymous_patches(stored) if (item.attempt.grade == "resolved") != failures
    ]
    waiting = [
        item for item in items if not (item.labels.cause if failures else item.labels.review)
    ]
    done = len(items) - len(waiting)
    with contextlib.closing(stored.ledger), contextlib.suppress(EOFError):
        for place, item in enumerate(waiting, done + 1):
            grading = item.attempt.grading
            blocks: list[Block] = [
                Heading(f"{place} of {len(items)}"),
                Verbatim(item.prompt),
                Verbatim(item.patch or "(no change)", is_diff=True),
            ]
            if failures:
                detail = grading.detail if grading else "not graded"
                blocks.append(Paragraph(f"{item.attempt.stop}; {detail}"))
            show(blocks, aside=as_json)
            if note := _ask_cause() if failures else _ask_review():
                stored.ledger.add(item.attempt, note)
                done += 1
    if as_json:
        return show_json({"done": done, "remaining": len(items) - done})
    what = "unresolved trials are tagged" if failures else "resolved patches are reviewed"
    return show(
        [Paragraph(f"{done} of {len(items)} {what}.", "strong"), next_step("fairtrial report")]
    )


def _ask(question: str) -> str:
    sys.stdout.flush()
    print(question, end="", file=sys.stderr, flush=True)
    if not (line := sys.stdin.readline()):
        print(file=sys.stderr)
        raise EOFError
    return line.strip()


def _ask_review() -> Note | None:
    import contextlib
    import time

    from fairtrial.records.notes import Review

    started, answer = time.monotonic(), ""
    while answer not in ("a", "accept", "r", "reject", "s", "skip", "q", "quit"):
        answer = _ask("\nWould you merge it? [a]ccept, [r]eject, [s]kip, [q]uit: ").lower()
    seconds, text = max(time.monotonic() - started, 0.001), ""
    if answer[0] == "q":
        raise EOFError
    if answer[0] == "s":
        return None
    with contextlib.suppress(EOFError):
        text = _ask("A note, or Enter: ")
    print(file=sys.stderr)
    return Review(
        accepted=answer[0] == "a",
        seconds=round(seconds, 3) if seconds < LONGEST_REVIEW else None,
        text=text,
    )


def _ask_cause() -> Note | None:
    from fairtrial.records.notes import Cause

    menu = {str(number): cause for number, cause in enumerate(CAUSES, 1)}
    listed = ", ".join(f"[{number}] {cause}" for number, cause in menu.items())
    answer = _ask(f"\n{listed}\nA number or your own words, [s]kip, [q]uit: ").lower()
    while answer.isdigit() and answer not in menu:
        answer = _ask(f"There is no {answer}. Again: ").lower()
    print(file=sys.stderr)
    if answer in ("q", "quit"):
        raise EOFError
    return None if answer in ("", "s", "skip") else Cause(cause=menu.get(answer, answer))
