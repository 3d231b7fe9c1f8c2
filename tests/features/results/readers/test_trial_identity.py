"""Trials are copies only within one arm and one run, whatever ids they share."""

import pytest
from support.imported import load, pass_counts, warning_text
from support.outside import (
    harbor_job,
    harbor_trial,
    inspect_log,
    instance_report,
    run_report,
    scored,
    tau2,
    terminal_bench,
    write,
    zipped,
)


def as_inspect(folder, model, reward):
    log = inspect_log([scored(reward)], model=model)
    zipped(folder / "a.eval", {"summaries.json": log.pop("samples"), "header.json": log})


def as_harbor(folder, model, reward):
    trial = harbor_trial("x", reward)
    trial["config"]["agent"]["model_name"] = model
    harbor_job(folder, [trial])


def as_terminal_bench(folder, model, reward):
    write(folder / "results.json", terminal_bench("run", {"x": bool(reward)}))


def as_tau(folder, model, reward):
    write(folder / "results.json", [{"task_id": 0, "reward": reward}])


def as_tau2(folder, model, reward, domain="airline"):
    results = tau2(domain, [reward])
    results["info"]["agent_info"]["llm"] = model
    results["simulations"][0]["id"] = "0"
    write(folder / "results.json", results)


def as_swebench(folder, model, reward):
    report = run_report(["a__1"], []) if reward else run_report([], ["a__1"])
    write(folder / "model.test.json", report)
    logs = folder / "logs/run_evaluation/test/model"
    write(logs / "a__1/report.json", instance_report("a__1", bool(reward)))


@pytest.mark.parametrize(
    "save", [as_inspect, as_harbor, as_terminal_bench, as_tau, as_tau2, as_swebench]
)
def test_arms_that_share_ids_keep_their_trials(save, tmp_path):
    for model, reward in (("ash", 1), ("elm", 0), ("oak", 0)):
        (tmp_path / model).mkdir()
        save(tmp_path / model, model, reward)
    assert sorted(pass_counts(load(tmp_path)).values()) == [(0, 1), (0, 1), (1, 1)]
    named = load(tmp_path, "a=ash", "b=elm", "c=oak")
    assert pass_counts(named) == {"a": (1, 1), "b": (0, 1), "c": (0, 1)}
    assert "counted once" not in warning_text(named)


def test_one_arms_domains_may_share_ids(tmp_path):
    for domain in ("airline", "retail"):
        as_tau2(tmp_path / domain, "ash", 1, domain)
    assert list(pass_counts(load(tmp_path)).values()) == [(2, 2)]


def test_the_website_may_show_two_models_under_one_name(tmp_path):
    rows = [
        {"name": "Agent", "tags": [f"Model: {m}"], "per_instance_details": {"a": {"resolved": won}}}
        for m, won in (("ash", True), ("elm", False))
    ]
    write(tmp_path / "site.json", {"leaderboards": [{"results": rows}, {"results": rows}]})
    assert pass_counts(load(tmp_path)) == {"Agent@1": (1, 1), "Agent@2": (0, 1)}


@pytest.mark.parametrize(
    "first_status, second_run, second_uuid, counts",
    [
        pytest.param("success", "two", "v", (1, 2), id="another run"),
        pytest.param("success", "one", "v", (1, 1), id="rescored"),
        pytest.param("error", "two", "v", (1, 1), id="retried"),
        pytest.param("success", "two", "u", (1, 1), id="samples copied"),
    ],
)
def test_inspect_logs_of_one_arm_and_task(first_status, second_run, second_uuid, counts, tmp_path):
    logs = {
        "1.json": (inspect_log([scored("I") | {"uuid": "u"}], status=first_status), "one"),
        "2.json": (inspect_log([scored("C") | {"uuid": second_uuid}]), second_run),
    }
    for name, (log, run) in logs.items():
        log["eval"]["run_id"] = run
        write(tmp_path / name, log)
    assert pass_counts(load(tmp_path)) == {"inspect/gpt-5": counts}


def test_each_arms_continuation_joins_its_own_session(tmp_path):
    for model in ("ash", "elm"):
        for name, session in (("trajectory", "s"), ("trajectory.cont-1", "s-cont-1")):
            trajectory = {
                "session_id": session,
                "agent": {"name": "agent", "model_name": model},
                "steps": [{"source": "agent", "message": "Done."}],
            }
            write(tmp_path / model / f"{name}.json", trajectory)
    assert [trial.arm for trial in load(tmp_path).ungraded] == ["agent/ash", "agent/elm"]
