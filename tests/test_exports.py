import csv
import dataclasses
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.arms import MODEL
from support.peers import run_peer, validate_atif
from support.repos import FIX_ADD, cli, cli_json
from support.results import csv_of
from support.varied import ARMS, COST, varied  # noqa: F401

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange import export as exporting
from fairtrial.features.exchange.export import export
from fairtrial.features.exchange.export_warnings import about_rates
from fairtrial.features.exchange.writers.runs import file_names
from fairtrial.features.exchange.writers.tables import write_csv, write_jsonl
from fairtrial.features.results.load import load_source
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project
from fairtrial.records.attempt import Metering
from fairtrial.records.base import now
from fairtrial.records.estimate import Estimate
from fairtrial.records.manifest import InterimAnalysis
from fairtrial.records.transcript import Step, Transcript
from fairtrial.store.atif import write_atif

# ruff: noqa: F811


def headline(repo):
    return {arm["name"]: arm["resolve_rate"]["value"] for arm in repo.json("report")["arms"]}


def tabulated(scores):
    """Without the few numbers that a table has no column for."""
    kept = {k: v for k, v in scores.items() if k not in ("tool_calls", "retries", "prompt_kinds")}
    return kept | {"categories": {k: tabulated(v) for k, v in kept.get("categories", {}).items()}}


def source_of(*trials, **more):
    arms = {trial.arm: ArmInfo(trial.arm) for trial in trials}
    return Source("", arms, {t.task: TaskInfo(category=t.task) for t in trials}, trials, **more)


@pytest.mark.parametrize("kind", ["csv", pytest.param("jsonl", marks=pytest.mark.slow)])
def test_a_table_reads_back_with_the_same_numbers(varied, kind):
    done = varied.json("export", kind)
    assert (done["path"], done["trials"], done["tasks"]) == (f"calc-run-1.{kind}", 12, 2)
    assert done["next"] == f"fairtrial report calc-run-1.{kind}"
    ours, theirs = varied.json("report")["arms"], varied.json("report", done["path"])["arms"]
    assert {arm["name"] for arm in theirs} == ARMS.keys()
    assert list(map(tabulated, theirs)) == list(map(tabulated, ours))
    costs = {arm["name"]: arm["cost_usd"] for arm in theirs}
    assert (costs["+unpriced"], costs["Crashed"]) == (None, None)
    assert costs["=priced"] == pytest.approx(2 * COST)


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
            done = export(Project(varied.root), kind, output=Path(f"{name}-{kind}"))
            back = load_source(Project(varied.root), [str(done.path)])
            assert (back.stop, back.unfinished) == (manifest.stop, name == "paused")


NAMES = st.from_regex(r"[-=+@]?[a-z]([-=+@a-z,;\"'| é(]{0,8}[a-z)\"])?", fullmatch=True)
AMOUNTS = st.none() | st.integers(0, 10**10).map(lambda n: n / 1e6)


@given(NAMES, NAMES, AMOUNTS, AMOUNTS, st.booleans())
def test_names_stay_text_and_numbers_stay_exact(tmp_path_factory, arm, task, cost, seconds, passed):
    trial = Trial(arm + "1", task + "1", 1, passed, seconds=seconds, cost_usd=cost)
    folder = tmp_path_factory.mktemp("tables")
    for write, path in ((write_csv, folder / "a.csv"), (write_jsonl, folder / "a.jsonl")):
        write(source_of(trial), path)
        assert read_table(path.read_text(), path).trials == [trial]
    cells = [cell for row in csv.reader((folder / "a.csv").open()) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def test_a_cost_known_in_part_is_not_exported_as_the_whole(tmp_path):
    cut_off = Trial("a", "t", 1, True, cost_usd=2.0, metering=Metering(cost_usd=2.0))
    write_jsonl(source_of(cut_off), tmp_path / "a")
    assert json.loads((tmp_path / "a").read_text())["cost_usd"] is None


def test_any_sources_become_one_table_outside_a_repository(tmp_path):
    (tmp_path / "a.csv").write_text(csv_of({"x": [1, 2, 3]}))
    (tmp_path / "b.csv").write_text(csv_of({"x": [5, 5, 0]}))
    done = cli_json("export", "JSONL", "a.csv", "Total=b.csv", "--tasks", "t[01]", cwd=tmp_path)
    assert (done["path"], done["trials"]) == ("trials.jsonl", 20)
    assert "will refuse this table: 'Total' looks like a summary" in done["warnings"][0]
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

    monkeypatch.setitem(exporting._TABLES, "csv", fill_the_disk)
    with pytest.raises(OSError):
        export(project, "csv")
    assert {*varied.root.iterdir()} == before
    assert varied.git("status", "--short") == ""


def test_a_rate_that_a_peer_will_show_differently_is_named():
    uneven = source_of(
        Trial("a", "x", 1, True), Trial("a", "x", 2, True), Trial("a", "y", 1, False)
    )
    assert "a 66.7%, not 50.0%" in next(about_rates(uneven, "harbor-job"))
    assert not list(about_rates(uneven, "inspect"))
    weighted = dataclasses.replace(uneven, weights={"x": 9, "y": 1})
    assert "a 50.0%, not 90.0%" in next(about_rates(weighted, "inspect"))


def test_arms_get_distinct_and_safe_file_names():
    names = file_names(["a", "A", "a/b", "a-b", "../a", "日本", "中国"]).values()
    assert len({name.lower() for name in names}) == 7
    assert all(name[0].isalnum() and "/" not in name for name in names)


HARBOR = """
import json, sys
from pathlib import Path
from fastapi.testclient import TestClient
from harbor.metrics.mean import Mean
from harbor.models.job.config import JobConfig
from harbor.models.job.result import JobResult, JobStats
from harbor.models.trial.result import TrialResult
from harbor.viewer.server import create_app

job = Path(sys.argv[1])
JobConfig.model_validate_json((job / "config.json").read_text())
stated = JobResult.model_validate_json((job / "result.json").read_text()).stats
trials = [TrialResult.model_validate_json(p.read_text()) for p in job.glob("*/result.json")]
counted, by_name, means = JobStats.from_trial_results(trials), {t.trial_name: t for t in trials}, {}
assert stated.evals.keys() == counted.evals.keys()
for key, found in counted.evals.items():
    ours = stated.evals[key]
    assert (ours.n_trials, ours.n_errors) == (found.n_trials, found.n_errors)
    members = [by_name[name] for names in found.reward_stats["reward"].values() for name in names]
    assert ours.metrics == [Mean().compute([t.verifier_result.rewards for t in members])]
    (arm,) = {t.agent_result.metadata["fairtrial"]["arm"] for t in members}
    means[arm] = ours.metrics[0]["mean"]
viewer = TestClient(create_app(job.parent))
get = lambda path: viewer.get(f"/api/jobs/{job.name}/{path}").json()
print(json.dumps({
    "means": means,
    "cost": stated.cost_usd,
    "listed": get("trials")["total"],
    "trials": [
        t.model_dump(mode="json")
        | {"steps": get(f"trials/{t.trial_name}/trajectory")}
        | {"files": get(f"trials/{t.trial_name}/artifacts")["files"]}
        for t in trials
    ],
}))
"""


@pytest.mark.slow
def test_harbor_loads_a_job(varied, kept):
    done, task = varied.json("export", "harbor-job"), varied.task("add")
    assert done["next"] == "harbor view jobs --jobs"
    job = varied.root / done["path"]
    found = json.loads(run_peer(kept, "harbor", "-c", HARBOR, job))
    assert found["means"] == headline(varied)
    assert (found["means"]["=priced"], found["listed"], found["cost"]) == (0.5, 12, None)
    trials = {
        t["agent_result"]["metadata"]["fairtrial"]["arm"]: t
        for t in found["trials"]
        if t["task_name"] == task.id
    }
    priced = trials["=priced"]
    assert priced["agent_result"]["metadata"]["fairtrial"] == {
        "arm": "=priced",
        "harness": "command",
        "model": None,
        "effort": None,
        "stop": "finished",
        "grade": "resolved",
        "trial": 1,
        "category": task.facts.category,
        "task_hash": task.hash,
        "cluster": "calc",
        "run": Project(varied.root).runs.find().manifest.id,
    }
    amounts = ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")
    used = {arm: [t["agent_result"][name] for name in amounts] for arm, t in trials.items()}
    assert used["=priced"] == [2700, 600, 140, pytest.approx(COST)]
    assert (used["+unpriced"], used["Crashed"]) == ([2700, 600, 140, None], [None] * 4)
    assert "total_cost_usd" not in trials["Crashed"]["steps"]["final_metrics"]
    assert {
        arm: ((t["exception_info"] or {}).get("exception_type"), t["verifier_result"]["rewards"])
        for arm, t in trials.items()
    } == {
        "=priced": (None, {"reward": 1}),
        "+unpriced": (None, {"reward": 1}),
        "reference": (None, {"reward": 1}),
        "-capped": ("TurnLimitError", {"reward": 1}),
        "@outage": ("ApiError", {"reward": 0}),
        "Crashed": ("NonZeroAgentExitCodeError", {"reward": 0}),
    }
    assert "sed -i" in priced["steps"]["steps"][2]["tool_calls"][0]["arguments"]["command"]
    assert [file["path"] for file in priced["files"]] == ["patch.diff"]
    assert "+    return a + b" in (job / priced["trial_name"] / "artifacts/patch.diff").read_text()
    validate_atif(kept, list(job.glob("*/agent/trajectory.json")))


INSPECT = """
import json, sys
from inspect_ai.log import (
    list_eval_logs, read_eval_log, read_eval_log_sample, read_eval_log_sample_summaries,
    recompute_metrics,
)

found = {}
for info in list_eval_logs(sys.argv[1]):
    log = read_eval_log(info)
    stated, done = log.results.scores[0].metrics["accuracy"].value, log.results.completed_samples
    recompute_metrics(log)
    assert log.results.scores[0].metrics["accuracy"].value == stated
    assert (log.status, log.results.completed_samples) == ("success", done)
    sample = read_eval_log_sample(info, sys.argv[2], 1)
    (row,) = [row for row in read_eval_log_sample_summaries(info) if row.id == sys.argv[2]]
    assert (row.metadata, row.model_usage) == (sample.metadata, sample.model_usage)
    assert row.scores["resolved"].value == sample.scores["resolved"].value
    assert (row.error, row.limit) == (sample.summary().error, sample.summary().limit)
    found[row.metadata["fairtrial"]["arm"]] = sample.model_dump(mode="json") | {
        "accuracy": stated,
        "total": log.stats.model_dump(mode="json")["model_usage"],
    }
print(json.dumps(found))
"""


@pytest.mark.slow
def test_inspect_loads_a_log_for_each_arm(varied, kept):
    done, task = varied.json("export", "inspect"), varied.task("add")
    assert done["next"] == "inspect view --log-dir calc-run-1-inspect"
    found = json.loads(
        run_peer(kept, "inspect", "-c", INSPECT, varied.root / done["path"], task.id)
    )
    assert {arm: log["accuracy"] for arm, log in found.items()} == headline(varied)
    priced = found["=priced"]
    assert (priced["input"], priced["scores"]["resolved"]["value"]) == (task.prompt, "C")
    assert "+    return a + b" in priced["scores"]["resolved"]["answer"]
    assert priced["metadata"]["fairtrial"]["task_hash"] == task.hash
    (usage,), (whole,) = priced["model_usage"].values(), priced["total"].values()
    assert usage == {
        "input_tokens": 2000,
        "input_tokens_cache_read": 600,
        "input_tokens_cache_write": 100,
        "output_tokens": 140,
        "total_tokens": 2840,
        "reasoning_tokens": None,
        "total_cost": pytest.approx(COST),
    }
    assert (whole["total_tokens"], whole["total_cost"]) == (5680, pytest.approx(2 * COST))
    assert [u["total_cost"] for u in found["+unpriced"]["total"].values()] == [None]
    assert found["Crashed"]["model_usage"] == {}
    messages = priced["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool", "assistant"]
    assert messages[2]["tool_calls"][0]["id"] == messages[3]["tool_call_id"]
    assert priced["output"]["completion"] == "Done."
    assert (found["-capped"]["limit"]["type"], found["-capped"]["limit"]["limit"]) == ("turn", 1)
    assert found["@outage"]["error"]["message"].startswith("provider_error")
    assert found["@outage"]["scores"]["resolved"]["value"] == "I"


@pytest.mark.slow
def test_swebench_loads_predictions_that_apply(calc, kept):
    calc.configure(arms={"ours/1": {"harness": "reference"}, "noop": {"harness": "noop"}}, trials=2)
    calc.run()
    files = sorted((calc.root / calc.json("export", "predictions")["path"]).iterdir())
    script = """
import json, sys
from swebench.harness.utils import get_predictions_from_file
print(json.dumps([get_predictions_from_file(path, "", "test") for path in sys.argv[1:]]))
"""
    found = json.loads(run_peer(kept, "swebench", "-c", script, *files))
    tasks = {task.id: task for task in calc.project.suite.tasks()}
    assert [{row["instance_id"] for row in rows} for rows in found] == [tasks.keys()] * 4
    assert [(r["model_name_or_path"], r["model_patch"]) for r in found[0]] == [("noop", "")] * 2
    for row in found[3]:
        facts = tasks[row["instance_id"]].facts
        calc.git("checkout", "-qf", facts.base)
        (calc.root / "p.log").write_text(row["model_patch"])
        calc.git("apply", "p.log")
        assert calc.git("diff", facts.commit, "--", "src") == ""


@pytest.mark.slow
def test_one_file_can_be_named_and_a_patch_that_is_not_text_is_reported(calc):
    calc.attempt(r"printf 'caf\351\n' >> src/calc/notes.txt")
    done = export(Project(calc.root), "predictions", output=Path("out/p.jsonl"))
    assert json.loads(calc.read("out/p.jsonl"))["instance_id"] == calc.task("add").id
    assert "not UTF-8" in done.warnings[-1]


@pytest.mark.slow
def test_the_suite_is_exported_whole_or_not_at_all(calc):
    task, other = calc.task("add"), calc.task("shout")
    done = calc.json("export", "harbor-tasks", "--tasks", task.id)
    assert (done["tasks"], done["next"]) == (1, "harbor run --path harbor-tasks --agent oracle")
    assert task.prompt in calc.read(f"harbor-tasks/{task.id}/instruction.md")
    calc.project.suite.update(other, retired="flaky")
    said = calc.cli("export", "swebench-instances", "--tasks", other.id, code=2).stderr
    assert "no task could be exported" in said
    assert "retired" in said
    assert "Wrote 1 task to swebench-instances" in calc.cli("export", "swebench-instances").stdout
    assert json.loads(calc.read("swebench-instances/instances.jsonl"))["instance_id"] == task.id
    assert "made from the suite" in calc.cli("export", "harbor-tasks", "1", code=2).stderr


@pytest.mark.slow
def test_a_timeout_keeps_its_grade_and_reasoning_survives(calc, kept):
    attempt = calc.attempt(f"{FIX_ADD}; sleep 600", envelope={"timeout": "3s"}, model=MODEL)
    said = Transcript(steps=[Step("user", "Go."), Step("agent", "On it.", reasoning="Hmm.")])
    path = calc.project.runs.find().folder(attempt) / "transcript.json"
    path.write_bytes(write_atif(said, "session"))
    logs, job = (calc.root / export(calc.project, kind).path for kind in ("inspect", "harbor-job"))
    sample = json.loads(run_peer(kept, "inspect", "-c", INSPECT, logs, attempt.task))["agent"]
    assert (sample["accuracy"], sample["limit"]["type"], sample["limit"]["limit"]) == (1, "time", 3)
    assert sample["messages"][1]["content"][0]["reasoning"] == "Hmm."
    assert sample["model_usage"].keys() == {MODEL}
    (trial,) = json.loads(run_peer(kept, "harbor", "-c", HARBOR, job))["trials"]
    assert trial["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert trial["verifier_result"]["rewards"] == {"reward": 1}
    assert trial["agent_info"]["model_info"]["name"] == MODEL


def test_a_run_is_exported_by_the_patterns_that_chose_its_tasks(calc):
    calc.configure(arms={"idle": {"harness": "noop"}}, trials=1)
    pattern = f"{calc.project.suite.tasks()[0].facts.commit[:8]}*"
    calc.json("run", "--tasks", pattern)
    assert export(calc.project, "csv", globs=[pattern]).tasks == 1
