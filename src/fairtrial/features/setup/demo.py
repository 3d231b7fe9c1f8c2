"""The whole flow on a generated repository, with simulated agents and no key."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.git import private_git
from fairtrial.project import Project

BASELINE, CANDIDATE = "simulated-weak", "simulated-strong"
_CONFIG = f"""\
# Simulated agents call no model: they write the real fix with the stated probability.
arms:
  {BASELINE}: {{harness: simulated, solve_rate: 0.3}}
  {CANDIDATE}: {{harness: simulated, solve_rate: 0.8}}
trials: 3
seed: 1
envelope: {{cpus: {{floor: 0.5, ceiling: 2}}, memory: {{floor: 256MiB, ceiling: 1GiB}}}}
"""


def make_demo(folder: Path) -> Project:
    root = folder / "pantry"
    if root.exists():
        raise FairtrialError("already exists", "Name another folder, or delete this one.", root)
    generate(root)
    (root / CONFIG_NAME).write_text(_CONFIG)
    return Project(root)


class Bug(NamedTuple):
    """A function's first, wrong body; its right one; and a call that tells them apart."""

    signature: str
    wrong: str
    right: str
    call: str
    expected: str
    report: str


BUGS = [
    Bug(
        "mean(xs)", "sum(xs) // len(xs)", "sum(xs) / len(xs)", "[1, 2]", "1.5", "drops the fraction"
    ),
    Bug(
        "clamp(x, low, high)",
        "min(x, high)",
        "max(low, min(x, high))",
        "-5, 0, 9",
        "0",
        "ignores its lower bound",
    ),
    Bug(
        "slug(text)",
        "text.replace(' ', '-')",
        "'-'.join(text.lower().split())",
        "'A  b'",
        "'a-b'",
        "keeps capitals and repeats dashes",
    ),
    Bug(
        "last(xs, n)",
        "xs[-n:]",
        "xs[-n:] if n else []",
        "[1, 2], 0",
        "[]",
        "returns everything when n is zero",
    ),
    Bug(
        "unique(xs)",
        "sorted(set(xs))",
        "list(dict.fromkeys(xs))",
        "[2, 1, 2]",
        "[2, 1]",
        "loses the order of first appearance",
    ),
    Bug(
        "is_leap(year)",
        "year % 4 == 0",
        "year % 4 == 0 and (year % 100 > 0 or year % 400 == 0)",
        "1900",
        "False",
        "is wrong for century years",
    ),
    Bug(
        "pages(items, size)",
        "items // size",
        "-(-items // size)",
        "11, 5",
        "3",
        "forgets the last, partial page",
    ),
    Bug(
        "extension(name)",
        "name.split('.')[1]",
        "name.rpartition('.')[2]",
        "'a.tar.gz'",
        "'gz'",
        "fails on names with several dots",
    ),
    Bug(
        "words(text)",
        "len(text.split(' '))",
        "len(text.split())",
        "''",
        "0",
        "counts a word in empty text",
    ),
    Bug(
        "percent(part, whole)",
        "100 * part / whole",
        "100 * part / whole if whole else 0",
        "0, 0",
        "0",
        "crashes when the whole is zero",
    ),
    Bug(
        "initials(name)",
        "name[0]",
        "''.join(part[0] for part in name.split())",
        "'Ab Cd'",
        "'AC'",
        "gives only the first letter",
    ),
    Bug(
        "unprefix(text, prefix)",
        "text.lstrip(prefix)",
        "text[len(prefix):] if text.startswith(prefix) else text",
        "'aab', 'a'",
        "'ab'",
        "strips too many characters",
    ),
]
_FIRST = {
    ".gitignore": "__pycache__/\n",
    "requirements-test.txt": "pytest\n",
    "pantry/__init__.py": "",
    "CHANGELOG.md": "# Changes\n",
}


def generate(root: Path) -> None:
    """Fixes land by merge and by squash, among commits that cannot be tasks."""
    root.mkdir(parents=True)
    when = datetime(2025, 6, 2, 9, tzinfo=UTC)

    def git(*args: str) -> None:
        people = {
            "NAME": "fairtrial demo",
            "EMAIL": "demo@example.invalid",
            "DATE": when.isoformat(),
        }
        variables = {f"GIT_{r}_{k}": v for r in ("AUTHOR", "COMMITTER") for k, v in people.items()}
        private_git(root, *args, stdin=b"", **variables)

    def commit(message: str, files: dict[str, str]) -> None:
        for path, text in files.items():
            (root / path).parent.mkdir(exist_ok=True)
            (root / path).write_text(text)
        git("add", "-A")
        git("commit", "-qm", message)

    git("init", "-q", "--initial-branch=main")
    names = [bug.signature.partition("(")[0] for bug in BUGS]
    modules = {
        f"pantry/{n}.py": _module(bug, bug.wrong) for n, bug in zip(names, BUGS, strict=True)
    }
    commit("Start the library", _FIRST | modules)
    commit("Add a README", {"README.md": "# pantry\n\nSmall helpers.\n"})
    for number, (name, bug) in enumerate(zip(names, BUGS, strict=True), 1):
        when += timedelta(minutes=30)
        call = f"{name}({bug.call})"
        title = f"Fix {name}(), which {bug.report}"
        body = f"`pantry.{name}.{call}` should return `{bug.expected}`."
        test = f"from pantry.{name} import {name}\n\n\ndef test_{name}():\n"
        files = {
            f"pantry/{name}.py": _module(bug, bug.right),
            f"tests/test_{name}.py": f"{test}    assert {call} == {bug.expected}\n",
        }
        if number % 3:
            commit(f"{title} (#{number})\n\n{body}", files)
        else:
            git("checkout", "-qb", name)
            commit(f"{title}\n\n{body}", files)
            git("checkout", "-q", "main")
            git("merge", "-q", "--no-ff", "-m", f"Merge pull request #{number} from {name}", name)
    commit("Add a version number", {"pantry/__init__.py": '__version__ = "1.0"\n'})


def _module(bug: Bug, body: str) -> str:
    return f"def {bug.signature}:\n    return {body}\n"
