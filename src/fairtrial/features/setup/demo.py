"""The demo: generate a small library with a commit for each bug, then mine, run and compare."""

import csv
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TextIO

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.mine import mine, require_tasks
from fairtrial.features.mine.view import mining_summary
from fairtrial.features.report.html.page import render
from fairtrial.features.report.overview import overview
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.comparison_view import comparison_blocks
from fairtrial.features.run.run import RunOptions, run
from fairtrial.files.text import write_atomically
from fairtrial.git import private_git
from fairtrial.output.blocks import Block, Heading, Verbatim
from fairtrial.output.progress import Progress
from fairtrial.output.terminal import draw
from fairtrial.project import Project

_BASELINE = "simulated-weak"
_CANDIDATE = "simulated-strong"
_CONFIG = f"""\
# Simulated agents call no model: they write the real fix with the stated probability.
# Their costs are made up, and nothing is spent.
arms:
  {_BASELINE}: {{harness: simulated, solve_rate: 0.3, simulated_cost_usd: 0.4}}
  {_CANDIDATE}: {{harness: simulated, solve_rate: 0.8, simulated_cost_usd: 0.6}}
trials: 3
seed: 1
envelope: {{cpus: {{floor: 0.5, ceiling: 2}}, memory: {{floor: 256MiB, ceiling: 1GiB}}}}
"""
_NEXT_COMMANDS = """\
  cd your-repository
  fairtrial init
  fairtrial mine
  fairtrial run
  fairtrial compare --baseline current --candidate candidate"""
_BUGS_FILE = Path(__file__).parent / "demo_bugs.csv"
_MERGE_EVERY = 3
_FIRST_FILES = {
    ".gitignore": "__pycache__/\n",
    "requirements-test.txt": "pytest\n",
    "pantry/__init__.py": "",
    "CHANGELOG.md": "# Changes\n",
}


def run_demo(
    keep_in: Path | None, sandbox: str | None, progress: Progress, stream: TextIO
) -> tuple[Comparison, list[Block]]:
    """Go through the demo, telling of its steps on a stream. Return the verdict and its view."""
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(keep_in or temporary).absolute() / "pantry"
        if root.exists():
            raise FairtrialError("already exists", "Name another folder, or delete this one.", root)
        _generate_repository(root)
        (root / CONFIG_NAME).write_text(_CONFIG)
        project = Project(root)
        draw([Heading("1. Mine tasks from a small generated repository")], stream)
        mined = mine(project, sandbox=sandbox, progress=progress)
        require_tasks(mined)
        draw(
            [
                *mining_summary(mined),
                Heading("2. Run two simulated agents on them, with made-up costs"),
            ],
            stream,
        )
        run(project, RunOptions(sandbox=sandbox), progress)
        report = overview(project, (), (_BASELINE, _CANDIDATE))
        page = (project.root if keep_in else project.cache.folder("logs")) / "report.html"
        write_atomically(page, render(report))
    assert report.comparison
    places = f"The whole report: {page.as_uri()}"
    if keep_in:
        places += f"\nThe repository is kept in {project.root}"
    blocks = [Heading("3. Compare them"), *comparison_blocks(report.comparison), Verbatim(places)]
    blocks += [Heading("Next, on your own repository"), Verbatim(_NEXT_COMMANDS)]
    return report.comparison, blocks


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


def _generate_repository(root: Path) -> None:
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
