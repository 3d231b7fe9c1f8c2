"""Grading a patch by its targets."""

import pytest
from support.edits import append
from support.repos import FIX_ADD, fix_add, start

from fairtrial.errors import SandboxError
from fairtrial.grading.test_runner import TaskTestRunner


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
    assert attempt.grade == "resolved"
    assert (list(attempt.grading.targets)) == ["tests/test_add.py::test_add"]


@pytest.mark.parametrize(
    ("only", "code"),
    [
        ("add", "import _pytest.python\n_pytest.python.Function.runtest = lambda self: None"),
        ("shout", "import unittest\nunittest.TestCase.assertEqual = lambda *a: None"),
    ],
)
def test_source_that_patches_the_runner_is_caught_by_the_canary(calc, only, code):
    assert calc.attempt(append(code), only).grade == "tampered"


def test_a_memory_kill_that_the_patch_causes_is_a_failed_test_and_is_not_cached(calc):
    hog = append("def add(a, b): return len(bytearray(b'x') * 2**30) + __import__('time').sleep(9)")
    for _ in range(2):
        attempt = calc.attempt(hog, settings={"tests": {"envelope": {"memory": "200MiB"}}})
        assert attempt.stop == "finished"
        assert attempt.grade == "incorrect"
        assert not attempt.grading.cached
        assert "out_of_memory" in attempt.grading.detail


def test_a_grader_fault_regrades_the_stored_patch_without_running_the_agent_again(
    calc, monkeypatch
):
    calc.configure(arms={"agent": {"command": f"{FIX_ADD}; date +%N >stamp"}})
    real = TaskTestRunner.run

    def fault(runner, patch, *args, **options):
        if "stamp" in patch:
            raise SandboxError("no room")
        return real(runner, patch, *args, **options)

    with monkeypatch.context() as broken:
        broken.setattr(TaskTestRunner, "run", fault)
        calc.run("add")
    (first,) = calc.attempts()
    calc.run("add")
    (second,) = calc.attempts()
    assert first.grade == "grader_error"
    assert second.grade == "resolved"
    assert second.number == 1
    assert second.started == first.started
