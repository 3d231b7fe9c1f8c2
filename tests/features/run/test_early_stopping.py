"""Early stops, in real runs of simulated arms."""

import signal
import subprocess
import time

import pytest
from support.repos import COMMAND
from support.runs import GATE, simulated_arms, with_many_tasks

from fairtrial.errors import FairtrialError


@pytest.fixture
def many(calc):
    return with_many_tasks(calc)


@pytest.mark.slow
def test_a_clear_run_survives_a_kill_stops_early_and_passes_its_gate(many):
    many.configure(arms=simulated_arms(0.1, 0.95), gate=GATE, stop_early=True, trials=5, seed=1)
    with subprocess.Popen([*COMMAND, "run"], cwd=many.root, stderr=subprocess.DEVNULL) as process:
        while not many.project.runs.all() or len(list(filter(None, many.attempts()))) < 6:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert many.json("gate", code=3)["criteria"][-1]["name"] == "complete"
    assert many.run().stop.kind == "settled"
    assert len(many.attempts()) == 40
    assert many.run().ran == 0
    assert many.json("report")["stopped_early"]
    decision = many.json("gate")
    assert decision["outcome"] == "pass"
    assert decision["set_after_results"] is False
    assert decision["comparison"]["difference"]["level"] == 0.998
    assert decision["comparison"]["kind"] == "model"
    assert decision["comparison"]["differs_in"] == ["solve_rate"]

    many.configure(arms=simulated_arms(0.1, 0.95), gate=GATE | {"max_tail_time": "1ms"})
    late = many.json("gate", code=1)
    assert late["set_after_results"] is True
    assert late["frozen_outcome"] == "pass"


@pytest.mark.slow
def test_success_waits_for_every_criterion_and_failure_does_not(many):
    settings = {
        "gate": GATE | {"max_infrastructure_rate": "1%"},
        "stop_early": True,
        "trials": 2,
        "seed": 1,
    }
    many.configure(arms=simulated_arms(0, 1), **settings)
    (analysis,) = many.run().run.manifest.looks
    assert analysis.outcome == "continue"
    assert "max_infrastructure_rate" in analysis.note
    many.configure(arms=simulated_arms(1, 0), budget={"turns": 9}, **settings)
    assert many.run().ran == 40
    decision = many.json("gate", code=1)
    assert (
        decision["criteria"][0] | {"name": "better", "outcome": "fail"} == decision["criteria"][0]
    )
    (earlier,) = decision["comparison"]["earlier_runs"]
    assert earlier["verdict"] == "new better"
    assert earlier["gate"] == "inconclusive for new"
    assert "new.budget.turns was unset" in earlier["changed"]


@pytest.mark.slow
def test_equal_arms_stop_as_inconclusive(many):
    many.configure(arms=simulated_arms(1, 1), gate=GATE, stop_early=True, trials=5)
    assert many.run().run.manifest.stop.outcome == "futile"
    assert many.json("gate", code=3)["comparison"]["difference"]["level"] == 0.95


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"trials": 11}, "2 to 10 trials"),
        ({"trials": 3, "arms": simulated_arms(0, 1) | {"third": {"harness": "noop"}}}, "two arms"),
        ({"trials": 3, "stop_early": "swap", "gate": GATE | {"margin": "10%"}}, "require: better"),
        (
            {
                "trials": 3,
                "stop_early": "swap",
                "arms": simulated_arms(0, 1) | {"new": {"harness": "reference"}},
            },
            "for a contender",
        ),
    ],
)
def test_a_design_that_was_not_simulated_may_not_stop_early(many, settings, message):
    many.configure(**{"arms": simulated_arms(0, 1), "gate": GATE, "stop_early": True, **settings})
    with pytest.raises(FairtrialError, match=message):
        many.run()


@pytest.mark.slow
def test_the_swap_rule_stops_a_candidate_that_will_not_be_shown_better(many):
    many.configure(arms=simulated_arms(0, 0), stop_early="swap", trials=3)
    stopped = many.run().run.manifest
    assert (stopped.stop.outcome, stopped.contract.stop_early) == ("futile", True)
    assert len(many.attempts()) == 40
    assert many.run().ran == 0
    assert "does not show it to be worse" in " ".join(many.cli("gate", code=3).stdout.split())


@pytest.mark.slow
def test_the_swap_rule_drops_candidates_and_gates_the_winner(calc):
    many = with_many_tasks(calc, count=30)
    arms = simulated_arms(0, 1) | {"idle": {"harness": "simulated", "solve_rate": 0}}
    many.configure(arms=arms, gate={"baseline": "old"}, stop_early="swap", trials=2)
    assert list(many.run().run.manifest.dropped) == ["idle"]
    decision = many.json("gate")
    assert decision["comparison"]["candidate"]["name"] == "new"
    assert decision["comparison"]["difference"]["level"] == 0.999
    assert decision["set_after_results"] is False
    assert [arm["name"] for arm in many.json("report")["arms"] if not arm["rank"]] == ["idle"]
