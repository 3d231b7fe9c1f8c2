"""Which of a change's tests become targets."""

import pytest
from support.mining import MemoryTree, feature, rejection_kinds
from support.repos import PYPROJECT, SOURCE, fix_add, start

from fairtrial.features.mine.targets import cases_among_flaky_ones, edited_tests


@pytest.mark.slow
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
    assert len(task.facts.quarantined) > 12  # A coin may land the same way in every run.
    assert "quarantined" in repo.cli("mine").stdout


@pytest.mark.parametrize(("flaky_cases", "distrusted"), [(0, 0), (2, 0), (3, 4), (4, 4)])
def test_a_case_that_was_lucky_among_flaky_ones_is_not_trusted(flaky_cases, distrusted):
    cases = [f"tests/test_a.py::test_coin[{n}]" for n in range(4)]
    tests = [*cases, "tests/test_a.py::test_add", "tests/test_b.py::test_coin[0]"]
    assert cases_among_flaky_ones(tests, cases[:flaky_cases]) == set(cases[:distrusted])


@pytest.mark.slow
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
@pytest.mark.slow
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
    assert expected.items() <= rejection_kinds(mined).items()
    assert "absent_package" in repo.cli("mine", code=2).stdout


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
    assert task.facts.environment.canary
    assert not task.facts.flags


@pytest.mark.parametrize(
    "path, template, untouched, edited",
    [
        (
            "t.py",
            "def test_a():\n    pass\n\n@mark(%d)\ndef test_b():\n    pass\n",
            "test_a",
            "test_b[1]",
        ),
        (
            "t.py",
            'def test_a():\n    pass\n\ndef test_b():\n    """\nx %d\n"""\n',
            "test_a",
            "test_b",
        ),
        (
            "t.js",
            "it('adds up', () => {});\nit(\n  'takes away',\n  () => %d);\n",
            "sum adds up",
            "sum takes away",
        ),
        ("t.go", "package t\nfunc TestA() {}\nfunc TestB() { f(%d) }\n", "TestA", "TestB/one"),
        (
            "t.rb",
            "  def test_a\n    1\n  end\n\n  def test_b\n\n    %d\n  end\n",
            "test_a",
            "test_b",
        ),
    ],
)
def test_a_test_is_edited_when_its_own_text_changes(path, template, untouched, edited):
    base = MemoryTree({path: template % 1})
    reference = MemoryTree({path: template % 2})
    tests = [f"{path}::{untouched}", f"{path}::{edited}"]
    assert edited_tests(tests, base, reference) == {f"{path}::{edited}"}
