"""A task: a base commit or an image, a prompt, hidden tests, and usually a reference fix."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from fairtrial.errors import InvalidValue
from fairtrial.files.trees import folder_hash
from fairtrial.records.base import (
    Lowercase,
    Patterns,
    Record,
    Strings,
    UserConfig,
    digest,
)
from fairtrial.records.envelope import TaskLimits
from fairtrial.records.image_task import PARTS, SOLVE_SCRIPT, ImageFacts
from fairtrial.records.service import Service
from fairtrial.records.variables import EnvValue

SUITE_FORMAT = 2
# The flags of a task whose targets are not those of the published instance that it came from.
UNLIKE_PUBLISHED = ("targets_unseen", "targets_added")
# The flag of a task whose fix was in the history before its base, and was reverted.
REAPPLIES = "reapplies"
# The flag of a task whose prompt comes from a conversation that may be about another commit.
UNSURE_JOIN = "unsure_join"
# The flag of a task from a conversation in which a person had to correct the agent.
REAL_FAILURE = "real_failure"
TEST_WRITING: Final = "test-writing"
_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
Name = Annotated[str, Field(pattern=_NAME)]
CommitId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


def is_name(text: str) -> bool:
    """Return whether a text can be an id, and so the name of a folder."""
    return bool(re.fullmatch(_NAME, text))


class Flag(UserConfig):
    """Something that a person should know. A flag never changes a grade."""

    name: str
    evidence: str = ""


class Environment(UserConfig):
    """Everything needed to build a task's environment again, on any machine.

    `toolchain` is the language, `origin` says where the pinned `packages` came from, and `as_of`
    is the latest release date allowed for them. `programs` pins what came from conda-forge.
    `learned_variables` come from the repository's own files, so unlike `variables` they are never
    secret. `env_files` are committed files with more variables. Their values are not copied here,
    since they may be secret, and since a patch may change them.
    """

    toolchain: str
    runner: str
    path: str = ""
    runtime: str | None = None
    declared_runtime: str | None = None
    programs: Strings = ()
    packages: Strings = ()
    skipped_packages: Strings = ()
    origin: str = ""
    as_of: str | None = None
    version: str | None = None
    setup: Strings = ()
    build: str | None = None
    prepare: Strings = ()
    command: str | None = None
    reports: Strings = ()
    test_patterns: Patterns = ()
    canary: bool = True
    variables: dict[str, EnvValue] = Field(default_factory=dict)
    learned_variables: dict[str, str] = Field(default_factory=dict)
    env_files: Strings = ()
    indexes: Strings = ()
    mounts: Strings = ()
    services: dict[Name, Service] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)


class Passage(UserConfig):
    """Where a part of the prompt came from."""

    source: str
    reference: str = ""


class PromptRequirements(UserConfig):
    """Names and wording from the fix that the hidden tests use, which a fair prompt must state."""

    names: Strings = ()
    wording: Strings = ()


class Provenance(UserConfig):
    """Hashes of mining's inputs and outputs. They show whether a task is outdated or was edited.

    `miner` is the version of the rules that made the task, and `writer` of those that wrote its
    prompt. The first release recorded neither.
    """

    miner: int = 1
    writer: int = 1
    settings: str = ""
    tickets: str = ""
    prompt: str = ""
    grader: str = ""
    category: str = ""
    instance: str = ""


class Amendment(UserConfig):
    """A change that a person made to a task after seeing results, and why."""

    date: datetime
    reason: str
    added_to_prompt: str = ""
    dropped_targets: Strings = ()


class TaskFacts(UserConfig):
    """The content of task.yaml.

    `needs` is what a fair prompt must state, `mined` is the task's provenance, and `passages` are
    the prompt's sources. `accepted` means that a person overruled its fairness flags.
    `prerequisites` are tests that run with the targets, which need what they leave behind.
    `tests_tried` names the functions that mining ran, if it did not run their files whole.

    A task that is `derived` was made from other tasks, or with a model's tests, so mining its
    commit again does not replace it. `commits` are the changes that it shares with other tasks.
    `authors` names the model that wrote each part that no person did, such as `tests`.

    A task with an `image` has no base commit and no targets.
    """

    format: int = SUITE_FORMAT
    id: Name
    title: str = ""
    repository: str
    commit: CommitId | None = None
    base: Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64}|)$")] = ""
    date: datetime
    kind: Literal["fix", "test-writing"] = "fix"
    category: Annotated[str, Lowercase] = "other"
    derived: bool = False
    commits: Strings = ()
    tickets: Strings = ()
    authors: dict[str, str] = Field(default_factory=dict)
    amendments: tuple[Amendment, ...] = ()
    accepted: bool = False
    held_out: bool = False
    retired: str | None = None
    flags: tuple[Flag, ...] = ()
    needs: PromptRequirements = PromptRequirements()
    passages: tuple[Passage, ...] = ()
    mined: Provenance = Provenance()
    test_files: Strings = ()
    targets: Strings = ()
    prerequisites: Strings = ()
    quarantined: Strings = ()
    tests_tried: Strings = ()
    seconds: Annotated[float, Field(ge=0)] = 0.0
    environment: Environment
    image: ImageFacts | None = None

    @model_validator(mode="after")
    def _require_a_grader(self) -> Self:
        for key, example in (("base", "the id of a commit"), ("targets", "a list of tests")):
            if self.image is None and not getattr(self, key):
                raise InvalidValue(f"{key} is missing or empty", f"Add `{key}:` with {example}.")
        return self

    @property
    def dropped_targets(self) -> list[str]:
        """The tests that were targets until a person dropped them."""
        return [test for amendment in self.amendments for test in amendment.dropped_targets]

    @property
    def flaky_tests(self) -> list[str]:
        """The tests that are quarantined for giving different results from run to run."""
        return [test for test in self.quarantined if test not in self.dropped_targets]

    def without_dropped_targets(self) -> "TaskFacts":
        """Return it with those targets in quarantine, where they are held against no patch."""
        dropped = [test for test in self.targets if test in self.dropped_targets]
        targets = tuple(test for test in self.targets if test not in dropped)
        quarantined = (*self.quarantined, *dropped)
        return self.replace(targets=targets, quarantined=quarantined) if targets else self


@dataclass(frozen=True)
class Task:
    """A task with its files. `tests` and `fix` are patches, and `check` is a grading script.

    A task with its own image has none of those. Its files stay in `folder`, as they may be large.
    """

    facts: TaskFacts
    prompt: str
    tests: bytes
    fix: bytes | None
    check: bytes | None = None
    folder: Path | None = field(default=None, compare=False)

    @property
    def id(self) -> str:
        return self.facts.id

    @property
    def has_image(self) -> bool:
        """Whether it is graded on the final state of its own container, and not by a patch."""
        return self.facts.image is not None

    @property
    def has_reference(self) -> bool:
        """Whether it comes with a fix or a solution."""
        return (self.folder / SOLVE_SCRIPT).is_file() if self.folder else self.fix is not None

    @property
    def limits(self) -> TaskLimits | None:
        """The resources and time that it states for itself, if it has its own image."""
        return self.facts.image.container.limits if self.facts.image else None

    @cached_property
    def part_hashes(self) -> dict[str, str]:
        """The hash of each folder of a task with its own image."""
        return {part: folder_hash(self.folder / part) for part in PARTS} if self.folder else {}

    def has_flag(self, name: str) -> bool:
        """Return whether the task has a stored flag of this name."""
        return any(flag.name == name for flag in self.facts.flags)

    @property
    def prompt_kind(self) -> str:
        """The prompt's origin: ticket, conversation, history, enriched (a mixture), or a writer."""
        sources = {passage.source for passage in self.facts.passages}
        if self.facts.mined.prompt != digest(self.prompt)[:12]:
            return "edited" if sources else "written"
        if "model" in sources:
            return "model-written"
        if "conversation" in sources:
            return "conversation"
        if sources and sources <= {"issue", "pull_request"}:
            return "ticket"
        return "history" if sources <= {"commit", "changelog"} else "enriched"

    def with_prompt(self, prompt: str) -> "Task":
        """Return it with another prompt, which does not count as a person's edit."""
        mined = self.facts.mined.replace(prompt=digest(prompt)[:12])
        return replace(self, facts=self.facts.replace(mined=mined), prompt=prompt)

    @property
    def has_own_prompt(self) -> bool:
        """Whether its prompt is not the one that mining would write from history and tickets."""
        return self.prompt_kind in ("edited", "model-written", "conversation")

    @property
    def authors(self) -> dict[str, str]:
        """The model that wrote each part of it that no person did."""
        models = [each.reference for each in self.facts.passages if each.source == "model"]
        return self.facts.authors | ({"prompt": models[0]} if models else {})

    @cached_property
    def hash(self) -> str:
        """A hash of all that can change a result. Labels such as the category are left out."""
        return digest(self.prompt, self.graded_hash)

    @cached_property
    def graded_hash(self) -> str:
        """A hash of all that can change the grade of a given patch."""
        facts = self.facts
        if facts.image:
            return digest(facts.image, facts.environment, self.part_hashes)
        test_lists = (sorted(facts.targets), sorted(facts.quarantined), sorted(facts.test_files))
        # `tests_tried` is left out: with the same targets, whole files would give the same grades.
        # Parts that most tasks lack are left out when empty, so that stored hashes stay valid.
        kind = None if facts.kind == "fix" else facts.kind
        optional = filter(None, (self.check, sorted(facts.prerequisites), kind))
        return digest(facts.base, self.tests, self.fix, test_lists, facts.environment, *optional)


class Rejection(Record):
    """Why a commit gave no task. It is tried again when `basis` changes.

    That is a hash of the settings and of the miner's version.
    """

    commit: str
    path: str = ""
    title: str = ""
    date: datetime
    kind: str
    reason: str
    fix: str | None = None
    basis: str = ""
