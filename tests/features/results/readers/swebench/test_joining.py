"""Several of SWE-bench's files that describe one run, and the failures that none lists."""

import json

import pytest
from support.imported import load, pass_counts, warning_text
from support.outside import (
    instance_report,
    mini_trajectory,
    run_report,
    write,
)
from support.repos import cli

from fairtrial.errors import FairtrialError
from fairtrial.features.audit.audit import audit
from fairtrial.features.gate.decision import decide
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project
from fairtrial.records.gate_criteria import GateCriteria


def test_a_trials_own_files_add_to_its_run_and_are_not_more_trials(tmp_path):
    write(tmp_path / "m.final.json", run_report(["a", "b"], ["c"], incomplete_ids=["d"]))
    logs = tmp_path / "logs/run_evaluation"
    write(logs / "final/m/b/report.json", instance_report("b", False, ["t"], broken=["u"]))
    write(logs / "other/m/b/report.json", instance_report("b", True))
    write(tmp_path / "trajs/c.traj.json", mini_trajectory("c", "git log --all", "LimitsExceeded"))
    source = load(tmp_path)
    assert pass_counts(source) == {"m.final": (1, 4), "m.other": (1, 1)}
    trials = {trial.task: trial for trial in source.trials if trial.arm == "m.final"}
    assert trials["b"].grade == "regression"
    assert trials["c"].stop == "turn_limit"
    assert trials["c"].cost_usd == 2
    assert "disagrees with the trials" in warning_text(source)
    assert "no verdict on 1 task" in warning_text(source)
    assert [(f.arm, f.task, f.flag) for f in audit(Project(tmp_path), ["."]).flags] == [
        ("m.final", "c", "history_search")
    ]
    assert (
        "git log --all" in cli("trials", "show", "m.final", "c", "--run", ".", cwd=tmp_path).stdout
    )


def test_equal_repeats_both_count_and_shards_are_one_run(tmp_path):
    for run in ("same.run1", "same.run2"):
        write(tmp_path / f"{run}.json", run_report(["a"], ["b"]))
    write(tmp_path / "split.run1.json", run_report(["a"], [], incomplete_ids=["b", "c"]))
    write(tmp_path / "split.run2.json", run_report(["b"], [], incomplete_ids=["a", "c"]))
    write(tmp_path / "table.csv", "arm,task,resolved\nt,a,1\n")
    write(tmp_path / "settings.json", {"use-docker": True})
    write(tmp_path / "other/a/report.json", instance_report("a", False))
    assert pass_counts(load(tmp_path, ".", "table.csv")) == {
        "t": (1, 1),
        "same": (2, 4),
        "split": (2, 3),
        "other": (0, 1),
    }
    with pytest.raises(FairtrialError, match="named both a and b"):
        load(tmp_path, "a=table.csv", "b=table.csv")


def test_a_submission_is_never_scored_on_its_passes_alone(tmp_path):
    for name, resolved in (("x", ["a", "b"]), ("y", ["b", "c"])):
        results = {"resolved": resolved, "no_generation": ["d"], "no_logs": []}
        write(tmp_path / "copied" / name / "results/results.json", results)
        write(tmp_path / "evaluation/lite" / name / "results/results.json", results)
    write(tmp_path / "evaluation/lite/x/metadata.yaml", "info: {resolved: 40}\ntags: {model: [m]}")
    with pytest.raises(FairtrialError, match="not how many there were"):
        load(tmp_path, "copied/x")
    rows = (json.dumps({"instance_id": task, "base_commit": "0"}) for task in "abcdef")
    write(tmp_path / "instances.jsonl", "\n".join(rows))
    assert pass_counts(load(tmp_path, "copied", "instances.jsonl")) == {"x": (2, 6), "y": (2, 6)}
    source = load(tmp_path, "evaluation")
    assert pass_counts(source) == {"x": (2, 300), "y": (2, 300)}
    assert len(source.tasks) == 300
    assert source.arms["x"].model == "m"
    assert "gives 40.0% as its total" in warning_text(source)
    details = {task: {"resolved": task in "ab", "cost": 1} for task in "abcd"}
    write(tmp_path / "copied/x/per_instance_details.json", details)
    assert pass_counts(load(tmp_path, "copied/x")) == {"x": (2, 4)}


def test_instances_with_no_report_cannot_flatter_an_arm(tmp_path):
    tasks = [f"r__r-{number}" for number in range(60)]
    write(tmp_path / "old.json", run_report(tasks[15:], tasks[:15]))
    for task in tasks[:20]:
        write(tmp_path / f"new/logs/{task}/report.json", instance_report(task, True))
    write(tmp_path / f"new/logs/{tasks[20]}/run_instance.log", "the patch does not apply")
    source = load(tmp_path, "old.json", "new")
    assert pass_counts(source)["new"] == (20, 21)
    assert "may be too high" in warning_text(source)
    decision = decide(ResultsTable(source), GateCriteria(baseline="old", candidate="new"))
    assert decision.comparison.verdict == "better"
    assert decision.outcome == "inconclusive"
    write(tmp_path / "new/preds.json", [{"instance_id": task, "model_patch": ""} for task in tasks])
    assert pass_counts(load(tmp_path, "new")) == {"new": (20, 60)}
