"""Real git repositories for tests, and the ways a user works in them."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from fairtrial.features.mine.mine import mine
from fairtrial.features.run.run import RunOptions, run
from fairtrial.files.yaml import dump
from fairtrial.project import Project

# One day for every commit, so that all tests share one set of packages.
DATE = "2025-06-02T09:00:00+00:00"
COMMAND = [sys.executable, "-m", "fairtrial"]
SMALL = {"cpus": {"floor": 0.25, "ceiling": 2}, "memory": {"floor": "128MiB", "ceiling": "2GiB"}}
PYPROJECT = """\
[project]
name = "calc"
version = "1.0"
description = "Sums"

[build-system]
requires = ["flit_core>=3.2,<4"]
build-backend = "flit_core.buildapi"

[dependency-groups]
test = ["pytest"]
"""


def cli(*args, cwd=None, code=0, stdin="", env=None):
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert "a bug in fairtrial" not in done.stderr
    return done


def cli_json(*args, **options):
    document = json.loads(cli(*args, "--json", **options).stdout)
    assert document["schema"] == 1
    return document


class Repo:
    def __init__(self, root: Path):
        self.root = root

    @classmethod
    def new(cls, root):
        root.mkdir(parents=True)
        repo = cls(root)
        repo.git("init", "-q", "--initial-branch=main")
        return repo

    def git(self, *args, date=DATE, author="dev@example.invalid"):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {
                f"GIT_{role}_NAME": "dev",
                f"GIT_{role}_EMAIL": author,
                f"GIT_{role}_DATE": date,
            }
        done = subprocess.run(
            ["git", *args], cwd=self.root, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            elif isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.write_text(textwrap.dedent(content))

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self, message, files=None, **who):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message, **who)
        return self.git("rev-parse", "HEAD")

    def merge(self, branch, message):
        self.git("merge", "-q", "--no-ff", "-m", message, branch)
        return self.git("rev-parse", "HEAD")

    def configure(self, **settings):
        (self.root / "fairtrial.yaml").write_text(
            dump({"envelope": SMALL, "trials": 1, **settings})
        )

    @property
    def project(self):
        return Project(self.root)

    def mine(self, **options):
        return mine(self.project, **options)

    def task(self, word):
        (found,) = [task for task in self.project.suite.tasks() if word in task.facts.title]
        return found

    def run(self, only=None, **options):
        """Run, on the one task whose title holds `only` if that is given."""
        tasks = [self.task(only).id] if only else []
        return run(self.project, RunOptions(**{"tasks": tasks, **options}))

    def attempts(self):
        """The counted attempts of the latest run."""
        return [history.counted for history in self.project.runs.find().histories()]

    def attempt(self, command, only="add", settings=None, **arm):
        """The attempt of one shell command as an agent."""
        self.configure(arms={"agent": {"command": command, **arm}}, **(settings or {}))
        self.run(only, new=True)
        (attempt,) = self.attempts()
        return attempt

    def grades(self, settings=None, **commands):
        """The grade of each shell command as an agent, on the only task."""
        arms = {name: {"command": command} for name, command in commands.items()}
        self.configure(arms=arms, **(settings or {}))
        self.run(new=True)
        return {attempt.arm: attempt.grade for attempt in self.attempts()}

    def stored(self, attempt, name):
        return self.project.runs.find().read(attempt, name).decode()

    def cli(self, *args, **options):
        return cli(*args, cwd=self.root, **options)

    def json(self, *args, **options):
        return cli_json(*args, cwd=self.root, **options)


FIX_ADD = "sed -i 's/return a - b  # add/return a + b  # add/' src/calc/__init__.py"
SOURCE = """\
def add(a, b):
    return a - b  # add


def double(a):
    return a * 2


def shout(text):
    return text
"""


def start(repo, files=None):
    base = {
        "pyproject.toml": PYPROJECT,
        ".gitignore": "*.log\nfairtrial.yaml\n",
        "src/calc/__init__.py": SOURCE,
        "tests/test_double.py": (
            "from calc import double\n\n\ndef test_double():\n    assert double(2) == 4\n"
        ),
    }
    return repo.commit("Start", base | (files or {}))


def fix_add(
    repo,
    tests=None,
    files=None,
    message="Fix add() so that it returns the sum of its two arguments",
):
    source = repo.read("src/calc/__init__.py").replace("a - b", "a + b")
    tests = tests or "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"
    changes = {"src/calc/__init__.py": source, "tests/test_add.py": tests}
    return repo.commit(message, changes | (files or {}))


def calculator(repo):
    start(
        repo,
        {
            "tests/test_add.py": (
                "from calc import add\n\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
            )
        },
    )
    more = """

import pytest


@pytest.mark.parametrize("a, b", [(1, 2), (5, 7)], ids=["a b", "a c"])
def test_sum(a, b):
    assert add(a, b) == sum([a, b])
"""
    fix_add(repo, repo.read("tests/test_add.py") + more)
    repo.commit(
        "Make shout() return its text in upper case, with nothing else changed",
        {
            "src/calc/__init__.py": repo.read("src/calc/__init__.py").replace(
                "return text", "return text.upper()"
            ),
            "tests/test_shout.py": """\
                import unittest

                from calc import shout


                class TestShout(unittest.TestCase):
                    def test_upper(self):
                        self.assertEqual(shout("a"), "A")
                """,
        },
    )
