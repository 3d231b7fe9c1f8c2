"""Drafts from a table of incidents, or from the transcript of a run that went wrong."""

import re
from collections.abc import Iterator
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.transcripts import read_transcript
from fairtrial.features.tasks.drafts import Draft, DraftFacts
from fairtrial.files.tables import TableReader, stated
from fairtrial.files.text import read_bytes, read_text_file
from fairtrial.git import Repository
from fairtrial.records.base import digest
from fairtrial.records.transcript import Transcript
from fairtrial.store.suite import MAX_PATCH
from fairtrial.units import MIB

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


def drafts_from(path: Path, repository: Repository) -> Iterator[Draft]:
    if path.is_dir():
        for inner in sorted(p for p in path.rglob("*") if p.suffix in (".json", ".jsonl", ".traj")):
            if transcript := read_transcript(read_text_file(inner, 256 * MIB)):
                yield _from_transcript(transcript, inner, repository)
    elif transcript := read_transcript(text := read_text_file(path, 256 * MIB)):
        yield _from_transcript(transcript, path, repository)
    else:
        yield from _from_table(text, path)


def _slug(text: str, fallback: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9]+", text)[:6]).lower()[:60].strip("-") or fallback


def _from_table(text: str, path: Path) -> Iterator[Draft]:
    try:
        sheet = TableReader(text, path, _COLUMNS, ["prompt"])
        rows = list(sheet.rows())
    except FairtrialError as error:
        if "no column" not in error.cause:
            raise
        rows = list(TableReader(text, path, _COLUMNS, ["title"]).rows())
    for line, cells in rows:
        id, title, prompt, base, commit, check, tests, category = map(stated, cells)
        facts = DraftFacts(
            title=title,
            base=base or None,
            commit=commit or None,
            category=category or None,
            origin=f"{path.name}, line {line}",
        )
        script = path.parent / check if len(check) < 200 and "\0" not in check else path.parent
        check = read_text_file(script, MIB) if script.is_file() else check
        # A file that is named and absent leaves the draft in need of a check.
        check = "" if re.fullmatch(r"[\w./-]+\.(sh|py)", check) else check
        is_patch = (
            tests.endswith((".patch", ".diff"))
            and "\n" not in tests
            and (path.parent / tests).is_file()
        )
        if is_patch:
            patch = read_bytes(path.parent / tests, MAX_PATCH)
        else:
            patch = f"{tests}\n".encode() if "\n" in tests else b""
        words = "\n\n".join(dict.fromkeys(filter(None, [title, prompt])))
        yield Draft(
            _slug(id or title or prompt, f"incident-{digest(words)[:6]}"),
            facts,
            words,
            patch,
            None,
            check.encode() or None,
        )


def _from_transcript(transcript: Transcript, path: Path, repository: Repository) -> Draft:
    """The base is a guess: what the mainline held when the agent began."""
    asked = next(
        (
            step.message
            for step in transcript.steps
            if step.source == "user" and step.message.strip()
        ),
        "",
    )
    inner = re.search(r"(?s)<(pr_description|issue|task)>(.*?)</\1>", asked)
    prompt = re.sub(
        r"(?s)<system-reminder>.*?</system-reminder>|^\s*Consider the following PR description:",
        "",
        inner[2] if inner else asked,
    ).strip()
    began = next((step.time for step in transcript.steps if step.time), None)
    base = (
        repository.maybe("rev-list", "-1", "--first-parent", f"--before={began}", "HEAD")
        if began
        else None
    )
    facts = DraftFacts(
        base=base, origin=f"{path.name}; the base is a guess from its time" if base else path.name
    )
    return Draft(f"{_slug(path.name.partition('.')[0], 'run')}-{digest(prompt)[:4]}", facts, prompt)
