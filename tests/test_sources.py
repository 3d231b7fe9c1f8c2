"""Other tools' results, read with no import step."""

import copy
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.outside import (
    harbor_job,
    harbor_trial,
    inspect_log,
    instance_report,
    mini_trajectory,
    run_report,
    scored,
    tau2,
    terminal_bench,
    write,
    zipped,
)
from support.peers import run_peer
from support.repos import cli, cli_json

from fairtrial.errors import FairtrialError
from fairtrial.features.audit.audit import audit
from fairtrial.features.gate.criteria import decide
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.load import load_source
from fairtrial.features.results.merge import merge
from fairtrial.features.results.readers.base import InputFile
from fairtrial.features.results.readers.search import READERS
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project
from fairtrial.records.gate_criteria import GateCriteria

EXAMPLES = {
    "harbor": harbor_trial("a", 1),
    "inspect": inspect_log([scored("C"), scored("I")]),
    "terminal_bench": terminal_bench("r", {"a": True, "b": None}),
    "tau": tau2("airline", [1, 0]),
    "trajectories": mini_trajectory("a"),
    "swebench": run_report(["a"], ["b"], total_instances=3),
    "swebench_details": instance_report("a", False, failed=["test"]),
}


def load(folder, *names):
    return load_source(Project(folder), [str(name) for name in names or ["."]])


def tally(source):
    found = {name: [0, 0] for name in source.arms}
    for trial in source.trials:
        found[trial.arm][0] += trial.resolved
        found[trial.arm][1] += 1
    return {name: tuple(counts) for name, counts in found.items()}


def said(source):
    return " ".join(score(ResultsTable(source)).warnings)


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_format_is_known_by_its_content_however_it_was_saved(name, tmp_path):
    text = json.dumps(EXAMPLES[name], indent=1)
    path = write(tmp_path / "saved.txt", text)
    claims = [
        reader.__name__.rpartition(".")[2] for reader in READERS if reader.claims(InputFile(path))
    ]
    clean = load(tmp_path, path)
    assert claims == [name] and len(clean.trials) + len(clean.ungraded) > 0
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert tally(load(tmp_path, path)) == tally(clean)
    with pytest.raises(FairtrialError, match=r"saved.txt, line \d+: is cut off"):
        load(tmp_path, write(path, text[: len(text) // 2]))


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("name", EXAMPLES)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(name, tmp_path_factory, data):
    document = copy.deepcopy(EXAMPLES[name])
    *path, last = data.draw(st.sampled_from(list(places(document))[1:]))
    holder = document
    for key in path:
        holder = holder[key]
    junk = [None, True, -1, 1e300, 10**400, float("nan"), "", "x", [], [[]], [{}], {}, {"a": {}}]
    holder[last] = data.draw(st.sampled_from(junk))
    file = write(tmp_path_factory.getbasetemp() / f"damaged-{name}.json", document)
    try:
        source = load(file.parent, file)
    except FairtrialError as error:
        assert error.fix
    else:
        assert all(
            0 <= (arm.resolve_rate.value or 0) <= 1 for arm in score(ResultsTable(source)).arms
        )


def test_a_harbor_job_keeps_efforts_apart_and_failed_set_ups_in_their_arm(tmp_path):
    errors = {
        "AgentSetupTimeoutError": ("sandbox_error", None),
        "ApiRateLimitError": ("provider_error", None),
        "ContextWindowExceededError": ("token_limit", None),
        "SandboxLikelyOutOfMemoryError": ("out_of_memory", None),
        "NonZeroAgentExitCodeError": ("crashed", None),
        "VerifierTimeoutError": ("finished", "grader_error"),
    }
    trials = [harbor_trial(name, None, error=name) for name in errors]
    trials += [harbor_trial("late", 1, error="AgentTimeoutError"), harbor_trial("half", 0.5)]
    trials += [
        harbor_trial("late", 0, effort="low"),
        harbor_trial("x", None, error="CancelledError"),
    ]
    source = load(harbor_job(tmp_path / "job", trials, mean=0.5))
    assert tally(source) == {"codex/gpt-5/high": (1, 8), "codex/gpt-5/low": (0, 1)}
    ended = {t.task: (t.stop, t.grade) for t in source.trials if t.arm.endswith("high")}
    assert ended == errors | {"late": ("timeout", "resolved"), "half": ("finished", None)}
    for part in ("gives 50.0% as its total", "partial credit", "x__high0", "planned 10 trials"):
        assert part in said(source)
    assert source.unfinished and "sk-planted" not in str(source.arms)
    (tmp_path / "job/result.json").unlink()
    assert tally(load(tmp_path, "job")) == tally(source)


def test_runs_of_one_system_are_its_trials_and_a_copy_is_not_one(tmp_path):
    for job, number in (("a", 0), ("b", 1), ("copy-of-b", 1)):
        harbor_job(tmp_path / job, [harbor_trial(task, number, number=number) for task in "xy"])
    source = load(tmp_path)
    assert tally(source) == {"codex/gpt-5/high": (2, 4)} and "counted once" in said(source)
    assert tally(load(tmp_path, "old=a", "new=b")) == {"old": (0, 2), "new": (2, 2)}
    assert tally(load(tmp_path, "one=a", "one=b")) == {"one": (2, 4)}


def test_inspect_errors_and_limits_stay_in_the_denominator(tmp_path):
    samples = [scored("C"), scored("P"), scored(float("nan")), {"error": "RateLimitError()"}]
    log = inspect_log([*samples, scored("I") | {"limit": "message"}])
    header = {key: value for key, value in log.items() if key != "samples"}
    whole = zipped(tmp_path / "a.eval", {"header.json": header, "summaries.json": log["samples"]})
    members = {f"samples/{s['id']}_epoch_1.json": s for s in log["samples"]}
    crashed = zipped(tmp_path / "b.eval", {"_journal/start.json": {"eval": log["eval"]}, **members})
    for path in (whole, crashed, write(tmp_path / "c.json", log)):
        source = load(tmp_path, path)
        assert [(t.resolved, t.stop, t.grade) for t in source.trials] == [
            (True, "finished", "resolved"),
            (False, "finished", None),
            (False, "finished", "grader_error"),
            (False, "provider_error", None),
            (False, "turn_limit", None),
        ]
        assert ("crashed" in said(source)) == (path == crashed)
    assert tally(load(tmp_path)) == {"inspect/gpt-5": (1, 5)}


def test_tasks_of_different_datasets_are_never_paired(tmp_path):
    write(tmp_path / "a.json", tau2("airline", [1, 0]))
    write(tmp_path / "b.json", tau2("retail", [1, 1, 0]))
    source = load(tmp_path)
    assert sorted(source.tasks) == ["airline/0", "airline/1", "retail/0", "retail/1", "retail/2"]
    assert tally(source) == {"llm_agent/o4-mini": (3, 5)}
    assert {(t.stop, t.cost_usd) for t in source.trials} == {
        ("finished", 0.25),
        ("turn_limit", 0.25),
    }
    write(tmp_path / "c.json", tau2("airline", [1, 1], user="other"))
    found = compare(ResultsTable(load(tmp_path, "old=a.json", "new=c.json")), "old", "new")
    assert found.differs_in == ["grader.user_model"] and not found.conditions_known


def test_terminal_bench_pools_repeats_but_not_models_that_it_does_not_name(tmp_path):
    for system, resolved in (("droid-opus", True), ("droid-gpt", None)):
        for run in (f"{system}/try_1", f"{system}/try_2"):
            write(tmp_path / run / "results.json", terminal_bench(run, {"a": resolved, "b": False}))
            write(tmp_path / run / "run_metadata.json", {"agent_name": "Droid", "model_name": None})
    source = load(tmp_path)
    assert tally(source) == {"droid-gpt": (0, 4), "droid-opus": (2, 4)}
    assert {trial.tokens_in for trial in source.trials} == {None}


def test_run_reports_are_repeats_only_when_their_names_say_so(tmp_path):
    for number, name in enumerate(("m.run1", "m.run2", "m.high", "gpt-4.1", "gpt-4.5")):
        write(tmp_path / f"{name}.json", run_report(["a"], ["b"], number=number))
    assert tally(load(tmp_path)) == {
        "m": (2, 4),
        "m.high": (1, 2),
        "gpt-4.1": (1, 2),
        "gpt-4.5": (1, 2),
    }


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
    assert tally(load(tmp_path, "copied", "instances.jsonl")) == {"x": (2, 6), "y": (2, 6)}
    source = load(tmp_path, "evaluation")
    assert tally(source) == {"x": (2, 300), "y": (2, 300)} and len(source.tasks) == 300
    assert source.arms["x"].model == "m" and "gives 40.0% as its total" in said(source)
    details = {task: {"resolved": task in "ab", "cost": 1} for task in "abcd"}
    write(tmp_path / "copied/x/per_instance_details.json", details)
    assert tally(load(tmp_path, "copied/x")) == {"x": (2, 4)}


def test_a_trials_own_files_add_to_its_run_and_are_not_more_trials(tmp_path):
    write(tmp_path / "m.final.json", run_report(["a", "b"], ["c"], incomplete_ids=["d"]))
    logs = tmp_path / "logs/run_evaluation"
    write(logs / "final/m/b/report.json", instance_report("b", False, ["t"], broken=["u"]))
    write(logs / "other/m/b/report.json", instance_report("b", True))
    write(tmp_path / "trajs/c.traj.json", mini_trajectory("c", "git log --all", "LimitsExceeded"))
    source = load(tmp_path)
    assert tally(source) == {"m.final": (1, 4), "m.other": (1, 1)}
    trials = {trial.task: trial for trial in source.trials if trial.arm == "m.final"}
    assert (trials["b"].grade, trials["c"].stop, trials["c"].cost_usd) == (
        "regression",
        "turn_limit",
        2,
    )
    assert "disagrees with the trials" in said(source) and "no verdict on 1 task" in said(source)
    assert [(f.arm, f.task, f.flag) for f in audit(Project(tmp_path), ["."]).flags] == [
        ("m.final", "c", "history_search")
    ]
    assert (
        "git log --all" in cli("trials", "show", "m.final", "c", "--run", ".", cwd=tmp_path).stdout
    )


def test_a_trajectory_with_no_grade_is_not_a_failure(tmp_path):
    write(tmp_path / "a.traj.json", mini_trajectory("a"))
    card = cli_json("report", ".", cwd=tmp_path)
    assert card["arms"][0]["resolve_rate"]["value"] is None and "no grade" in card["warnings"][0]


def test_the_gate_decides_on_other_tools_files(tmp_path):
    tasks = [f"r__r-{number}" for number in range(40)]
    write(tmp_path / "old.json", run_report(tasks[:10], tasks[10:]))
    write(tmp_path / "new/eval_results.json", {task: task != tasks[-1] for task in tasks})
    found = cli_json(
        "gate", "old.json", "new", "--baseline", "old", "--candidate", "new", cwd=tmp_path
    )
    assert found["outcome"] == "pass" and found["comparison"]["difference"][
        "value"
    ] == pytest.approx(29 / 40)


def test_files_that_cannot_be_read_are_refused_with_the_cause(tmp_path):
    header = {"header.json": inspect_log([])}
    zipped(tmp_path / "bomb.eval", header | {"summaries.json": " " * 2**26})
    lying = bytearray((tmp_path / "bomb.eval").read_bytes())
    struct.pack_into("<I", lying, lying.rindex(b"PK\1\2") + 24, 100)
    (tmp_path / "lying.eval").write_bytes(lying)
    (tmp_path / "cut.eval").write_bytes(lying[:500])
    zipped(tmp_path / "book.xlsx", {"xl/workbook.xml": ""})
    with open(tmp_path / "huge.json", "wb") as stream:
        stream.truncate(2**30)
    (tmp_path / "nothing").mkdir()
    write(tmp_path / "job/a__1/result.json", '{"task_name": "a", "tri')
    for name, content, cause in (
        ("bomb.eval", None, "would expand to 64 MiB"),
        ("lying.eval", None, "damaged"),
        ("cut.eval", None, "cut off"),
        ("book.xlsx", None, "spreadsheet"),
        ("huge.json", None, "larger than the limit"),
        ("nothing", None, "holds no results"),
        ("job", None, "a__1/result.json, line 1: is cut off"),
        ("empty.json", "", "is empty"),
        ("deep.json", "[" * 100_000, "nests deeper"),
        ("other.json", {"name": "a package"}, "no format that we know"),
        ("totals.csv", "model,score\na,50", "fairtrial leaderboard"),
        ("marks.json", inspect_log([scored(7)]), "not a pass or a failure"),
        ("none.json", inspect_log([], status="cancelled"), "no samples, and was cancelled"),
    ):
        if content is not None:
            write(tmp_path / name, content)
        with pytest.raises(FairtrialError, match=cause):
            load(tmp_path, name)


def test_published_figures_come_out(data):
    arm = score(ResultsTable(load(data, "tau-bench"))).arms[0]
    assert (arm.tasks, arm.trials) == (50, 200)
    assert [round(rate, 3) for rate in arm.pass_hat_k.values()] == [0.42, 0.273, 0.22, 0.2]
    pro = load(data, "swebench-pro")
    assert tally(pro)["claude-4sonnet-10132025"] == (240, 562)
    assert "claude-4sonnet-10132025 has results for 562 of 729 tasks" in said(pro)
    assert "731 public tasks" in said(load(data, "swebench-pro/claude-4sonnet-10132025"))
    assert tally(load(data, "mini-swe-agent")) == {"sb-cli-report": (371, 500)}
    logs = data / "inspect"
    assert [*tally(load(logs, next(logs.glob("2025-09-23*")))).values()] == [(63, 100)]
    assert [*tally(load(logs, "log_streaming.eval")).values()] == [(3, 4)]
    assert "gives 54.2% as its total" in said(load(logs, "zstd_3_epochs.eval"))
    assert said(load(logs)).count("was cancelled") == 2
    # Nine files: one continues another, and three are agents that another started.
    assert audit(Project(data), ["atif-harbor-golden"]).trials == 5


@pytest.mark.slow
def test_a_job_that_harbor_itself_wrote(kept, tmp_path):
    script = """
import sys, uuid, datetime, pathlib
from harbor.models.job.result import JobResult, JobStats
from harbor.models.trial.result import TrialResult
folder, results, now = pathlib.Path(sys.argv[1]), [], datetime.datetime.now()
for number, (effort, reward) in enumerate([("low", 0), ("low", 1), ("high", 1), ("high", None)]):
    agent = dict(name="codex", model_name="openai/gpt-5", kwargs=dict(reasoning_effort=effort))
    error = dict(exception_type="AgentSetupTimeoutError", exception_message="")
    error.update(exception_traceback="", occurred_at=now)
    result = TrialResult(
        task_name=f"t{number % 2}", trial_name=f"t{number % 2}__{number}",
        trial_uri="", task_checksum="c",
        task_id=dict(path="t"), config=dict(task=dict(path="t"), agent=agent),
        agent_info=dict(name="codex", version="1", model_info=dict(name="gpt-5")),
        verifier_result=None if reward is None else dict(rewards=dict(reward=reward)),
        exception_info=error if reward is None else None,
    )
    results.append(result)
    (folder / result.trial_name).mkdir(parents=True)
    (folder / result.trial_name / "result.json").write_text(result.model_dump_json())
stats = JobStats.from_trial_results(results)
job = JobResult(id=uuid.uuid4(), started_at=now, n_total_trials=4, stats=stats)
(folder / "result.json").write_text(job.model_dump_json(exclude={"trial_results"}))
"""
    run_peer(kept, "harbor", "-c", script, tmp_path / "job")
    assert tally(load(tmp_path, "job")) == {"codex/gpt-5/high": (1, 2), "codex/gpt-5/low": (1, 2)}
    alone = write(tmp_path / "alone/result.json", (tmp_path / "job/result.json").read_text())
    assert tally(source := load(tmp_path, alone)) == {"codex/gpt-5": (2, 4)}
    assert "efforts cannot be told apart" in said(source)


def test_names_that_differ_in_a_version_are_not_repeats(tmp_path):
    names = (
        "gpt-4.1",
        "gpt-5.1",
        "claude_3",
        "claude_4",
        "deepseek",
        "deepseek-r1",
        "m-2024-05-13",
    )
    for name in names:
        write(tmp_path / name / "results.json", terminal_bench(name, {"a": True}))
    assert tally(load(tmp_path)).keys() == {*names}


def test_equal_repeats_both_count_and_shards_are_one_run(tmp_path):
    for run in ("same.run1", "same.run2"):
        write(tmp_path / f"{run}.json", run_report(["a"], ["b"]))
    write(tmp_path / "split.run1.json", run_report(["a"], [], incomplete_ids=["b", "c"]))
    write(tmp_path / "split.run2.json", run_report(["b"], [], incomplete_ids=["a", "c"]))
    write(tmp_path / "table.csv", "arm,task,resolved\nt,a,1\n")
    write(tmp_path / "settings.json", {"use-docker": True})
    write(tmp_path / "other/a/report.json", instance_report("a", False))
    assert tally(load(tmp_path, ".", "table.csv")) == {
        "t": (1, 1),
        "same": (2, 4),
        "split": (2, 3),
        "other": (0, 1),
    }
    with pytest.raises(FairtrialError, match="named both a and b"):
        load(tmp_path, "a=table.csv", "b=table.csv")


def test_instances_with_no_report_cannot_flatter_an_arm(tmp_path):
    tasks = [f"r__r-{number}" for number in range(60)]
    write(tmp_path / "old.json", run_report(tasks[15:], tasks[:15]))
    for task in tasks[:20]:
        write(tmp_path / f"new/logs/{task}/report.json", instance_report(task, True))
    write(tmp_path / f"new/logs/{tasks[20]}/run_instance.log", "the patch does not apply")
    source = load(tmp_path, "old.json", "new")
    assert tally(source)["new"] == (20, 21) and "may be too high" in said(source)
    decision = decide(ResultsTable(source), GateCriteria(baseline="old", candidate="new"))
    assert (decision.comparison.verdict, decision.outcome) == ("better", "inconclusive")
    write(tmp_path / "new/preds.json", [{"instance_id": task, "model_patch": ""} for task in tasks])
    assert tally(load(tmp_path, "new")) == {"new": (20, 60)}


def test_inspect_samples_pair_by_their_content_not_their_tasks_name(tmp_path):
    for name, task, asked in (("a", "x", "law"), ("b", "pack/x", "law"), ("c", "x", "maths")):
        log = inspect_log([scored("C") | {"input": asked}], task, model=name, run=name)
        log["eval"]["task_args"] = {"subject": asked}
        write(tmp_path / f"{name}.json", log)
    assert [trial.task for trial in load(tmp_path).trials] == ["x-law/0", "x-law/0", "x-maths/0"]


def test_a_table_whose_first_column_is_pk_is_not_taken_for_a_zip_file(tmp_path):
    (tmp_path / "dump.csv").write_text("PK,arm,task,resolved\n1,a,t,true\n2,a,u,false\n")
    assert [trial.resolved for trial in load(tmp_path, "dump.csv").trials] == [True, False]


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_pooled_cost_is_incomplete_if_any_run_discarded_an_unpriced_attempt(order):
    def source(is_complete):
        arm = ArmInfo("a", run="0001", discarded_complete=is_complete)
        return Source("run", {"a": arm}, {"t": TaskInfo()}, [Trial("a", "t", 1, True, cost_usd=1)])

    (arm,) = score(ResultsTable(merge([source(is_complete) for is_complete in order]))).arms
    assert (arm.cost_usd, arm.cost_complete) == (2, False)
