"""The failures that SWE-bench's files do not list."""

import json

import pytest
from support.imported import load, pass_counts, warning_text
from support.outside import (
    instance_report,
    run_report,
    write,
)

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.decision import decide
from fairtrial.features.results.table import ResultsTable
from fairtrial.records.gate_criteria import GateCriteria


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
