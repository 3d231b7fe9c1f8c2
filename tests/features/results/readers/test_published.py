"""Published result files give their published figures."""

from support.imported import load, pass_counts, warning_text

from fairtrial.features.audit.audit import audit
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.project import Project


def test_tau_bench_gives_its_published_pass_hat_k(data):
    arm = score(ResultsTable(load(data, "tau-bench"))).arms[0]
    assert arm.tasks == 50
    assert arm.trials == 200
    assert [round(rate, 3) for rate in arm.pass_hat_k.values()] == [0.42, 0.273, 0.22, 0.2]


def test_swebench_pro_is_scored_on_the_results_that_it_has(data):
    pro = load(data, "swebench-pro")
    assert pass_counts(pro)["claude-4sonnet-10132025"] == (240, 562)
    assert "claude-4sonnet-10132025 has results for 562 of 729 tasks" in warning_text(pro)
    assert "731 public tasks" in warning_text(load(data, "swebench-pro/claude-4sonnet-10132025"))


def test_trajectories_and_reports_join_their_run(data):
    assert pass_counts(load(data, "mini-swe-agent")) == {"sb-cli-report": (371, 500)}


def test_inspect_logs_give_their_published_rates(data):
    logs = data / "inspect"
    assert [*pass_counts(load(logs, next(logs.glob("2025-09-23*")))).values()] == [(63, 100)]
    assert [*pass_counts(load(logs, "log_streaming.eval")).values()] == [(3, 4)]
    assert "gives 54.2% as its total" in warning_text(load(logs, "zstd_3_epochs.eval"))
    assert warning_text(load(logs)).count("was cancelled") == 2


def test_continuations_and_subagents_are_not_more_trials(data):
    # Nine files: one continues another, and three are agents that another started.
    assert audit(Project(data), ["atif-harbor-golden"]).trials == 5
