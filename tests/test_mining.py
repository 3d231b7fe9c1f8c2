import signal
import subprocess
import sys
import time

import pytest
from support.repos import COMMAND, PYPROJECT, SOURCE, Repo, fix_add, start
from uv import find_uv_bin

from fairtrial.errors import FairtrialError
from fairtrial.features.mine import history
from fairtrial.output.progress import Progress


def kinds(mined):
    return {rejection.commit: rejection.kind for rejection in mined.rejected}


def feature(name):
    return {
        f"src/calc/{name}.py": f"def {name}():\n    return '{name}'\n",
        f"tests/test_{name}.py": (
            f"from calc.{name} import {name}\n\n\ndef test_{name}():\n    assert {name}()\n"
        ),
    }


def test_merge_squash_and_rebase_histories_are_alike_and_every_commit_is_accounted_for(repo):
    first = start(repo, {"CHANGELOG.md": "# Changes\n"})
    repo.git("checkout", "-qb", "topic")
    repo.commit("Write merged()\n\nIt returns its own name.", feature("merged"))
    repo.commit("Note it", {"CHANGELOG.md": "# Changes\n\n- The new function needs no argument.\n"})
    repo.git("checkout", "-q", "main")
    merged = repo.merge("topic", "Add merged() (#1)")
    squashed = repo.commit(
        "Add squashed() (#2)\n\nSigned-off-by: dev <d@e.invalid>", feature("squashed")
    )
    source, test = feature("rebased").items()
    half = repo.commit("Add rebased()", dict([source]))
    rebased = repo.commit("Test it", dict([test]))
    docs = repo.commit("Docs", {"README.md": "Hello"})
    mined = repo.mine()
    tasks = {task.facts.commit: task for task in mined.tasks}
    assert tasks.keys() == {merged, squashed, rebased}
    assert kinds(mined) == {first: "first_commit", half: "joined", docs: "no_code"}
    assert (tasks[merged].facts.base, tasks[rebased].facts.base) == (first, squashed)
    assert "It returns its own name." in tasks[merged].prompt
    assert "needs no argument" in tasks[merged].prompt
    assert "Signed-off" not in tasks[squashed].prompt
    assert tasks[squashed].facts.targets == ("tests/test_squashed.py::test_squashed",)
    assert b"tests/" not in tasks[squashed].fix
    assert b"src/" not in tasks[squashed].tests


def test_a_branch_sync_is_split_and_a_cherry_picked_copy_is_dropped(repo):
    start(repo)
    repo.git("checkout", "-qb", "stable")
    one, two = (repo.commit(f"Add {name}", feature(name)) for name in ("one", "two"))
    repo.git("checkout", "-q", "main")
    repo.commit("Docs", {"README.md": "Hello"})
    repo.git("cherry-pick", one)
    copy = repo.git("rev-parse", "HEAD")
    sync = repo.merge("stable", "Merge branch 'stable'")
    mined = repo.mine()
    commits = {task.facts.commit for task in mined.tasks}
    assert len(commits) == 2
    assert two in commits
    assert kinds(mined)[({one, copy} - commits).pop()] == "duplicate"
    assert kinds(mined)[sync] == "branch_sync"


def test_a_feature_branch_that_merged_main_into_itself_stays_one_change(repo):
    start(repo)
    repo.git("checkout", "-qb", "topic")
    repo.commit("Part one", {"a": "a"})
    repo.git("checkout", "-q", "main")
    repo.commit("Meanwhile", {"b": "b"})
    repo.git("checkout", "-q", "topic")
    repo.merge("main", "Merge branch 'main' into topic")
    repo.git("checkout", "-q", "main")
    repo.merge("topic", "Merge pull request #4 from someone/main")
    repository = repo.project.repository
    (change,) = history.changes(repository, history.mainline(repository, 1, None, ""))
    assert [commit.subject for commit in change.inner] == ["Part one"]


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
    (rejection,) = [found for found in repo.mine().rejected if found.commit == commit]
    assert "imports do not reach the workspace" in rejection.reason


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


def test_flaky_tests_are_quarantined_and_the_task_is_kept(repo):
    start(repo)
    fix_add(
        repo,
        """\
        import os
        import pytest
        from calc import add

        def test_add():
            assert add(1, 2) == 3

        @pytest.mark.parametrize("n", range(24))
        def test_coin(n):
            assert os.urandom(1)[0] % 2
        """,
    )
    mined = repo.mine()
    (task,) = mined.tasks
    assert task.facts.targets == ("tests/test_add.py::test_add",)
    assert len(task.facts.quarantined) > 20
    assert "quarantined" in repo.cli("mine").stdout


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


def test_tests_swept_up_by_an_import_error_are_not_targets(repo):
    old = "".join(f"\n\ndef test_old_{n}():\n    assert double({n}) == {2 * n}\n" for n in range(5))
    start(repo, {"tests/test_double.py": f"from calc import double\n{old}"})
    new = (
        f"from calc import double, triple\n{old}\n\ndef test_triple():\n    assert triple(1) == 3\n"
    )
    source = SOURCE + "\n\ndef triple(a):\n    return a * 3\n"
    repo.commit(
        "Add triple(a), which returns three times its argument",
        {"src/calc/__init__.py": source, "tests/test_double.py": new},
    )
    (task,) = repo.mine().tasks
    assert task.facts.targets == ("tests/test_double.py::test_triple",)
    breaks = (
        r"printf '\ndef triple(a): return a * 3\ndef double(a): return 0\n' >>src/calc/__init__.py"
    )
    assert len(repo.attempt(breaks, "triple").grading.regressions) == 4


def test_both_sides_run_with_the_references_runner_settings(repo):
    strict = PYPROJECT + '\n[tool.pytest.ini_options]\naddopts = "--strict-markers -x"\n'
    start(repo, {"pyproject.toml": strict})
    tests = """\
        import pytest
        from calc import add

        def test_add():
            assert add(1, 2) == 3

        @pytest.mark.stress
        def test_fine_already():
            assert add(1, 0) == 1
        """
    fix_add(repo, tests, {"pyproject.toml": strict + 'markers = ["stress"]\n'})
    assert repo.mine().tasks[0].facts.targets == ("tests/test_add.py::test_add",)


@pytest.mark.parametrize("body", ["while True:\n        pass", "import os\n    os._exit(9)"])
def test_a_hang_or_crash_before_the_fix_is_a_failure_of_that_test_alone(repo, body):
    start(repo, {"src/calc/spin.py": f"def spin():\n    {body}\n"})
    tests = (
        "from calc.spin import spin\n\ndef test_a():\n    assert spin()\n\ndef test_b():\n    "
        "assert spin\n"
    )
    repo.commit(
        "End the loop",
        {"src/calc/spin.py": "def spin():\n    return 1\n", "tests/test_spin.py": tests},
    )
    assert repo.mine().tasks[0].facts.targets == ("tests/test_spin.py::test_a",)


def test_changes_that_prove_nothing_are_rejected_with_reasons(repo):
    start(repo)

    def change(number, tests):
        return repo.commit(
            "Change", {f"src/calc/m{number}.py": "", f"tests/test_{number}.py": tests}
        )

    expected = {
        change(1, "def test_true():\n    assert True\n"): "already_passes",
        change(2, "HELPER = 1\n"): "no_tests_ran",
        change(3, "import os\nos._exit(0)\n"): "environment",
        change(4, "import absent_package\n"): "environment",
        change(5, "def test_false():\n    assert False\n"): "tests_fail",
    }
    mined = repo.mine()
    assert not mined.tasks
    assert expected.items() <= kinds(mined).items()
    assert "absent_package" in repo.cli("mine", code=2).stdout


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
    assert (task.facts.targets, task.facts.environment.runner) == (
        ("tests.py::One::testOne",),
        "unittest",
    )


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


def test_mining_is_incremental_and_writes_only_to_its_own_folder(calc):
    calc.write({"untracked.txt": "mine"})

    def outside():
        paths = [p for p in calc.root.rglob("*") if ".fairtrial" not in p.parts]
        return {path: path.stat().st_mtime_ns for path in paths}

    calc.commit("Add one", feature("one"))
    before = outside()
    mined = calc.mine()
    assert (len(mined.tasks), mined.new) == (3, 1)
    assert outside() == before
    assert calc.git("status", "--porcelain") == ""


def test_ctrl_c_keeps_finished_tasks_and_the_next_call_goes_on(repo):
    start(repo)
    for name in ("one", "two", "three"):
        repo.commit(f"Add {name}", feature(name))
    with subprocess.Popen(
        [*COMMAND, "mine", "-j1"], cwd=repo.root, stderr=subprocess.PIPE
    ) as child:
        while not list(repo.root.glob(".fairtrial/suite/tasks/[!.]*")) and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.stderr.read()
    assert child.returncode == 130
    mined = repo.mine()
    assert len(mined.tasks) == 3 > mined.new


def test_a_broken_environment_names_the_cause_and_the_fix(repo):
    start(repo, {"pyproject.toml": PYPROJECT.replace('["pytest"]', '["pytest>999"]')})
    fix_add(repo)
    said = repo.cli("mine", code=2).stderr
    assert "pytest>999" in said
    assert "Fix:" in said


def test_unusable_repositories_are_refused_with_a_fix(repo, tmp_path):
    with pytest.raises(FairtrialError, match="not inside a git repository"):
        Repo(tmp_path).mine()
    with pytest.raises(FairtrialError, match="no commits"):
        repo.mine()
    repo.commit("One", {"a.py": ""})
    repo.commit("Two", {"b.py": ""})
    with pytest.raises(FairtrialError, match="no tests were found"):
        repo.mine()
    repo.git("clone", "-q", "--depth=1", f"file://{repo.root}", str(tmp_path / "shallow"))
    with pytest.raises(FairtrialError, match="git fetch --unshallow"):
        Repo(tmp_path / "shallow").mine()


def test_a_fixture_that_multiplies_every_test_does_not_hide_the_canary(repo):
    conftest = """
        import pytest

        @pytest.fixture(autouse=True, params=["absent", "present"])
        def engine(request):
            if request.param == "absent":
                pytest.skip()
    """
    start(repo, {"tests/conftest.py": conftest})
    repo.commit("Add twice(), which returns its own name", feature("twice"))
    (task,) = repo.mine().tasks
    assert task.facts.targets == ("tests/test_twice.py::test_twice[present]",)
    assert task.facts.environment.canary and not task.facts.flags


def test_a_slow_install_says_what_it_is_waiting_for(repo, monkeypatch):
    start(repo, {})
    repo.commit("Add slow(), which returns its own name", feature("slow"))
    repo.configure(tests={"setup": f"sleep 1 # {repo.root}"})
    monkeypatch.setattr("fairtrial.environments.builder.SLOW_SECONDS", 0.5)
    progress, notes = Progress(), []
    progress.note = notes.append
    assert repo.mine(progress=progress).tasks
    assert any(note.startswith("Still ") and "tests.setup" in note for note in notes), notes
