"""Results show which tests are unfair, and `tasks amend` corrects them."""

import pytest
from support.repos import FIX_ADD, SOURCE, start

TESTS = """\
import calc

def test_sum():
    assert calc.add(1, 2) == 3

def test_unstated():
    assert calc.shout("a") == "A"
"""
UNSTATED = "tests/test_add.py::test_unstated"


def with_an_unstated_demand(repo):
    start(repo)
    source = SOURCE.replace("a - b", "a + b").replace("return text", "return text.upper()")
    files = {"src/calc/__init__.py": source, "tests/test_add.py": TESTS}
    repo.commit("Fix add() so that it returns the sum of its two arguments", files)


@pytest.fixture
def unfair(mined_once, tmp_path):
    return mined_once(with_an_unstated_demand, tmp_path)


@pytest.mark.slow
def test_health_shows_the_target_that_near_misses_fail_and_dropping_it_regrades_all_arms(unfair):
    grades = unfair.grades(one=FIX_ADD, two=f"{FIX_ADD}; echo >>pyproject.toml", far="echo >a.txt")
    assert grades == {"one": "incomplete", "two": "incomplete", "far": "incorrect"}
    (task,) = unfair.json("tasks", "health")["tasks"]
    (suspect,) = task["suspect_targets"]
    assert (suspect["target"], suspect["arms"]) == (UNSTATED, ["one", "two"])
    shown = unfair.cli("tasks", "health").stdout
    assert "assert 'a' == 'A'" in shown
    assert "returns the sum" in shown

    amend = ("tasks", "amend", task["id"], "--reason", "nobody asked for it", "--drop-target")
    assert "has no target called 'test_x'" in unfair.cli(*amend, "test_x", code=2).stderr
    (moved,) = unfair.json(*amend, "test_unstated")["regraded"].values()
    assert moved == {"one": "0 to 1", "two": "0 to 1", "far": "0 to 0"}
    assert "nobody asked for it" in " ".join(unfair.json("report")["warnings"])
    assert unfair.json(*amend, "test_unstated")["regraded"] == {}
    assert "no target" in unfair.cli(*amend, "test_sum", code=2).stderr
    (mined,) = unfair.mine().tasks
    assert (mined.facts.targets, mined.facts.flaky_tests) == (("tests/test_add.py::test_sum",), [])


def test_an_addition_to_the_prompt_is_kept_with_its_reason(unfair):
    id = unfair.task("add").id
    assert "reason" in unfair.cli("tasks", "amend", id, "--add", "Shout.", code=2).stderr
    unfair.cli(
        "tasks", "amend", id, "--add", "shout() must give upper case.", "--reason", "unstated"
    )
    (task,) = unfair.mine().tasks
    assert task.prompt.endswith("arguments\n\nshout() must give upper case.")
    assert [amendment.reason for amendment in task.facts.amendments] == ["unstated"]
