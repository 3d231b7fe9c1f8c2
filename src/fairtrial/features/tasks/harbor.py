"""Add Harbor task folders to the suite, as tasks that have their own images."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from fairtrial.errors import FairtrialError
from fairtrial.features.mine.view import task_json
from fairtrial.features.tasks.add import AddedTasks
from fairtrial.features.tasks.harbor_config import CONFIG, HarborConfig
from fairtrial.files.json_access import Json, get_str
from fairtrial.files.text import read_text_file
from fairtrial.files.trees import list_files
from fairtrial.output.blocks import Block, TableBlock, next_step
from fairtrial.project import Project
from fairtrial.records.base import now, parse_time
from fairtrial.records.image_task import PARTS, TEST_SCRIPT, VARIABLE_TEMPLATE, ImageFacts
from fairtrial.records.task import Environment, Task, TaskFacts, is_name
from fairtrial.records.variables import FromEnv
from fairtrial.store.suite import MAX_PROMPT, read_task
from fairtrial.units import GIB, format_size

MAX_SIZE = 2 * GIB
MAX_FILES = 50_000
_MAX_DEPTH = 3
_INSTRUCTION = "instruction.md"
# Harbor shows no agent the marks, at the top of a file, that keep a task out of training data.
_CANARY_LINES = re.compile(r"(?i)\A([ \t]*(<!--.*canary.*-->|#.*canary.*)[ \t]*(\n|\Z))+")


def is_harbor_source(path: Path) -> bool:
    """Return whether a path given to `--from` stands for Harbor tasks, and not for incidents."""
    return bool(_tasks_beneath(path)) or _holds_older_tasks(path)


def _holds_older_tasks(path: Path) -> bool:
    return any(path.glob("run-tests.sh")) or any(path.glob("*/run-tests.sh"))


def add_harbor_tasks(project: Project, sources: Sequence[Path]) -> AddedTasks:
    """Add every task in some folders. Raise if none of them can be had."""
    folders = [folder for source in sources for folder in _task_folders(source)]
    added = AddedTasks()
    errors = []
    with project.lock("mine"):
        for folder in dict.fromkeys(folders):
            try:
                _add(project, folder, added)
            except FairtrialError as error:
                errors.append(error)
                added.problems[folder.name] = error.cause
    if errors and not (added.tasks or added.existing_ids):
        raise errors[0]
    return added


def _tasks_beneath(source: Path) -> list[Path]:
    """Return the task at a path, or those that are up to three folders beneath it."""
    root = (source.parent if source.name == CONFIG else source).resolve()
    found: list[Path] = []
    for depth in range(_MAX_DEPTH + 1):
        folders = sorted(path.parent for path in root.glob("[!.]*/" * depth + CONFIG))
        found += [each for each in folders if not any(map(each.is_relative_to, found))]
    return found


def _task_folders(source: Path) -> list[Path]:
    if found := _tasks_beneath(source):
        return found
    fix = "Add Harbor tasks and incidents in two commands."
    if _holds_older_tasks(source):
        fix = "These are Terminal-Bench 1 tasks: convert them with `harbor task migrate`."
    raise FairtrialError("holds no Harbor task", fix, source)


def _add(project: Project, source: Path, added: AddedTasks) -> None:
    config = HarborConfig(source)
    image = config.image_facts()
    with tempfile.TemporaryDirectory(dir=project.state) as copy:
        _copy_parts(source, Path(copy))
        has_own_tests = image.separate and image.separate.has_tests
        if not (has_own_tests or Path(copy, TEST_SCRIPT).is_file()):
            raise FairtrialError(f"it has no {TEST_SCRIPT}", "Add its verifier.", source)
        prompt = _prompt(source)
        facts = _facts(project, source, config.metadata, image, prompt)
        task = Task(facts, prompt, b"", None, folder=Path(copy))
        stored = project.suite.folder(task.id)
        if not stored.exists():
            project.suite.add(task)
            added.tasks.append(read_task(stored))
        elif read_task(stored).hash == task.hash:
            added.existing_ids.append(task.id)
        else:
            fix = f"To replace it, remove {stored}. To have both, rename this folder."
            raise FairtrialError(f"the suite has another task called {task.id}", fix, source)


def _prompt(source: Path) -> str:
    path = source / _INSTRUCTION
    if not path.is_file() or not path.resolve().is_relative_to(source):
        raise FairtrialError(f"it has no {_INSTRUCTION}", "Write what the agent is asked.", source)
    if prompt := _CANARY_LINES.sub("", read_text_file(path, MAX_PROMPT)).strip():
        return prompt
    raise FairtrialError(f"its {_INSTRUCTION} is empty", "Write what the agent is asked.", path)


def _facts(
    project: Project, source: Path, metadata: Json, image: ImageFacts, prompt: str
) -> TaskFacts:
    id = re.sub(r"[^A-Za-z0-9._-]+", "-", source.name).strip("-._")
    if not is_name(id):
        fix = "Rename it with up to 100 letters, digits and dashes."
        raise FairtrialError("its folder's name cannot be a task's id", fix, source)
    return TaskFacts(
        id=id,
        title=get_str(metadata, "title") or prompt.partition("\n")[0][:200],
        repository=get_str(metadata, "repository") or "harbor",
        date=parse_time(metadata.get("date")) or now(),
        category=get_str(metadata, "category") or "other",
        derived=True,
        environment=Environment(
            toolchain="image", runner=TEST_SCRIPT, variables=_variables(project, source, image)
        ),
        image=image,
    )


def _variables(project: Project, source: Path, image: ImageFacts) -> dict[str, str | FromEnv]:
    """Return what a task's `${NAME}` values need. Only what the config offers is ever read."""
    offered = project.settings.tests.env
    parts = (image.container, image.solution, image.verifier)
    values = [value for part in parts for value in part.variables.values()]
    if image.separate:
        values += image.separate.container.variables.values()
    variables = {}
    for match in filter(None, map(VARIABLE_TEMPLATE.fullmatch, values)):
        name = match["name"]
        if name in offered:
            variables[name] = offered[name]
        elif match["default"] is None:
            fix = f"If it may have it, write `tests: {{env: {{{name}: {{from_env: {name}}}}}}}`."
            raise FairtrialError(f"it asks for your variable {name}", fix, source / CONFIG)
    return variables


def _copy_parts(source: Path, target: Path) -> None:
    """Copy a task's three folders, without what .harborignore names. Links stay links."""
    rules = source / ".harborignore"
    lines = read_text_file(rules, MAX_PROMPT).splitlines() if rules.is_file() else []
    ignored = GitIgnoreSpec.from_lines(lines)
    parts = [part for part in PARTS if (source / part).is_dir()]
    for part in parts:
        if not (source / part).resolve().is_relative_to(source):
            raise FairtrialError(f"its {part} is a link to another place", "Copy it in.", source)
    paths = [source / part / name for part in parts for name in list_files(source / part)]
    if len(paths) > MAX_FILES or sum(os.lstat(path).st_size for path in paths) > MAX_SIZE:
        cause = f"it has more than {MAX_FILES:,} files or {format_size(MAX_SIZE)}"
        raise FairtrialError(cause, "Put its data in a published image.", source)

    def ignore(folder: str, names: list[str]) -> list[str]:
        inside = Path(folder).relative_to(source)
        return [name for name in names if ignored.match_file(inside / name)]

    try:
        for part in parts:
            shutil.copytree(source / part, target / part, symlinks=True, ignore=ignore)
    except shutil.Error as error:
        path, _, reason = error.args[0][0]
        raise FairtrialError(f"a file cannot be copied: {reason}", "Correct it.", path) from None


def harbor_json(added: AddedTasks) -> Json:
    """Return the document of `tasks add --from FOLDER --json`."""
    refused = [{"id": id, "reason": reason} for id, reason in added.problems.items()]
    tasks = list(map(task_json, added.tasks))
    return {"tasks": tasks, "drafts": [], "existing": added.existing_ids, "refused": refused}


def harbor_blocks(added: AddedTasks) -> list[Block]:
    """Return the new tasks, and why any others were refused."""
    refused = [TableBlock(["refused", "because"], list(added.problems.items()))]
    advice = "`fairtrial check` builds their images and proves them; then `fairtrial run`"
    return [*added.summary(), *(refused if added.problems else []), next_step(advice)]
