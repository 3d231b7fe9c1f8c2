"""Tasks that a person is still writing: folders like a task's, in which anything may be missing."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fairtrial.files.text import read_bytes, read_text_file
from fairtrial.files.yaml import dump, load
from fairtrial.records.base import Lowercase, Strings, UserConfig
from fairtrial.store.suite import MAX_PATCH, MAX_PROMPT

FACTS = "draft.yaml"


class DraftFacts(UserConfig):
    """`commit` is a commit or a range A..B. `files` are laid into the agent's workspace."""

    title: str = ""
    commit: str | None = None
    base: str | None = None
    category: Annotated[str | None, Lowercase] = None
    targets: Strings = ()
    files: dict[str, str] = Field(default_factory=dict)
    origin: str = ""


@dataclass(frozen=True)
class Draft:
    """`test_files` are paths in the user's working tree."""

    id: str | None
    facts: DraftFacts
    prompt: str = ""
    tests: bytes = b""
    fix: bytes | None = None
    check: bytes | None = None
    test_files: list[Path] = field(default_factory=list)

    @property
    def needs(self) -> list[str]:
        if self.facts.commit and not self.facts.base:
            return []
        lacking = {
            "a base commit": not self.facts.base,
            "a prompt": not self.prompt,
            "a check": not (self.tests or self.check or self.test_files or self.facts.commit),
        }
        return [what for what, is_lacking in lacking.items() if is_lacking]


def read_draft(folder: Path) -> Draft:
    def text(name: str) -> str:
        return read_text_file(folder / name, MAX_PROMPT) if (folder / name).exists() else ""

    tests, fix = (
        read_bytes(path, MAX_PATCH) if path.exists() else b""
        for path in (folder / "tests.patch", folder / "fix.patch")
    )
    return Draft(
        folder.name,
        load(folder / FACTS, DraftFacts),
        text("prompt.md").strip(),
        tests,
        fix or None,
        text("check").encode() or None,
    )


def write_draft(draft: Draft, folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "prompt.md").write_text(draft.prompt + "\n", "utf-8", errors="replace")
    for name, data in {
        "tests.patch": draft.tests,
        "fix.patch": draft.fix,
        "check": draft.check,
    }.items():
        if data:
            (folder / name).write_bytes(data)
    facts = {"base": None} | draft.facts.model_dump(mode="json", exclude_defaults=True)
    (folder / FACTS).write_text(dump(facts), "utf-8")
