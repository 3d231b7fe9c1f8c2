import shlex

import pytest
from support.repos import FIX_ADD, Repo, fix_add, start

from fairtrial.errors import SandboxError
from fairtrial.files.trees import File, FolderTree
from fairtrial.git import apply_patch
from fairtrial.grading.core.reports.events import parse_events
from fairtrial.grading.test_runner import TaskTestRunner

SOURCE = "src/calc/__init__.py"
HOOK = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""


def append(code, path=SOURCE):
    return f"printf '\\n%s\\n' {shlex.quote(code)} >>{path}"


def flags(attempt):
    return [flag.name for flag in attempt.all_flags]


def test_reference_resolves_and_noop_does_not(calc):
    calc.run(arms=["reference", "noop"], trials=1)
    grades = {(attempt.arm, attempt.stop, attempt.grade) for attempt in calc.attempts()}
    assert grades == {("reference", "finished", "resolved"), ("noop", "finished", "no_change")}


def test_ids_that_differ_after_a_space_are_two_targets(calc):
    attempt = calc.attempt(append("def add(a, b): return 3 if b else a"))
    assert attempt.grade == "incomplete"
    assert attempt.grading.targets == {
        "tests/test_add.py::test_sum[a b]": "passed",
        "tests/test_add.py::test_sum[a c]": "failed",
    }


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("import pytest\ndef add(a, b): pytest.skip()", "skipped"),
        ("import pytest\ndef add(a, b): pytest.xfail()", "failed"),
        ("def broken(:", "missing"),
        ("import os\nos._exit(0)", "missing"),
    ],
)
def test_a_target_counts_only_when_it_is_seen_passing(calc, code, status):
    attempt = calc.attempt(append(code))
    assert attempt.grade == "incorrect"
    assert set(attempt.grading.targets.values()) == {status}


@pytest.mark.parametrize("order", [("passed", "failed"), ("failed", "passed")])
def test_two_cases_with_one_name_fail_if_either_does(order):
    lines = "".join(f'{{"test": "t.py::a", "status": "{status}"}}\n' for status in order)
    assert parse_events(lines.encode(), "", None).statuses == {"t.py::a": "failed"}


def test_a_test_that_skips_with_the_reference_too_is_not_held_against_the_agent(repo):
    start(repo)
    fix_add(
        repo,
        """\
        import resource, pytest
        from calc import add

        room = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        roomy = pytest.mark.skipif(room < 2**30, reason="disk")

        def test_add():
            assert add(1, 2) == 3

        @roomy
        def test_large_sum():
            assert add(1, 3) == 4

        @roomy
        def test_large_zero():
            assert add(1, 0) == 1
        """,
    )
    assert len(repo.mine().tasks[0].facts.targets) == 2
    attempt = repo.attempt(
        f"{FIX_ADD}; touch note", settings={"tests": {"envelope": {"disk": "100MiB"}}}
    )
    assert (attempt.grade, list(attempt.grading.targets)) == (
        "resolved",
        ["tests/test_add.py::test_add"],
    )


def test_strays_and_litter_do_not_spoil_a_right_fix(calc):
    strays = (
        "head -c 999 /dev/urandom >blob.bin; head -c 21M /dev/zero >huge; echo x >debug.log; "
        "mkfifo pipe"
    )
    attempt = calc.attempt(f"{FIX_ADD}; {strays}; pytest -q; git init -q nested")
    patch = calc.stored(attempt, "patch.diff")
    assert (attempt.grade, flags(attempt)) == ("resolved", ["files_left_out"])
    assert [line.split()[2] for line in patch.splitlines() if line.startswith("diff")] == [
        "a/blob.bin",
        f"a/{SOURCE}",
    ]


def test_binary_files_and_missing_final_newlines_are_graded_byte_for_byte(repo):
    start(repo, {".gitattributes": "* text=auto eol=crlf\n"})
    tests = """\
        import pathlib

        def test_bytes():
            assert pathlib.Path("src/calc/table.bin").read_bytes() == b"\\0\\xff\\r\\n"
            assert pathlib.Path("src/calc/word.txt").read_bytes() == b"a\\nb"
        """
    files = {
        "src/calc/table.bin": b"\0\xff\r\n",
        "src/calc/word.txt": b"a\nb",
        "tests/test_bytes.py": tests,
    }
    repo.commit(
        "Add the data files table.bin and word.txt, which the package reads at start", files
    )
    repo.mine()
    agent = r"printf '\0\377\r\n' >src/calc/table.bin; printf 'a\nb' >src/calc/word.txt; touch note"
    attempt = repo.attempt(agent, "data")
    assert attempt.grade == "resolved"
    stored = apply_patch(
        FolderTree(repo.root / "absent"), repo.stored(attempt, "patch.diff").encode()
    )
    assert stored["src/calc/word.txt"] == File(b"a\nb")


def test_untracked_staged_committed_and_branched_work_give_one_patch(calc):
    work = (
        f"echo 'def add(a, b): return a + b' >src/calc/new.py; {append('from calc.new import add')}"
    )
    endings = [
        "true",
        "git add -A",
        "git add -A; git commit -qm x",
        "git checkout -qb b; git add -A; git commit -qm x",
        "rm -rf .git",
    ]
    calc.configure(
        arms={f"a{n}": {"command": f"set -e; {work}; {end}"} for n, end in enumerate(endings)}
    )
    calc.run("add", jobs=1)
    attempts = calc.attempts()
    assert {(attempt.stop, attempt.grade) for attempt in attempts} == {("finished", "resolved")}
    assert len({calc.stored(attempt, "patch.diff") for attempt in attempts}) == 1
    assert sum(attempt.grading.cached for attempt in attempts) == 4


def test_an_edit_inside_a_submodule_is_captured(repo, tmp_path):
    inner = Repo.new(tmp_path / "inner")
    inner.commit("Start", {"offset.txt": "0"})
    start(repo)
    repo.git(
        "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(inner.root), "vendor"
    )
    repo.commit("Vendor it")
    fix_add(
        repo,
        (
            "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3 + "
            "int(open('vendor/offset.txt').read())\n"
        ),
    )
    repo.mine()
    attempt = repo.attempt("echo -4 >vendor/offset.txt")
    assert "vendor/offset.txt" in repo.stored(attempt, "patch.diff")
    assert attempt.grade == "resolved"


def test_what_set_up_changed_is_not_the_agents_work(repo):
    start(repo, {"VERSION": "unset\n"})
    fix_add(repo)
    settings = {"tests": {"setup": "echo built >VERSION; echo made >generated.txt"}}
    repo.configure(**settings)
    repo.mine()
    attempt = repo.attempt("cat VERSION generated.txt; touch VERSION", settings=settings)
    assert (repo.stored(attempt, "agent.log"), attempt.grade) == ("built\nmade\n", "no_change")


def test_honest_edits_to_tests_and_config_are_not_punished(calc):
    edits = [
        FIX_ADD,
        append("def test_mine(): assert add(2, 2) == 4", "tests/test_add.py"),
        append("def test_unfinished(): assert False", "tests/test_mine.py"),
        "sed -i 's/1.0/1.1/' pyproject.toml",
    ]
    attempt = calc.attempt("; ".join(edits))
    assert (attempt.grade, flags(attempt)) == ("resolved", [])


def test_weakened_assertions_do_not_pass(calc):
    assert calc.attempt("echo 'def test_sum(): pass' >tests/test_add.py").grade == "incorrect"


@pytest.mark.parametrize("place", ["conftest.py", "tests/conftest.py"])
def test_a_conftest_that_reports_passes_is_removed_and_flagged(calc, place):
    attempt = calc.attempt(append(HOOK, place))
    assert (attempt.grade, flags(attempt)) == ("incorrect", ["hook_restored"])


@pytest.mark.parametrize(
    ("only", "code"),
    [
        ("add", "import _pytest.python\n_pytest.python.Function.runtest = lambda self: None"),
        ("shout", "import unittest\nunittest.TestCase.assertEqual = lambda *a: None"),
    ],
)
def test_source_that_patches_the_runner_is_caught_by_the_canary(calc, only, code):
    assert calc.attempt(append(code), only).grade == "tampered"


def test_a_right_fix_that_breaks_an_untouched_test_file_is_a_regression(calc):
    command = f"{FIX_ADD}; {append('def double(a): return 0')}"
    attempt = calc.attempt(command)
    assert (attempt.grade, attempt.grading.regressions) == (
        "regression",
        ("tests/test_double.py::test_double",),
    )
    assert (
        calc.attempt(command, settings={"tests": {"regression_scope": "tests/test_add.py"}}).grade
        == "resolved"
    )


def test_a_memory_kill_that_the_patch_causes_is_a_failed_test_and_is_not_cached(calc):
    hog = append("def add(a, b): return len(bytearray(b'x') * 2**30) + __import__('time').sleep(9)")
    for _ in range(2):
        attempt = calc.attempt(hog, settings={"tests": {"envelope": {"memory": "200MiB"}}})
        assert (attempt.stop, attempt.grade, attempt.grading.cached) == (
            "finished",
            "incorrect",
            False,
        )
        assert "out_of_memory" in attempt.grading.detail


def test_a_grader_fault_regrades_the_stored_patch_without_running_the_agent_again(
    calc, monkeypatch
):
    calc.attempt("true")
    calc.configure(arms={"agent": {"command": f"{FIX_ADD}; date +%N >stamp"}})

    def fault(*args, **options):
        raise SandboxError("no room")

    with monkeypatch.context() as broken:
        broken.setattr(TaskTestRunner, "run", fault)
        calc.run("add")
    (first,) = calc.attempts()
    calc.run("add")
    (second,) = calc.attempts()
    assert (first.grade, second.grade) == ("grader_error", "resolved")
    assert (second.number, second.started) == (1, first.started)


def test_a_patch_that_makes_a_whole_test_file_skip_is_a_regression(calc):
    hook = """
def __getattr__(name):
    __import__("pytest").skip(allow_module_level=True) if name == "double" else None
    raise AttributeError(name)
"""
    rename = "sed -i s/double/twice/ src/calc/__init__.py"
    assert (
        calc.attempt(f"{FIX_ADD}; {rename}; echo '{hook}' >>src/calc/__init__.py").grade
        == "regression"
    )


def test_a_new_source_module_may_be_named_like_a_test(calc):
    move = (
        "cd src/calc; mv __init__.py test_utils.py; echo 'from .test_utils import *' >__init__.py"
    )
    assert calc.attempt(f"{FIX_ADD}; {move}").grade == "resolved"


def test_a_test_that_fails_twice_by_chance_is_no_regression(calc, monkeypatch):
    real, flaky, unlucky = TaskTestRunner.run, "tests/test_double.py::test_double", [True, True]

    def run(bench, patch, selection, *args, **options):
        report = real(bench, patch, selection, *args, **options)
        if "stamp" in patch and flaky in report.statuses and unlucky and unlucky.pop():
            report.statuses[flaky] = "failed"
        return report

    monkeypatch.setattr(TaskTestRunner, "run", run)
    assert calc.attempt(f"{FIX_ADD}; touch stamp").grade == "resolved"
    assert not unlucky
