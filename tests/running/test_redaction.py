"""A login is removed from what a trial stores and audits."""

from fairtrial.files.trees import EXECUTABLE, File
from fairtrial.records.transcript import Step, ToolCall, Transcript
from fairtrial.running.trial import _redact


def transcript_with(token):
    call = ToolCall("1", "shell", {"command": ["curl", token], token: 1}, f"sent {token}")
    return Transcript(steps=[Step("agent", f"I have {token}", calls=[call])])


def test_a_secret_is_removed_from_every_part_of_a_transcript():
    assert _redact(transcript_with("s3cret"), ["s3cret"]) == transcript_with("[token]")


def test_a_file_loses_its_secret_and_keeps_its_mode():
    assert _redact(File(b"a s3cret", EXECUTABLE), ["s3cret"]) == File(b"a [token]", EXECUTABLE)
