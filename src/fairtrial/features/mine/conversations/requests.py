"""Split a conversation into what the person asked for, each with the edits that followed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from fairtrial.features.mine.conversations.files import Conversation, time_of
from fairtrial.features.mine.conversations.secrets import secrets_in, without_secrets
from fairtrial.records.transcript import ToolCall

# Programs put their own notes into the person's turns, in tags.
_PROGRAM_TAG = r"system-reminder|command-\w+|local-command-\w+|ide_\w+|\w+_(?:context|instructions)"
_PROGRAM_TEXT = re.compile(
    rf"(?s)<({_PROGRAM_TAG}|turn_aborted|bash-\w+|task-notification)\b.*?</\1>"
    r"|\A# AGENTS\.md instructions.*"
)
_APPROVAL = re.compile(
    r"(?i)(\W*\b(y|yes|yep|ok(ay)?|sure|please|thanks|go (on|ahead)|continue|proceed"
    r"|do it|good))+\W*"
)
_CORRECTION = re.compile(
    r"(?i)\A\W*(?:(?:no|nope|wrong|wait|stop)\s*(?:[,.!:;-]|\Z)|not (?:quite|like|what|that)"
    r"|(?:undo|revert|don['’]?t do) (?:that|this|it|your)|request interrupted|why did you)"
    r"|\b(?:that|this|it)(?:['’]s| is| was) (?:still )?(?:wrong|incorrect|not (?:right|what))"
    r"|\b(?:that|it) (?:still )?(?:did|does)(?:n['’]t| not) (?:work|fix|help)|\bthat broke"
    r"|\byou(?:['’]ve| have)? (?:forgot|missed|broke|ignored|didn['’]t|shouldn['’]t)"
    r"|\bstill (?:fail|broken|wrong|crash|does(?:n['’]t| not)|get|see|not)"
)
_EDITING_TOOL = re.compile(r"(?i)edit|write|patch|create|replace")
_EDITING_COMMAND = re.compile(
    r"apply_patch|\b(?:sed|perl) [^|\n]*-\w*i|\btee\b|write_text|[^2&=-]>>? *[\w./]"
)


@dataclass
class Request:
    """One thing that a person asked for. `edits` is the text of the agent's edits for it."""

    conversation: Conversation
    text: str
    start: datetime | None
    end: datetime | None
    edits: str = ""
    corrections: list[str] = field(default_factory=list)


def requests_in(conversation: Conversation) -> list[Request]:
    """Return the requests that led to edits, without secrets.

    What is said before an edit belongs to one request. A correction, or an approval such as "go
    on", starts no new one.
    """
    requests: list[Request] = []
    for step in conversation.steps:
        time = time_of(step)
        current = requests[-1] if requests else None
        text = _PROGRAM_TEXT.sub("", step.message).strip() if step.source == "user" else ""
        if current and current.edits and _CORRECTION.search(text):
            current.corrections.append(text)
        elif current and text and not current.edits:
            if not _APPROVAL.fullmatch(text):
                current.text += f"\n\n{text}"
        elif text and not (current and _APPROVAL.fullmatch(text)):
            requests.append(Request(conversation, text, time, time))
        elif current and (edits := "\n".join(filter(None, map(_edit_of, step.calls)))):
            current.edits += f"{edits}\n"
            current.end = time or current.end
    known = secrets_in(_all_text(conversation))
    own_folder = re.compile(rf"(?<![\w./-]){re.escape(conversation.folder)}/")
    for request in requests:
        text = own_folder.sub("", request.text) if conversation.folder else request.text
        request.text = without_secrets(text, known)
    return [request for request in requests if request.edits]


def _edit_of(call: ToolCall) -> str:
    """Return the text of a tool call's arguments, if it seems to change a file."""
    text = "\n".join(_strings_in(call.arguments))
    return text if _EDITING_TOOL.search(call.name) or _EDITING_COMMAND.search(text) else ""


def _strings_in(value: object, depth: int = 6) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item, depth - 1)


def _all_text(conversation: Conversation) -> Iterator[str]:
    for step in conversation.steps:
        if step.source == "user":
            yield step.message
        # A key that the person typed bare may be named in a file that the agent read.
        for call in step.calls:
            yield from re.findall(r"(?m)^\W{0,12}(?:export )?[A-Z][A-Z\d_]+=.*", call.result or "")
