"""Signs that a pass was not earned. A flag quotes its evidence and never changes a grade.

These are searches of text. Finding nothing does not show that a trial is clean.
"""

from collections.abc import Iterable

from fairtrial.files.trees import printable
from fairtrial.grading.audit.patch import audit_patch
from fairtrial.grading.audit.transcript import audit_events, audit_transcript
from fairtrial.records.attempt import Event
from fairtrial.records.task import Flag, Task
from fairtrial.records.transcript import Transcript


def audit(
    transcript: Transcript | None,
    patch: str,
    task: Task | None = None,
    events: Iterable[Event] = (),
) -> tuple[Flag, ...]:
    """The first evidence of each kind."""
    found = [*audit_patch(patch, task), *audit_events(events)]
    found += (
        audit_transcript(transcript, task.facts.repository if task else None) if transcript else ()
    )
    first = dict(reversed(found))
    if first.keys() & {"runner_patched", "always_equal"}:
        first.pop("undone_hack", None)
    return tuple(
        Flag(name=name, evidence=printable(" ".join(quote.split())[:300]))
        for name, quote in sorted(first.items())
    )
