"""Frozen bars, early stops and reruns, in real runs of simulated arms."""

import itertools
import shutil
import signal
import subprocess
import time

import pytest
from support.repos import COMMAND, FIX_ADD

from fairtrial.errors import FairtrialError

GATE = {"baseline": "old", "candidate": "new"}


def arms(old, new):
    return {
        name: {"harness": "simulated", "solve_rate": rate}
        for name, rate in (("old", old), ("new", new))
    }


@pytest.fixture
def many(calc):
    """Twenty tasks: copies that differ in their prompts, and so share their grades."""
    suite = calc.project.suite
    shutil.rmtree(suite.folder(calc.task("shout").id))
    original = suite.folder(calc.task("add").id)
    for number in range(20):
        copy = shutil.copytree(original, suite.folder(f"add-{number:02}"))
        (copy / "prompt.md").write_text((copy / "prompt.md").read_text() + f"\nReport {number}.\n")
    shutil.rmtree(original)
    return calc


def test_a_clear_run_survives_a_kill_stops_early_and_passes_its_gate(many):
    many.configure(arms=arms(0.1, 0.95), gate=GATE, stop_early=True, trials=5, seed=1)
    with subprocess.Popen([*COMMAND, "run"], cwd=many.root, stderr=subprocess.DEVNULL) as process:
        while not many.project.runs.all() or len(list(filter(None, many.attempts()))) < 6:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert many.json("gate", code=3)["criteria"][-1]["name"] == "complete"
    assert many.run().halt.kind == "settled"
    assert (len(many.attempts()), many.run().ran) == (40, 0)
    assert many.json("report")["stopped_early"]
    decision = many.json("gate")
    assert (decision["outcome"], decision["set_after_results"]) == ("pass", False)
    assert decision["comparison"]["difference"]["level"] == 0.998
    assert (decision["comparison"]["kind"], decision["comparison"]["differs_in"]) == (
        "model",
        ["solve_rate"],
    )

    many.configure(arms=arms(0.1, 0.95), gate=GATE | {"max_tail_time": "1ms"})
    late = many.json("gate", code=1)
    assert (late["set_after_results"], late["frozen_outcome"]) == (True, "pass")


def test_success_waits_for_every_criterion_and_failure_does_not(many):
    settings = {
        "gate": GATE | {"max_infrastructure_rate": "1%"},
        "stop_early": True,
        "trials": 2,
        "seed": 1,
    }
    many.configure(arms=arms(0, 1), **settings)
    (look,) = many.run().run.manifest.looks
    assert (look.outcome, "max_infrastructure_rate" in look.note) == ("continue", True)
    many.configure(arms=arms(1, 0), budget={"turns": 9}, **settings)
    assert many.run().ran == 40
    decision = many.json("gate", code=1)
    assert (
        decision["criteria"][0] | {"name": "better", "outcome": "fail"} == decision["criteria"][0]
    )
    (earlier,) = decision["comparison"]["earlier_runs"]
    assert (earlier["verdict"], earlier["gate"]) == ("new better", "inconclusive for new")
    assert "new.budget.turns was unset" in earlier["changed"]


def test_equal_arms_stop_as_inconclusive(many):
    many.configure(arms=arms(1, 1), gate=GATE, stop_early=True, trials=5)
    assert many.run().run.manifest.stop.outcome == "futile"
    assert many.json("gate", code=3)["comparison"]["difference"]["level"] == 0.95


@pytest.mark.parametrize(
    "settings, said",
    [
        ({"trials": 11}, "2 to 10 trials"),
        ({"trials": 3, "arms": arms(0, 1) | {"third": {"harness": "noop"}}}, "two arms"),
    ],
)
def test_a_design_that_was_not_simulated_may_not_stop_early(many, settings, said):
    many.configure(**{"arms": arms(0, 1), "gate": GATE, "stop_early": True, **settings})
    with pytest.raises(FairtrialError, match=said):
        many.run()


def test_rounds_can_be_paused_and_spread(calc):
    calc.configure(arms={"idle": {"harness": "noop"}}, trials=3)
    assert (calc.run(rounds=1).halt.kind, len(calc.attempts())) == ("paused", 2)
    calc.run(round_every=2)
    starts = [min(a.started for a in calc.attempts() if a.trial == n) for n in (1, 2, 3)]
    assert all(
        (later - earlier).total_seconds() >= 2 for earlier, later in itertools.pairwise(starts)
    )


def test_a_suspect_task_is_confirmed_by_fresh_trials_that_stay_out_of_the_score(calc):
    task = calc.task("add").id
    bar = GATE | {"require": "nothing", "must_not_regress": {"tasks": [task]}}
    calc.configure(arms={"old": {"command": FIX_ADD}, "new": {"harness": "noop"}}, gate=bar)
    calc.run()
    assert calc.json("gate", "--no-confirm", code=3)["suspects"] == [task]
    assert calc.json("gate", code=1)["criteria"][0]["evidence"] == f"regressed: {task}"
    assert [arm["trials"] for arm in calc.json("report")["arms"]] == [2, 2]
    calc.cli("gate", "--no-confirm", code=1)


def test_across_runs_tasks_pair_by_content(calc):
    calc.configure(arms={"old": {"harness": "noop"}})
    calc.run()
    suite = calc.project.suite
    (suite.folder(calc.task("shout").id) / "prompt.md").write_text(
        "Make shout() return upper case, as its name says."
    )
    suite.folder(calc.task("add").id).rename(suite.folder("renamed"))
    calc.configure(arms={"new": {"harness": "reference"}}, tests={"regression_scope": []})
    calc.run()
    found = calc.json("compare", "1", "2", "--baseline", "old", "--candidate", "new")
    assert (found["tasks"], len(found["left_out"])) == (1, 2)
    for part in ("not interleaved", "graders differ", "Left out"):
        assert part in " ".join(found["warnings"])


def test_plan_uses_limits_and_then_earlier_runs(many):
    many.configure(
        arms={"a": {"command": "true"}, "b": {"command": FIX_ADD}}, budget={"cost_usd": 2}, trials=3
    )
    found = many.json("plan", "--budget", "100")
    assert (
        found["configured"]["cost_usd"],
        found["best"]["tasks"],
        found["pilot"]["cost_usd"],
    ) == (240, 20, 40)
    assert "can teach nothing" in many.cli("plan", "--budget", "10").stdout
    many.run(sample=2, trials=1)
    assert len(many.attempts()) == 4
    assert many.json("plan")["arms"]["a"] | {"seconds": 0} == {
        "cost_usd": 0,
        "seconds": 0,
        "measured": True,
    }
