"""Detecting how tests are run, and validating changes."""

import subprocess
import sys

import pytest
from support.mining import feature
from support.repos import PYPROJECT, Repo, fix_add, start
from uv import find_uv_bin

from fairtrial.errors import FairtrialError
from fairtrial.output.progress import Progress


def test_imports_resolve_to_the_workspace_for_agent_and_grader(calc, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(calc.root / "src"))
    attempt = calc.attempt(
        "cd /; python -c 'import calc; print(calc.__file__, calc.add(1, 2))'; cd -; touch note"
    )
    assert "/home/dev/project/src/calc/__init__.py -1" in calc.stored(attempt, "agent.log")
    assert attempt.grade == "incorrect"


def test_a_project_that_imports_from_elsewhere_is_rejected(repo):
    start(repo)
    commit = fix_add(repo)
    shadow = 'cp -r src/calc "$(python -c "import site; print(site.getsitepackages()[0])")"'
    repo.configure(tests={"setup": shadow})
    (rejection,) = [each for each in repo.mine().rejected if each.commit == commit]
    assert "imports do not reach the workspace" in rejection.reason


@pytest.mark.slow
def test_packages_come_from_the_lock_file_or_else_from_the_commits_date(repo):
    start(repo)
    fix_add(repo)
    repo.write(
        {"pyproject.toml": PYPROJECT.replace('"Sums"', '"Sums"\nrequires-python = ">=3.11"')}
    )
    lock = [find_uv_bin(), "lock", "-q", "--exclude-newer", "2024-05-01", "-p", sys.executable]
    subprocess.run(lock, cwd=repo.root, check=True)
    repo.commit("Lock")
    repo.commit("Add one", feature("one"))
    environments = {
        task.facts.environment.origin: task.facts.environment for task in repo.mine().tasks
    }
    assert "pytest==8.2.0" in environments["uv.lock"].packages
    assert {"pytest==8.3.5", "pytest==8.4.0"} & set(environments["date"].packages)


def test_hash_seed_locale_and_zone_are_pinned_and_the_project_is_installed_whole(repo, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    start(repo, {"data/sum.txt": "3"})
    fix_add(
        repo,
        """\
        import importlib.metadata, locale, pathlib, sys, time
        from calc import add

        def test_add():
            assert not sys.flags.hash_randomization
            assert time.tzname[0] == "UTC" and locale.getpreferredencoding().lower() == "utf-8"
            assert importlib.metadata.version("calc") == "1.0"
            assert add(1, 2) == int(pathlib.Path("data/sum.txt").read_text())
        """,
    )
    assert len(repo.mine().tasks) == 1


def test_a_unittest_project_with_no_packaging_is_mined(repo):
    repo.commit("Start", {"tool.py": "def one():\n    return 0\n"})
    tests = "import unittest, tool\n\nclass One(unittest.TestCase):\n    def testOne(self):\n"
    repo.commit(
        "Fix",
        {
            "tool.py": "def one():\n    return 1\n",
            "tests.py": tests + "        self.assertTrue(tool.one())\n",
        },
    )
    (task,) = repo.mine().tasks
    assert task.facts.targets == ("tests.py::One::testOne",)
    assert task.facts.environment.runner == "unittest"


@pytest.mark.slow
def test_a_version_from_tags_is_supplied_and_a_new_dependency_is_flagged(repo):
    project = """\
        [project]
        name = "calc"
        dynamic = ["version"]
        dependencies = [%s]
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        build-backend = "setuptools.build_meta"
        [tool.setuptools_scm]
        version_file = "src/calc/_version.py"
        """
    start(repo, {"pyproject.toml": project % ""})
    repo.git("tag", "v2.3.0")
    tests = (
        "import six\nfrom calc import add, _version\n\ndef test_add():\n    assert (add(1, 2), "
        "_version.version) == (3, '2.3.0')\n"
    )
    fix_add(repo, tests, {"pyproject.toml": project % '"six"'})
    (task,) = repo.mine().tasks
    assert ("adds_dependency", "six") in [(flag.name, flag.evidence) for flag in task.facts.flags]


def test_a_broken_environment_names_the_cause_and_the_fix(repo):
    start(repo, {"pyproject.toml": PYPROJECT.replace('["pytest"]', '["pytest>999"]')})
    fix_add(repo)
    message = repo.cli("mine", code=2).stderr
    assert "pytest>999" in message
    assert "Fix:" in message


def test_a_slow_install_says_what_it_is_waiting_for(repo, monkeypatch):
    start(repo, {})
    repo.commit("Add slow(), which returns its own name", feature("slow"))
    repo.configure(tests={"setup": f"sleep 1 # {repo.root}"})
    monkeypatch.setattr("fairtrial.environments.builder.SLOW_SECONDS", 0.5)
    progress, notes = Progress(), []
    progress.note = notes.append
    assert repo.mine(progress=progress).tasks
    assert any(note.startswith("Still ") and "tests.setup" in note for note in notes), notes


def test_a_folder_outside_git_is_refused(tmp_path):
    with pytest.raises(FairtrialError, match="not inside a git repository"):
        Repo(tmp_path).mine()


def test_a_repository_with_no_commits_is_refused(repo):
    with pytest.raises(FairtrialError, match="no commits"):
        repo.mine()


def test_a_repository_with_no_tests_is_told_which_languages_are_known(repo):
    repo.commit("One", {"a.py": ""})
    with pytest.raises(FairtrialError, match=r"no tests were found .* Python, JavaScript"):
        repo.mine()


def test_a_shallow_clone_is_refused(repo, tmp_path):
    repo.commit("One", {"a.py": ""})
    repo.commit("Two", {"b.py": ""})
    repo.git("clone", "-q", "--depth=1", f"file://{repo.root}", str(tmp_path / "shallow"))
    with pytest.raises(FairtrialError, match="git fetch --unshallow"):
        Repo(tmp_path / "shallow").mine()
