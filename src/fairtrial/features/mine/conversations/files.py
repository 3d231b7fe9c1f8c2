"""Read saved conversations: Claude Code's, Codex's, and ATIF files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.trajectories import steps_from_messages, transcript_in
from fairtrial.files.json_access import (
    Json,
    get_dict,
    get_dicts,
    get_str,
    parse_json,
    tool_arguments,
)
from fairtrial.files.text import read_text_file
from fairtrial.records.base import parse_time
from fairtrial.records.transcript import Step, ToolCall
from fairtrial.units import MIB

MAX_FILE = 200 * MIB
MAX_FILES = 20_000
INTERRUPTED = "[Request interrupted by user]"
_CODEX_CALLS = ("function_call", "custom_tool_call", "local_shell_call")


@dataclass
class Conversation:
    """What a person and an agent said, and where. What its file does not record is empty."""

    path: Path
    steps: list[Step] = field(default_factory=list)
    folder: str = ""
    commit: str = ""
    remote: str = ""


def conversation_files(path: Path) -> list[Path]:
    """Return a file, or the JSON files beneath a folder. No link leads out of the folder."""
    if not path.exists():
        fix = "Name a file or a folder, such as ~/.claude/projects or ~/.codex/sessions."
        raise FairtrialError("there is no such file or folder", fix, path)
    if not path.is_dir():
        return [path]
    files = []
    for file in path.rglob("*"):
        if file.suffix.lower() in (".json", ".jsonl") and file.is_file() and not file.is_symlink():
            files.append(file)
        if len(files) > MAX_FILES:
            raise FairtrialError(
                f"holds over {MAX_FILES:,} files", "Name a folder inside it.", path
            )
    return sorted(files)


def read_conversation(path: Path) -> Conversation | None:
    """Return the conversation in a file, or None if it holds none that a person took part in."""
    text = read_text_file(path, MAX_FILE)
    document = get_dict(parse_json(text))
    if transcript := transcript_in(document):
        extra = get_dict(document, "agent", "extra") | get_dict(document, "extra")
        conversation = Conversation(path, transcript.steps, get_str(extra, "cwd"))
    else:
        # A program that was stopped may have left half of its last line.
        lines = [get_dict(parse_json(line)) for line in text.split("\n")]
        is_codex = any(line.get("type") == "session_meta" for line in lines)
        conversation = _from_codex(path, lines) if is_codex else _from_claude_code(path, lines)
    return conversation if any(step.source == "user" for step in conversation.steps) else None


def _from_claude_code(path: Path, lines: list[Json]) -> Conversation:
    conversation = Conversation(path)
    for line in lines:
        is_turn = line.get("type") in ("user", "assistant") and not line.get("isMeta")
        # The requests to a sub-agent, and a summary of earlier turns, are the program's own words.
        is_programs = line.get("isSidechain") or line.get("isCompactSummary")
        if is_turn and not (is_programs and line.get("type") == "user"):
            conversation.folder = conversation.folder or get_str(line, "cwd")
            for step in steps_from_messages([get_dict(line, "message")]):
                step.time = get_str(line, "timestamp") or None
                conversation.steps.append(step)
    return conversation


def _from_codex(path: Path, lines: list[Json]) -> Conversation:
    conversation = Conversation(path)
    for line in lines:
        payload = get_dict(line, "payload")
        if line.get("type") == "session_meta":
            conversation.folder = get_str(payload, "cwd")
            conversation.commit = get_str(get_dict(payload, "git"), "commit_hash")
            conversation.remote = get_str(get_dict(payload, "git"), "repository_url")
        for step in _codex_steps(get_str(line, "type"), payload):
            step.time = get_str(line, "timestamp") or None
            conversation.steps.append(step)
    return conversation


def _codex_steps(kind: str, payload: Json) -> Iterator[Step]:
    if kind == "event_msg" and payload.get("type") == "turn_aborted":
        yield Step("user", INTERRUPTED)
    elif kind == "response_item" and payload.get("role") == "user":
        for part in get_dicts(payload.get("content")):
            yield Step("user", get_str(part, "text"))
    elif kind == "response_item" and payload.get("type") in _CODEX_CALLS:
        given = payload.get("arguments") or payload.get("action") or {"input": payload.get("input")}
        call = ToolCall("", get_str(payload, "name"), tool_arguments(given))
        yield Step("agent", "", calls=[call])


def time_of(step: Step) -> datetime | None:
    """Return when a step was taken. A time with no zone is read as UTC."""
    return parse_time(step.time)
