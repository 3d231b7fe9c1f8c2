"""Read the files that an arm brings: its version of the instructions, and its own `files`.

They are given by their paths in the workspace, or by `~/PATH` for the agent's home folder.
None stands for a file or folder that is removed.
"""

import posixpath
import re
from collections.abc import Iterator

from fairtrial.agents.instructions import agent_setup
from fairtrial.agents.sections import section_name, sections_of, without_section
from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.text import decode
from fairtrial.files.trees import Changes, File, is_inside, list_files, read_file
from fairtrial.git import Repository
from fairtrial.git_trees import CommitFiles, WorkingTree
from fairtrial.records.arm import NO_INSTRUCTIONS, WORKING_TREE, Arm
from fairtrial.units import MIB, format_size

IN_HOME = "~/"
MAX_FILES = 2000
MAX_SIZE = 20 * MIB
MAX_TOTAL_SIZE = 100 * MIB
_HOME_AS_TYPED = re.compile(r"^(\$HOME|\$\{HOME\})/")


class BadSetting(Exception):
    """Raised with an arm's setting, what is wrong with it, and the fix."""


def read_arm_files(config: Config, arm: Arm) -> dict[str, File | None]:
    """Return all the files that an arm brings. Its `files` go on top of its `instructions`."""
    files: dict[str, File | None] = {**_instructions(config, arm.instructions)}
    for typed, source in arm.files.items():
        target = _target(typed)
        if source is None:
            files = {
                path: file for path, file in files.items() if not path.startswith(f"{target}/")
            }
            files[target] = None
        else:
            files.update(_read_source(config, target, source))
    total_size = sum(len(file.data) for file in files.values() if file)
    if len(files) > MAX_FILES or total_size > MAX_TOTAL_SIZE:
        cause = f"it brings more than {MAX_FILES:,} files or {format_size(MAX_TOTAL_SIZE)}"
        raise BadSetting("files" if arm.files else "instructions", cause, "Use `mounts` for those.")
    if arm.omit_section:
        files |= _without_section(config, files, arm.omit_section)
    return files


def _instructions(config: Config, source: str | None) -> dict[str, File]:
    if source in (None, NO_INSTRUCTIONS):
        return {}
    repository = Repository.containing(config.document.path.parent)
    if source == WORKING_TREE:
        return agent_setup(WorkingTree(repository))
    if commit := repository.resolve(source or ""):
        return agent_setup(CommitFiles(repository, commit))
    fix = f"Write a branch, tag or commit that has been fetched, `{WORKING_TREE}` or `none`."
    if config.path(source or "").is_file():
        fix = f"To use one file, write `files: {{AGENTS.md: {source}}}`."
    raise BadSetting("instructions", f"'{source}' is not a revision of this repository", fix)


def _target(typed: str) -> str:
    """Return a key of `files` in its plain form."""
    target = _HOME_AS_TYPED.sub(IN_HOME, typed).removeprefix("./").rstrip("/")
    path = target.removeprefix(IN_HOME)
    is_reserved = ".git" in path.split("/") or path.startswith("~")
    is_workspace_through_home = target.startswith(IN_HOME) and path.split("/")[0] == PROJECT
    if not is_inside(path) or is_reserved or is_workspace_through_home:
        cause = f"'{typed}' is not a path in the workspace or in the agent's home"
        raise BadSetting("files", cause, "Write `AGENTS.md: FILE` or `~/.claude/CLAUDE.md: FILE`.")
    return target


def _read_source(config: Config, target: str, source: str) -> Iterator[tuple[str, File]]:
    root = config.path(source)
    if not root.exists():
        fix = "Write `PATH FOR THE AGENT: YOUR FILE OR FOLDER`, or `PATH: null` to remove one."
        raise BadSetting("files", f"{root} is not a file or a folder", fix)
    names = [""] if not root.is_dir() else list_files(root)
    names = [name for name in names if not {".git", "__pycache__"} & set(name.split("/"))]
    for name in names[: MAX_FILES + 1]:
        path = (root / name).resolve()
        if not path.is_file() or path.stat().st_size > MAX_SIZE:
            cause = f"{root / name} is not a file of up to {format_size(MAX_SIZE)}"
            raise BadSetting("files", cause, "Name it by itself, or use `mounts`.")
        if file := read_file(path.parent, path.name):
            yield posixpath.join(target, name).rstrip("/"), file


def markdown_text(config: Config, files: Changes, path: str) -> str:
    """Return the text of one of an arm's files."""
    file = files.get(path)
    if not file:
        choices = [name for name, each in files.items() if each and name.endswith(".md")]
        fix = did_you_mean(path, choices) if choices else "It has no instructions at all."
        raise FairtrialError(f"{path} is not among the arm's instructions or files", fix)
    return decode(file.data, config.path(path))


def _without_section(config: Config, files: Changes, setting: str) -> dict[str, File]:
    path, _, title = setting.rpartition("#")
    if not path:
        cause = f"'{setting}' does not name a section"
        raise BadSetting("omit_section", cause, "Write it like `AGENTS.md#Testing`.")
    try:
        text = markdown_text(config, files, path)
    except FairtrialError as error:
        raise BadSetting("omit_section", error.cause, error.fix) from None
    sections = {section.name: section for section in sections_of(text)}
    name = title if title in sections else section_name(title)
    if name not in sections:
        cause = f"{path} has no section called '{title}'"
        fix = "Divide it into sections, with two or more headings of the same level."
        raise BadSetting("omit_section", cause, did_you_mean(name, sections) if sections else fix)
    # CLAUDE.md is often a link to AGENTS.md, or a copy of it.
    copies = [other for other, file in files.items() if file == files[path]]
    return dict.fromkeys(copies, File(without_section(text, sections[name]).encode()))
