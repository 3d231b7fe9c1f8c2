"""Trials from several files, as one source."""

import pytest
from support.imported import load, pass_counts, warning_text
from support.outside import (
    harbor_job,
    harbor_trial,
    tau2,
    write,
)

from fairtrial.features.results.comparison import compare
from fairtrial.features.results.merge import merge
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.features.results.table import ResultsTable


def test_runs_of_one_system_are_its_trials_and_a_copy_is_not_one(tmp_path):
    for job, number in (("a", 0), ("b", 1), ("copy-of-b", 1)):
        harbor_job(tmp_path / job, [harbor_trial(task, number, number=number) for task in "xy"])
    source = load(tmp_path)
    assert pass_counts(source) == {"codex/gpt-5/high": (2, 4)}
    assert "counted once" in warning_text(source)
    assert pass_counts(load(tmp_path, "old=a", "new=b")) == {"old": (0, 2), "new": (2, 2)}
    assert pass_counts(load(tmp_path, "one=a", "one=b")) == {"one": (2, 4)}


def test_tasks_of_different_datasets_are_never_paired(tmp_path):
    write(tmp_path / "a.json", tau2("airline", [1, 0]))
    write(tmp_path / "b.json", tau2("retail", [1, 1, 0]))
    source = load(tmp_path)
    assert sorted(source.tasks) == ["airline/0", "airline/1", "retail/0", "retail/1", "retail/2"]
    assert pass_counts(source) == {"llm_agent/o4-mini": (3, 5)}
    assert {(t.stop, t.cost_usd) for t in source.trials} == {
        ("finished", 0.25),
        ("turn_limit", 0.25),
    }
    write(tmp_path / "c.json", tau2("airline", [1, 1], user="other"))
    found = compare(ResultsTable(load(tmp_path, "old=a.json", "new=c.json")), "old", "new")
    assert found.differs_in == ["grader.user_model"]
    assert not found.conditions_known


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_pooled_cost_is_incomplete_if_any_run_discarded_an_unpriced_attempt(order):
    def source(is_complete):
        arm = ArmInfo("a", run="0001", discarded_complete=is_complete)
        return Source("run", {"a": arm}, {"t": TaskInfo()}, [Trial("a", "t", 1, True, cost_usd=1)])

    (arm,) = score(ResultsTable(merge([source(is_complete) for is_complete in order]))).arms
    assert arm.cost_usd == 2
    assert arm.cost_complete is False
