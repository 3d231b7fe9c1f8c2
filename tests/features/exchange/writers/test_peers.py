"""Harbor, Inspect and SWE-bench load our exports with their own code."""

import json

import pytest
from support.arms import MODEL
from support.peers import run_peer, validate_atif
from support.repos import FIX_ADD
from support.varied import ARMS, COST, varied  # noqa: F401

from fairtrial.features.exchange.export import export
from fairtrial.project import Project
from fairtrial.records.transcript import Step, Transcript
from fairtrial.store.atif import write_atif

# ruff: noqa: F811


def headline(repo):
    return {arm["name"]: arm["resolve_rate"]["value"] for arm in repo.json("report")["arms"]}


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
    assert found["means"]["=priced"] == 0.5
    assert found["listed"] == 12
    assert found["cost"] is None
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
    assert used["+unpriced"] == [2700, 600, 140, None]
    assert used["Crashed"] == [None] * 4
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
    assert priced["input"] == task.prompt
    assert priced["scores"]["resolved"]["value"] == "C"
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
    assert whole["total_tokens"] == 5680
    assert whole["total_cost"] == pytest.approx(2 * COST)
    assert [u["total_cost"] for u in found["+unpriced"]["total"].values()] == [None]
    assert found["Crashed"]["model_usage"] == {}
    messages = priced["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool", "assistant"]
    assert messages[2]["tool_calls"][0]["id"] == messages[3]["tool_call_id"]
    assert priced["output"]["completion"] == "Done."
    assert found["-capped"]["limit"]["type"] == "turn"
    assert found["-capped"]["limit"]["limit"] == 1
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
def test_a_timeout_keeps_its_grade_and_reasoning_survives(calc, kept):
    attempt = calc.attempt(f"{FIX_ADD}; sleep 600", envelope={"timeout": "3s"}, model=MODEL)
    output = Transcript(steps=[Step("user", "Go."), Step("agent", "On it.", reasoning="Hmm.")])
    path = calc.project.runs.find().folder(attempt) / "transcript.json"
    path.write_bytes(write_atif(output, "session"))
    logs, job = (calc.root / export(calc.project, kind).path for kind in ("inspect", "harbor-job"))
    sample = json.loads(run_peer(kept, "inspect", "-c", INSPECT, logs, attempt.task))["agent"]
    assert sample["accuracy"] == 1
    assert sample["limit"]["type"] == "time"
    assert sample["limit"]["limit"] == 3
    assert sample["messages"][1]["content"][0]["reasoning"] == "Hmm."
    assert sample["model_usage"].keys() == {MODEL}
    (trial,) = json.loads(run_peer(kept, "harbor", "-c", HARBOR, job))["trials"]
    assert trial["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert trial["verifier_result"]["rewards"] == {"reward": 1}
    assert trial["agent_info"]["model_info"]["name"] == MODEL
