"""Generate the demo's repository: a small library, and a commit that fixes each of its bugs."""

import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from fairtrial.git import private_git

_BUGS_FILE = Path(__file__).parent / "demo_bugs.csv"
_MERGE_EVERY = 3
_FIRST_FILES = {
    ".gitignore": "__pycache__/\n",
    "requirements-test.txt": "pytest\n",
    "pantry/__init__.py": "",
    "CHANGELOG.md": "# Changes\n",
}


class _Bug(NamedTuple):
    """A row of demo_bugs.csv: a function's wrong and right bodies, and a call that differs."""

    name: str
    parameters: str
    wrong_body: str
    right_body: str
    arguments: str
    expected: str
    symptom: str

    def module(self, body: str) -> dict[str, str]:
        source = f"def {self.name}({self.parameters}):\n    return {body}\n"
        return {f"pantry/{self.name}.py": source}


def generate_repository(root: Path) -> None:
    """Create the repository. Fixes land by merge and by squash, among commits that give no task."""
    _, *rows = csv.reader(_BUGS_FILE.read_text("utf-8").splitlines())
    bugs = [_Bug(*row) for row in rows]
    date = datetime(2025, 6, 2, 9, tzinfo=UTC)

    def git(*args: str) -> None:
        variables = {}
        for role in ("AUTHOR", "COMMITTER"):
            variables[f"GIT_{role}_NAME"] = "fairtrial demo"
            variables[f"GIT_{role}_EMAIL"] = "demo@example.invalid"
            variables[f"GIT_{role}_DATE"] = date.isoformat()
        private_git(root, *args, stdin=b"", **variables)

    def commit(message: str, files: dict[str, str]) -> None:
        for path, text in files.items():
            (root / path).parent.mkdir(exist_ok=True)
            (root / path).write_text(text)
        git("add", "-A")
        git("commit", "-qm", message)

    root.mkdir(parents=True)
    git("init", "-q", "--initial-branch=main")
    first_files = dict(_FIRST_FILES)
    for bug in bugs:
        first_files |= bug.module(bug.wrong_body)
    commit("Start the library", first_files)
    commit("Add a README", {"README.md": "# pantry\n\nSmall helpers.\n"})
    for number, bug in enumerate(bugs, 1):
        date += timedelta(minutes=30)
        name = bug.name
        call = f"{name}({bug.arguments})"
        title = f"Fix {name}(), which {bug.symptom}"
        body = f"`pantry.{name}.{call}` should return `{bug.expected}`."
        test = f"from pantry.{name} import {name}\n\n\ndef test_{name}():\n"
        test += f"    assert {call} == {bug.expected}\n"
        files = bug.module(bug.right_body) | {f"tests/test_{name}.py": test}
        if number % _MERGE_EVERY == 0:
            git("checkout", "-qb", name)
            commit(f"{title}\n\n{body}", files)
            git("checkout", "-q", "main")
            git("merge", "-q", "--no-ff", "-m", f"Merge pull request #{number} from {name}", name)
        else:
            commit(f"{title} (#{number})\n\n{body}", files)
    commit("Add a version number", {"pantry/__init__.py": '__version__ = "1.0"\n'})
