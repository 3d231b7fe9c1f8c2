"""What made-up leaderboards can and cannot support."""

import pytest

from fairtrial.features.leaderboard.analysis import audit_leaderboard
from fairtrial.features.leaderboard.published import Leaderboard, PublishedRow


def audited(*rows, own=(), **shared):
    base = {"benchmark": "b", "score": 0.5, "harness": "codex", "tasks": 500} | shared
    made = [
        PublishedRow(**{"line": n, "model": f"m{n}"} | base | row) for n, row in enumerate(rows)
    ]
    return audit_leaderboard(Leaderboard(made, []), own).benchmarks[0]


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        ({"score": 0.48, "effort": "low", "harness": "aider", "tasks": 499}, "inconclusive"),
        ({"score": 0.4, "trials": "5, mean", "metric": "Pass^1"}, "apart"),
        ({"harness": ""}, "not_comparable"),
        ({"tasks": 450}, "not_comparable"),
        ({"metric": "pass@5"}, "not_comparable"),
        ({"trials": "best of 5"}, "not_comparable"),
        ({"publisher": "a vendor"}, "not_comparable"),
        ({"time_limit": "8h"}, "not_comparable"),
    ],
)
def test_what_makes_rows_comparable(other, verdict):
    assert audited({}, other, metric="pass@1").pairs[0].verdict == verdict


@pytest.mark.parametrize("name", ["domain", "task_release", "user_simulator", "prompts", "metric"])
def test_tau_rows_must_state_and_share_their_conditions(name):
    tau = {"benchmark": "τ²-bench", "domain": "airline", "task_release": "1.0", "prompts": "own"}
    tau |= {"user_simulator": "gpt-4.1", "metric": "pass^1"}
    assert all(row.group for row in audited({}, {}, **tau).rows)
    assert not any(row.group for row in audited({}, {name: "retail"}, **tau).rows)
    assert [row.lacks for row in audited({}, {}, **tau | {name: ""}).rows] == [[name], [name]]


def test_a_narrow_margin_cannot_separate_what_the_task_count_cannot():
    rows = ({"score": 0.6}, {"score": 0.5})
    assert audited(*rows, margin=0.02, tasks=89).pairs[0].verdict == "inconclusive"
    assert audited(*rows, margin=0.02, tasks=None).pairs[0].verdict == "apart"
    assert audited(*rows, tasks=None).pairs[0].verdict == "no_interval"


@pytest.fixture(scope="module")
def verified():
    full = {"effort": "high", "tools": "bash", "trials": "1", "tokens": "1B"}
    rows = [{"score": 0.9} | full, {"score": 0.6}, {"score": 0.3}, {"harness": ""} | full]
    return audited(*rows, benchmark="SWE-Bench Verified", own=["codex"])


def test_a_citable_row_states_its_harness_and_most_fields(verified):
    assert [row.citable for row in verified.rows] == [True, False, False, False]


def test_the_runner_up_stays_on_the_shortlist(verified):
    assert verified.shortlist == [1, 2]


def test_a_high_score_marks_saturation(verified):
    assert verified.saturated


def test_only_a_benchmark_that_was_given_up_is_retired(verified):
    assert verified.retired
    assert audited({}, benchmark="SWE-bench Pro").retired is None


def test_the_users_harness_is_recognised_in_any_version():
    harnesses = ({"harness": name} for name in ("Codex CLI 0.5", "OpenHands", ""))
    assert [r.own_harness for r in audited(*harnesses, own=["codex"]).rows] == [True, False, None]
