"""Drafts: tasks that a person is still writing, in which any part may be missing.

They come from the command line, a table of incidents, or the transcript of a run that went wrong.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.readers.trajectories import read_transcript
from fairtrial.files.tables import MissingColumn, TableReader, blank_if_missing
from fairtrial.files.text import read_bytes, read_text_file
from fairtrial.files.yaml import dump, load
from fairtrial.git import Repository
from fairtrial.project import Project
from fairtrial.records.base import Lowercase, Strings, UserConfig, digest
from fairtrial.records.transcript import Transcript
from fairtrial.store.suite import MAX_PATCH, MAX_PROMPT
from fairtrial.units import MIB

PATCH_SUFFIXES = (".patch", ".diff")
_FACTS_FILE = "draft.yaml"
_EXAMPLES = Path(__file__).parent / "examples"
_MAX_FILE = 256 * MIB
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


class DraftFacts(UserConfig):
    """The content of draft.yaml."""

    title: str = ""
    commit: str | None = None  # A commit, or a range OLD..NEW.
    base: str | None = None
    category: Annotated[str | None, Lowercase] = None
    targets: Strings = ()
    files: dict[str, str] = Field(default_factory=dict)  # Written into the agent's workspace.
    origin: str = ""


@dataclass(frozen=True)
class Draft:
    """The parts of a task so far. Its `test_files` are in the user's working tree."""

    id: str | None
    facts: DraftFacts
    prompt: str = ""
    tests: bytes = b""
    fix: bytes | None = None
    check: bytes | None = None
    test_files: list[Path] = field(default_factory=list)

    @property
    def has_hidden_tests(self) -> bool:
        return bool(self.tests or self.test_files)

    @property
    def missing_parts(self) -> list[str]:
        """What must be added before the draft can be validated. A lone commit has it all."""
        if self.facts.commit and not self.facts.base:
            return []
        parts = {
            "a base commit": self.facts.base,
            "a prompt": self.prompt,
            "a check": self.has_hidden_tests or self.check or self.facts.commit,
        }
        return [name for name, part in parts.items() if not part]


@dataclass(frozen=True)
class DraftOptions:
    """The parts of a task that were given on the command line."""

    id: str | None
    base: str | None
    prompt: str | None
    tests: list[Path]
    check: Path | None
    fix: Path | None
    targets: list[str]
    category: str | None

    def apply_to(self, draft: Draft) -> Draft:
        """Return the draft with these parts in place of its own."""
        prompt = _prompt_text(self.prompt) if self.prompt else None
        patches = [file for file in self.tests if file.suffix in PATCH_SUFFIXES]
        facts = draft.facts.replace(
            base=self.base or draft.facts.base,
            category=self.category.lower() if self.category else draft.facts.category,
            targets=tuple(self.targets) or draft.facts.targets,
        )
        return Draft(
            id=self.id or draft.id,
            facts=facts,
            prompt=(prompt or draft.prompt).strip(),
            tests=b"".join(read_bytes(file, MAX_PATCH) for file in patches) or draft.tests,
            test_files=[file for file in self.tests if file not in patches],
            fix=read_bytes(self.fix, MAX_PATCH) if self.fix else draft.fix,
            check=read_text_file(self.check, MAX_PROMPT).encode() if self.check else draft.check,
        )


def drafts_folder(project: Project) -> Path:
    """Return the folder that holds a folder for each saved draft."""
    return project.suite.root / "drafts"


def find_draft(project: Project, name: str | None, example: str | None) -> Draft:
    """Return the example, or the saved draft of that name or path. Any other name is a commit."""
    if example:
        examples = sorted(path.name for path in _EXAMPLES.iterdir())
        if example in examples:
            return _read_draft(_EXAMPLES / example)
        raise FairtrialError(f"no example is called '{example}'", did_you_mean(example, examples))
    if name:
        for folder in (drafts_folder(project) / name, project.folder / name):
            if (folder / _FACTS_FILE).is_file():
                return _read_draft(folder)
    return Draft(None, DraftFacts(commit=name))


def _prompt_text(text_or_path: str) -> str:
    if os.path.isfile(text_or_path):
        return read_text_file(Path(text_or_path), MAX_PROMPT)
    if " " not in text_or_path and text_or_path.endswith((".md", ".txt")):
        raise FairtrialError("there is no such file", "Check `--prompt`.", text_or_path)
    return text_or_path


def _read_draft(folder: Path) -> Draft:
    """Read a draft from its folder, which is laid out like a task's."""

    def read_text(name: str) -> str:
        return read_text_file(folder / name, MAX_PROMPT) if (folder / name).exists() else ""

    def read_patch(name: str) -> bytes:
        return read_bytes(folder / name, MAX_PATCH) if (folder / name).exists() else b""

    return Draft(
        id=folder.name,
        facts=load(folder / _FACTS_FILE, DraftFacts),
        prompt=read_text("prompt.md").strip(),
        tests=read_patch("tests.patch"),
        fix=read_patch("fix.patch") or None,
        check=read_text("check").encode() or None,
    )


def saved_draft(draft: Draft, folder: Path) -> Draft:
    """Save a draft if its folder is new, and read it back with any edits that a person made."""
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / "prompt.md").write_text(draft.prompt + "\n", "utf-8", errors="replace")
        optional_files = {"tests.patch": draft.tests, "fix.patch": draft.fix, "check": draft.check}
        for name, content in optional_files.items():
            if content:
                (folder / name).write_bytes(content)
        facts = {"base": None} | draft.facts.model_dump(mode="json", exclude_defaults=True)
        (folder / _FACTS_FILE).write_text(dump(facts), "utf-8")
    return _read_draft(folder)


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
    if os.path.isfile(folder / cell):  # Unlike `Path.is_file`, it allows a name that is too long.
        cell = read_text_file(folder / cell, MIB)
    return "" if re.fullmatch(r"[\w./-]+\.(sh|py)", cell) else cell


def _tests_patch(cell: str, folder: Path) -> bytes:
    """Return the patch that a cell holds or names."""
    if "\n" in cell:
        return f"{cell}\n".encode()
    if cell.endswith(PATCH_SUFFIXES) and os.path.isfile(folder / cell):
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
        before = f"--before={times[0]}"
        base = repository.text_or_none("rev-list", "-1", "--first-parent", before, "HEAD")
    origin = f"{path.name}; the base is a guess from its time" if base else path.name
    name = _slug(path.name.partition(".")[0]) or "run"
    return Draft(f"{name}-{digest(prompt)[:4]}", DraftFacts(base=base, origin=origin), prompt)
