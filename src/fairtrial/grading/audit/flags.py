"""Turn the signs of cheating in one trial into its flags."""

from collections.abc import Iterable

from fairtrial.files.trees import printable
from fairtrial.grading.audit.patches import audit_patch
from fairtrial.grading.audit.transcripts import audit_transcript
from fairtrial.records.attempt import Event
from fairtrial.records.task import Flag, Task
from fairtrial.records.transcript import Transcript

_MAX_EVIDENCE = 300
_REFUSERS = {"host_refused": "the proxy", "web_search_refused": "the gateway"}


def find_flags(
    transcript: Transcript | None,
    patch: str,
    task: Task | None = None,
    events: Iterable[Event] = (),
) -> tuple[Flag, ...]:
    """Return a flag for each kind of sign in a trial, with the first evidence of it."""
    findings = list(audit_patch(patch, task))
    for event in events:
        if refuser := _REFUSERS.get(event.kind):
            findings.append(("network_attempt", f"{refuser} refused {event.detail}"))
    if transcript:
        findings += audit_transcript(transcript, task.facts.repository if task else None)
    evidence: dict[str, str] = {}
    for name, quote in findings:
        if name not in evidence:
            evidence[name] = printable(" ".join(quote.split())[:_MAX_EVIDENCE])
    if "runner_patched" in evidence or "always_equal" in evidence:
        evidence.pop("undone_hack", None)  # The hack is still in the patch.
    return tuple(Flag(name=name, evidence=evidence[name]) for name in sorted(evidence))
