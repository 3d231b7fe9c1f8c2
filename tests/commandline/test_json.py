import pytest
from support.repos import calculator


@pytest.fixture(scope="module")
def finished(mined_once, tmp_path_factory):
    calc = mined_once(calculator, tmp_path_factory.mktemp("json"))
    calc.cli("run", "reference", "noop", "--trials", 2)
    return calc


def test_tasks_have_their_promised_keys(finished):
    document = finished.json("tasks")
    keys = {"id", "commit", "base", "prompt", "category", "targets", "quarantined", "flags"}
    assert keys <= document["tasks"][0].keys()
    assert {"commit", "reason"} <= document["rejected"][0].keys()


def test_trials_have_their_promised_keys(finished):
    trial = finished.json("trials", 1)["trials"][0]
    keys = {"arm", "task", "trial", "attempts", "stop", "grade", "flags", "seconds", "cost_usd"}
    assert keys <= trial.keys()
    assert trial["usage"].keys() == {"requests", "input", "cache_read", "cache_write", "output"}


def test_a_report_has_its_promised_keys(finished):
    report = finished.json("report")
    best = report["arms"][0]
    assert best["name"] == "reference"
    assert best["pass_hat_k"] == {"1": 1, "2": 1}
    assert best["rank"] == {"low": 1, "high": 2}
    assert best["resolve_rate"].keys() == {"value", "low", "high", "level"}
    assert report["stopped_early"] is False


def test_a_comparison_has_its_promised_keys(finished):
    comparison = finished.json("compare", "--baseline", "noop", "--candidate", "reference")
    assert comparison["difference"]["value"] == 1
    assert comparison["verdict"] == "inconclusive"
    assert comparison["tasks"] == 2
    assert "harness" in comparison["differs_in"]


def test_a_misspelt_arm_gets_a_suggestion(finished):
    error = finished.cli("compare", "--baseline", "nop", "--candidate", "noop", code=2).stderr
    assert "Did you mean 'noop'" in error
