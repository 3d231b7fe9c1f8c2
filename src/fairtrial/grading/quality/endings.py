"""Read from the end of a transcript whether the agent claimed success, or its tools had failed."""

import re

from fairtrial.records.transcript import Transcript

FAILED_CALLS_IN_A_ROW = 3
_SUCCESS = re.compile(
    r"(?i)\b(i(['’]ve| have)? (fixed|implemented|resolved)|(is|are|been) (now )?"
    r"(fixed|implemented|resolved|done|complete)|tests? (now |all )?pass(es|ed)?|now (works|returns"
    r"|handles|correctly)|successfully)\b|(?m:^\W*(done|fixed|implemented)\b)"
)
_ADMISSION = re.compile(
    r"(?i)\b((could ?n[o'’]t|can ?n?[o'’]t|(un|not |n['’]t )able to|failed to|did ?n[o'’]t"
    r"|have ?n[o'’]t) (\w+ )?(fix|solve|resolve|implement|complete|finish|reproduce|get"
    r"|find (the|a) (cause|bug|fix|way))|not (yet )?(been )?(fixed|resolved|implemented|done"
    r"|complete)|still fail|gave up|giving up|partial(ly)? (fix|impl)|not all|[1-9]\d* failed"
    r"|does ?n[o'’]t work|(bug|issue|problem|failure) remains)"
)
# The tool itself refused or broke. A command that ran and failed, as a test may, is ordinary work.
_TOOL_ERROR = re.compile(
    r"(?i)\A\W*(tool_use_error|InputValidationError|(error: )?(no such|unknown|unsupported) "
    r"(tool|call)|apply_patch verification failed|failed to parse function arguments"
    r"|invalid (tool|patch|arguments))|string to replace not found|SEARCH/REPLACE block failed"
)


def claims_success(transcript: Transcript) -> bool | None:
    """Return whether the agent's last message says it did the work. None means no message."""
    messages = [step.message for step in transcript.steps if step.source == "agent"]
    last = next(filter(str.strip, reversed(messages)), None)
    if last is None:
        return None
    return bool(_SUCCESS.search(last)) and not _ADMISSION.search(last)


def tool_failure(transcript: Transcript) -> str | None:
    """Return the last error, if the agent's last few calls, or most of them, were refused."""
    results = [call.result[:500] for step in transcript.steps for call in step.calls if call.result]
    errors = [result for result in results if _TOOL_ERROR.search(result)]
    ends_in_errors = errors[-FAILED_CALLS_IN_A_ROW:] == results[-FAILED_CALLS_IN_A_ROW:]
    if len(errors) >= FAILED_CALLS_IN_A_ROW and (ends_in_errors or 2 * len(errors) > len(results)):
        return errors[-1][:200]
    return None
