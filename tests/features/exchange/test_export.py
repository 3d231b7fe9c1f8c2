"""An export is written whole or not at all, and reads back the same."""

import json
from pathlib import Path

import pytest
from support.repos import cli, cli_json
from support.results import csv_of
from support.varied import ARMS, COST, varied  # noqa: F401

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange import export as exporting
from fairtrial.features.exchange.export import export
from fairtrial.features.results.load import load_source
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project
from fairtrial.records.base import now
from fairtrial.records.estimate import Estimate
from fairtrial.records.manifest import InterimAnalysis

# ruff: noqa: F811


@pytest.mark.slow
def test_a_job_a_log_and_a_bundle_read_back_with_the_same_scores(varied):
    def scores(*names):
        arms = score(ResultsTable(load_source(project, names))).arms
        return [(a.name, a.harness, a.resolve_rate, a.stops, a.grades, a.cost_usd) for a in arms]

    project = Project(varied.root)
    paths = [
        varied.json("export", kind, "-o", f"again/{kind}")["path"]
        for kind in ("harbor-job", "inspect", "bundle")
    ]
    assert [scores(path) for path in paths] == [scores()] * 3 == [scores(*paths[:2])] * 3


def test_an_early_stop_and_an_unfinished_run_survive_an_export(varied):
    run = Project(varied.root).runs.find()
    whole = run.manifest
    look = InterimAnalysis(
        blocks=2, time=now(), outcome="clear", difference=Estimate(1, 0, 1, 0.998)
    )
    longer = whole.replace(
        contract=whole.contract.replace(trials=2), totals=whole.totals.replace(ended=None)
    )
    for name, manifest in (("stopped", whole.replace(looks=(look,))), ("paused", longer)):
        run.update(manifest)
        for kind in ("harbor-job", "inspect"):
            result = export(Project(varied.root), kind, output=Path(f"{name}-{kind}"))
            back = load_source(Project(varied.root), [str(result.path)])
            assert back.early_stop == manifest.stop
            assert back.unfinished == (name == "paused")


def test_any_sources_become_one_table_outside_a_repository(tmp_path):
    (tmp_path / "a.csv").write_text(csv_of({"x": [1, 2, 3]}))
    (tmp_path / "b.csv").write_text(csv_of({"x": [5, 5, 0]}))
    result = cli_json("export", "JSONL", "a.csv", "Total=b.csv", "--tasks", "t[01]", cwd=tmp_path)
    assert result["path"] == "trials.jsonl"
    assert result["trials"] == 20
    assert "will refuse this table: 'Total' looks like a summary" in result["warnings"][0]
    assert result["warning_codes"] == ["export_reads_differently"]
    assert "one run of fairtrial" in cli("export", "inspect", "a.csv", cwd=tmp_path, code=2).stderr


def test_nothing_is_overwritten_or_left_half_written(varied, monkeypatch):
    project, before = varied.project, {*varied.root.iterdir()}
    with pytest.raises(FairtrialError, match="already exists"):
        export(project, "csv", output=Path("pyproject.toml"))
    with pytest.raises(FairtrialError, match="needs 6 files"):
        export(project, "inspect", output=Path("one.eval"))
    with pytest.raises(FairtrialError, match="no task matches"):
        export(project, "predictions", globs=["nothing*"])

    def fill_the_disk(source, path):
        path.write_text("half")
        raise OSError

    monkeypatch.setitem(exporting._TABLE_WRITERS, "csv", fill_the_disk)
    with pytest.raises(OSError):
        export(project, "csv")
    assert {*varied.root.iterdir()} == before
    assert varied.git("status", "--short") == ""


@pytest.mark.slow
def test_one_file_can_be_named_and_a_patch_that_is_not_text_is_reported(calc):
    calc.attempt(r"printf 'caf\351\n' >> src/calc/notes.txt")
    result = export(Project(calc.root), "predictions", output=Path("out/p.jsonl"))
    assert json.loads(calc.read("out/p.jsonl"))["instance_id"] == calc.task("add").id
    assert "not UTF-8" in result.warnings[-1].text


@pytest.mark.slow
def test_the_suite_is_exported_whole_or_not_at_all(calc):
    task, other = calc.task("add"), calc.task("shout")
    result = calc.json("export", "harbor-tasks", "--tasks", task.id)
    assert result["tasks"] == 1
    assert result["next"] == "harbor run --path harbor-tasks --agent oracle"
    assert task.prompt in calc.read(f"harbor-tasks/{task.id}/instruction.md")
    calc.project.suite.update(other, retired="flaky")
    output = calc.cli("export", "swebench-instances", "--tasks", other.id, code=2).stderr
    assert "no task could be exported" in output
    assert "retired" in output
    assert "Wrote 1 task to swebench-instances" in calc.cli("export", "swebench-instances").stdout
    assert json.loads(calc.read("swebench-instances/instances.jsonl"))["instance_id"] == task.id
    assert "made from the suite" in calc.cli("export", "harbor-tasks", "1", code=2).stderr


def test_a_run_is_exported_by_the_patterns_that_chose_its_tasks(calc):
    calc.configure(arms={"idle": {"harness": "noop"}}, trials=1)
    pattern = f"{calc.project.suite.tasks()[0].facts.commit[:8]}*"
    calc.json("run", "--tasks", pattern)
    assert export(calc.project, "csv", globs=[pattern]).tasks == 1
