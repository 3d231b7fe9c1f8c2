"""Drafts: tasks that a person is still writing, in which any part may be missing."""

import dataclasses
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.files.text import read_bytes, read_text_file
from fairtrial.files.yaml import dump, load
from fairtrial.project import Project
from fairtrial.records.base import Lowercase, Strings, UserConfig
from fairtrial.store.suite import MAX_PATCH, MAX_PROMPT

PATCH_SUFFIXES = (".patch", ".diff")
_FACTS_FILE = "draft.yaml"
_EXAMPLES = Path(__file__).parent / "examples"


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


def drafts_folder(project: Project) -> Path:
    """Return the folder that holds a folder for each saved draft."""
    return project.suite.root / "drafts"


def draft_from_options(
    project: Project, name: str | None, example: str | None, options: DraftOptions
) -> Draft:
    """Return the example, saved draft or commit that is named, with the options applied to it."""
    draft = _read_example(example) if example else _find_draft(project, name)
    prompt = _prompt_text(options.prompt) if options.prompt else None
    patches = [file for file in options.tests if file.suffix in PATCH_SUFFIXES]
    facts = draft.facts.replace(
        base=options.base or draft.facts.base,
        category=options.category.lower() if options.category else draft.facts.category,
        targets=tuple(options.targets) or draft.facts.targets,
    )
    return dataclasses.replace(
        draft,
        id=options.id or draft.id,
        facts=facts,
        prompt=(prompt or draft.prompt).strip(),
        tests=b"".join(read_bytes(file, MAX_PATCH) for file in patches) or draft.tests,
        test_files=[file for file in options.tests if file not in patches],
        fix=read_bytes(options.fix, MAX_PATCH) if options.fix else draft.fix,
        check=read_text_file(options.check, MAX_PROMPT).encode() if options.check else draft.check,
    )


def _read_example(name: str) -> Draft:
    names = sorted(path.name for path in _EXAMPLES.iterdir())
    if name not in names:
        raise FairtrialError(f"no example is called '{name}'", did_you_mean(name, names))
    return read_draft(_EXAMPLES / name)


def _find_draft(project: Project, name: str | None) -> Draft:
    """Return the saved draft of that name or path. Any other name is taken to be a commit."""
    if name:
        for folder in (drafts_folder(project) / name, project.folder / name):
            if (folder / _FACTS_FILE).is_file():
                return read_draft(folder)
    return Draft(None, DraftFacts(commit=name))


def _prompt_text(text_or_path: str) -> str:
    if os.path.isfile(text_or_path):
        return read_text_file(Path(text_or_path), MAX_PROMPT)
    if " " not in text_or_path and text_or_path.endswith((".md", ".txt")):
        raise FairtrialError("there is no such file", "Check `--prompt`.", text_or_path)
    return text_or_path


def read_draft(folder: Path) -> Draft:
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


def write_draft(draft: Draft, folder: Path) -> None:
    """Save a draft in a new folder, for a person to complete."""
    folder.mkdir(parents=True)
    (folder / "prompt.md").write_text(draft.prompt + "\n", "utf-8", errors="replace")
    optional_files = {"tests.patch": draft.tests, "fix.patch": draft.fix, "check": draft.check}
    for name, content in optional_files.items():
        if content:
            (folder / name).write_bytes(content)
    facts = {"base": None} | draft.facts.model_dump(mode="json", exclude_defaults=True)
    (folder / _FACTS_FILE).write_text(dump(facts), "utf-8")
