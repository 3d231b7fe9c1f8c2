"""Make drafts from a table of incidents, or from the transcript of a run that went wrong."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.transcripts import read_transcript
from fairtrial.features.tasks.drafts import PATCH_SUFFIXES, Draft, DraftFacts
from fairtrial.files.tables import MissingColumn, TableReader, blank_if_missing
from fairtrial.files.text import read_bytes, read_text_file
from fairtrial.git import Repository
from fairtrial.records.base import digest
from fairtrial.records.transcript import Transcript
from fairtrial.store.suite import MAX_PATCH
from fairtrial.units import MIB

_MAX_FILE = 256 * MIB
_MAX_PATH_LENGTH = 200
_COLUMNS = {
    "id": ("incident", "incident_id", "key", "issue_key", "ticket"),
    "title": ("summary",),
    "prompt": ("description", "body", "problem"),
    "base": ("base_commit",),
    "commit": ("fix_commit", "fix"),
    "check": ("check_command", "script"),
    "tests": ("test_patch",),
    "category": ("type",),
}
_TAGGED_REQUEST = re.compile(r"(?s)<(pr_description|issue|task)>(?P<request>.*?)</\1>")
_HARNESS_TEXT = re.compile(
    r"(?s)<system-reminder>.*?</system-reminder>|^\s*Consider the following PR description:"
)


def read_incidents(paths: Sequence[Path], repository: Repository) -> dict[str, Draft]:
    """Return a draft, by its id, for each table row and transcript in the files or folders."""
    drafts: dict[str, Draft] = {}
    for path in paths:
        drafts_in_path = list(_read_path(path, repository))
        if not drafts_in_path:
            fix = "Name a CSV file, or saved transcripts."
            raise FairtrialError("holds no incident or transcript", fix, path)
        for draft in drafts_in_path:
            if draft.id in drafts:
                cause = f"two incidents would be called {draft.id} ({draft.facts.origin})"
                raise FairtrialError(cause, "Give each its own id.", path)
            drafts[draft.id or ""] = draft
    return drafts


def _read_path(path: Path, repository: Repository) -> Iterator[Draft]:
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.suffix in (".json", ".jsonl", ".traj"))
        for file in sorted(files):
            if transcript := read_transcript(read_text_file(file, _MAX_FILE)):
                yield _draft_from_transcript(transcript, file, repository)
        return
    text = read_text_file(path, _MAX_FILE)
    if transcript := read_transcript(text):
        yield _draft_from_transcript(transcript, path, repository)
    else:
        yield from _drafts_from_table(text, path)


def _slug(text: str) -> str:
    """Return the first few words of a text as an id."""
    first_words = re.findall(r"[A-Za-z0-9]+", text)[:6]
    return "-".join(first_words).lower()[:60].strip("-")


def _drafts_from_table(text: str, path: Path) -> Iterator[Draft]:
    try:
        rows = list(TableReader(text, path, _COLUMNS, ["prompt"]).rows())
    except MissingColumn:
        rows = list(TableReader(text, path, _COLUMNS, ["title"]).rows())
    for line, cells in rows:
        id, title, description, base, commit, check, tests, category = map(blank_if_missing, cells)
        facts = DraftFacts(
            title=title,
            base=base or None,
            commit=commit or None,
            category=category or None,
            origin=f"{path.name}, line {line}",
        )
        prompt = "\n\n".join(dict.fromkeys(filter(None, [title, description])))
        name = _slug(id or title or description) or f"incident-{digest(prompt)[:6]}"
        script = _check_script(check, path.parent).encode() or None
        yield Draft(name, facts, prompt, _tests_patch(tests, path.parent), check=script)


def _check_script(cell: str, folder: Path) -> str:
    """Return the script that a cell holds or names. A file that is absent gives no script."""
    could_be_path = len(cell) < _MAX_PATH_LENGTH and "\0" not in cell
    if could_be_path and (folder / cell).is_file():
        cell = read_text_file(folder / cell, MIB)
    return "" if re.fullmatch(r"[\w./-]+\.(sh|py)", cell) else cell


def _tests_patch(cell: str, folder: Path) -> bytes:
    """Return the patch that a cell holds or names."""
    if "\n" in cell:
        return f"{cell}\n".encode()
    if cell.endswith(PATCH_SUFFIXES) and (folder / cell).is_file():
        return read_bytes(folder / cell, MAX_PATCH)
    return b""


def _draft_from_transcript(transcript: Transcript, path: Path, repository: Repository) -> Draft:
    """Draft the user's first request. The base is a guess: the mainline when the agent began."""
    messages = [step.message for step in transcript.steps if step.source == "user"]
    requests = [message for message in messages if message.strip()]
    request = requests[0] if requests else ""
    if tagged := _TAGGED_REQUEST.search(request):
        request = tagged["request"]
    prompt = _HARNESS_TEXT.sub("", request).strip()
    base = None
    if times := [step.time for step in transcript.steps if step.time]:
        base = repository.text_or_none(
            "rev-list", "-1", "--first-parent", f"--before={times[0]}", "HEAD"
        )
    origin = f"{path.name}; the base is a guess from its time" if base else path.name
    name = _slug(path.name.partition(".")[0]) or "run"
    return Draft(f"{name}-{digest(prompt)[:4]}", DraftFacts(base=base, origin=origin), prompt)
