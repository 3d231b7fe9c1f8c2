"""A suite on disk: one folder of plain files for each task, and a note for each rejected commit."""

import shutil
import uuid
from pathlib import Path

from pydantic import ValidationError

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dict, get_str, parse_json
from fairtrial.files.ownership import remove_tree
from fairtrial.files.text import read_bytes, read_text_file, write_atomically
from fairtrial.files.yaml import dump
from fairtrial.records.image_task import PARTS
from fairtrial.records.task import SUITE_FORMAT, Rejection, Task, TaskFacts
from fairtrial.store.versions import load_versioned
from fairtrial.units import MIB

MAX_PROMPT = MIB
MAX_PATCH = 256 * MIB


def read_task(folder: Path) -> Task:
    """Return the task in a folder."""
    facts = load_versioned(folder / "task.yaml", TaskFacts, SUITE_FORMAT)
    prompt = read_text_file(folder / "prompt.md", MAX_PROMPT).strip()
    if not prompt:
        raise FairtrialError("is empty", "Write what the agent should do.", folder / "prompt.md")
    if facts.image:
        return Task(facts.replace(id=folder.name), prompt, tests=b"", fix=None, folder=folder)
    fix = folder / "fix.patch"
    check = folder / "check"
    return Task(
        # The folder's name wins, so that a task can be copied or renamed.
        facts.replace(id=folder.name),
        prompt,
        tests=read_bytes(folder / "tests.patch", MAX_PATCH),
        fix=read_bytes(fix, MAX_PATCH) if fix.exists() else None,
        check=read_text_file(check, MAX_PROMPT).encode() if check.exists() else None,
    )


def write_task(task: Task, folder: Path) -> None:
    """Write a task to a folder. A new task appears whole or not at all."""
    draft = folder.with_name(f".{uuid.uuid4().hex}.part")
    draft.mkdir(parents=True)
    try:
        (draft / "task.yaml").write_text(_task_yaml(task.facts), "utf-8")
        (draft / "prompt.md").write_text(task.prompt + "\n", "utf-8")
        if not task.folder:
            (draft / "tests.patch").write_bytes(task.tests)
        for part in PARTS:
            if task.folder and (task.folder / part).is_dir() and not (folder / part).exists():
                shutil.copytree(task.folder / part, draft / part, symlinks=True)
        if task.fix is not None:
            (draft / "fix.patch").write_bytes(task.fix)
        if task.check:
            (draft / "check").write_bytes(task.check)
        if not folder.exists():
            draft.rename(folder)
        # task.yaml goes last, since it says how current the others are.
        for file in sorted(draft.glob("*"), key=lambda path: path.name == "task.yaml"):
            file.replace(folder / file.name)
    finally:
        remove_tree(draft)


def _task_yaml(facts: TaskFacts) -> str:
    fields = facts.model_dump(mode="json", exclude_defaults=True)
    return dump({"format": facts.format, "id": facts.id, "category": facts.category} | fields)


class Suite:
    """A suite's folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, task: str) -> Path:
        return self.root / "tasks" / task

    def tasks(self) -> list[Task]:
        """Return the tasks, newest first."""
        tasks = [read_task(folder) for folder in sorted((self.root / "tasks").glob("[!.]*/"))]
        return sorted(tasks, key=lambda task: task.facts.date.timestamp(), reverse=True)

    def add(self, task: Task) -> None:
        """Store a task, and forget any earlier rejection of its commit."""
        self._make_folders()
        write_task(task, self.folder(task.id))
        if task.facts.derived:
            return  # Its commit may give no task by itself.
        for rejection in (self.root / "rejected").glob(f"{task.facts.commit}*.json"):
            project_path = get_str(get_dict(parse_json(rejection.read_bytes())), "path")
            if project_path == task.facts.environment.path:
                rejection.unlink()

    def keep_earlier_version(self, task: Task) -> None:
        """Keep a copy of a task that mining is about to correct."""
        write_task(task, self._earlier_folder(task.id, task.hash))

    def has_earlier_version(self, task: str, hash: str) -> bool:
        """Return whether mining has corrected the version of a task that had this hash."""
        return self._earlier_folder(task, hash).is_dir()

    def _earlier_folder(self, task: str, hash: str) -> Path:
        return self.root / "earlier" / task / hash[:12]

    def update(self, task: Task, **facts: object) -> None:
        """Change fields of a task's task.yaml."""
        text = _task_yaml(task.facts.replace(**facts))
        write_atomically(self.folder(task.id) / "task.yaml", text)

    def held_out_uses(self) -> list[str]:
        """Return one line for each run that has used the held-out tasks."""
        path = self.root / "held-out-uses.txt"
        return read_text_file(path, MAX_PROMPT).splitlines() if path.exists() else []

    def record_held_out_use(self, note: str) -> None:
        """Record a use of the held-out tasks, with the suite, so that all who share it count."""
        with open(self.root / "held-out-uses.txt", "a", encoding="utf-8") as stream:
            print(note, file=stream)

    def rejections(self) -> list[Rejection]:
        """Return why commits gave no task, newest first."""
        rejections = []
        for path in sorted((self.root / "rejected").glob("*.json")):
            try:
                rejections.append(Rejection.model_validate_json(path.read_bytes()))
            except ValidationError:
                continue  # Mining writes it again.
        return sorted(rejections, key=lambda rejection: rejection.date.timestamp(), reverse=True)

    def reject(self, rejection: Rejection) -> None:
        """Store why a commit gave no task."""
        self._make_folders()
        name = rejection.commit
        if rejection.path:
            name += f"-{uuid.uuid5(uuid.NAMESPACE_URL, rejection.path).hex[:8]}"
        path = self.root / "rejected" / f"{name}.json"
        write_atomically(path, rejection.model_dump_json(indent=1))

    def read_note(self, key: str) -> str | None:
        """Return what mining noted under a key, if it did."""
        path = self.note_path(key)
        return read_text_file(path, MAX_PROMPT) if path.exists() else None

    def write_note(self, key: str, text: str) -> None:
        """Keep the outcome of slow or paid work that made no task, so that it is not done again."""
        self._make_folders()
        self.note_path(key).parent.mkdir(exist_ok=True)
        write_atomically(self.note_path(key), text)

    def note_path(self, key: str) -> Path:
        """Return the file of the note that has a key."""
        return self.root / "notes" / key

    def _make_folders(self) -> None:
        for name in ("tasks", "rejected"):
            (self.root / name).mkdir(parents=True, exist_ok=True)
        if not (self.root / ".gitattributes").exists():
            # A suite may be shared through git, which must not convert the patches' line endings.
            write_atomically(self.root / ".gitattributes", "* -text\n")
