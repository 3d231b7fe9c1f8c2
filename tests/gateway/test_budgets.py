"""Budgets, costs and time, in whole runs against a scripted server."""

import json

import pytest
from support.arms import MODEL, talker
from support.model import Say, runs
from support.repos import FIX_ADD

DOLLAR = {"prices": {"m": {"input": 1, "output": 0}}}
A_DOLLAR_EACH = {"input": 1_000_000, "cache_read": 0, "cache_write": 0, "output": 0}


def attempt_of(calc, model, arm, **settings):
    calc.configure(arms={"agent": arm}, providers=model.providers, **settings)
    calc.run("add", new=True)
    return calc.attempts()[0]


def test_billed_replies_that_the_agent_cannot_use_stop_at_the_cap(calc, model):
    model.script = lambda request: Say(usage=A_DOLLAR_EACH)
    attempt = attempt_of(
        calc, model, talker("stubborn", model="m"), budget={"cost_usd": 2.5}, **DOLLAR
    )
    assert attempt.stop == "cost_limit"
    assert attempt.metering.cost_usd == 3
    assert len(model.requests) == 3


def test_a_limit_is_the_stop_only_when_it_ended_the_agent(calc, model):
    model.script = runs(FIX_ADD)
    assert attempt_of(calc, model, talker(), budget={"turns": 2}).stop == "finished"
    limited = attempt_of(calc, model, talker(), budget={"tokens": 1000})
    assert limited.stop == "token_limit"
    assert limited.grade == "resolved"


def test_one_priced_and_one_unpriced_trial_make_the_cost_incomplete(calc, model):
    model.script = lambda request: Say(model="house-model" if model.requests[1:] else MODEL)
    calc.configure(
        arms={"agent": talker(model=MODEL) | {"model": MODEL}}, providers=model.providers
    )
    calc.run("add", trials=2, jobs=1)
    report = calc.json("report")
    (arm,) = report["arms"]
    assert arm["cost_usd"] > 0
    assert arm["cost_complete"] is False
    assert arm["cost_per_solve_usd"]["low"] is None
    assert any("also served house-model" in warning for warning in report["warnings"])


def test_an_effort_that_was_not_sent_draws_a_warning(calc, model):
    attempt_of(calc, model, talker(effort="high"))
    assert any("carried effort: none" in warning for warning in calc.json("report")["warnings"])


@pytest.mark.slow
def test_an_agent_killed_mid_reply_is_charged_for_what_was_seen(calc, model):
    model.script = lambda request: Say(stall_after=3)
    attempt = attempt_of(calc, model, talker("stream", envelope={"timeout": "6s"}))
    assert attempt.stop == "timeout"
    assert attempt.ending.during == "model"
    assert attempt.metering.usage.input == 1000
    assert attempt.metering.cost_complete is False


@pytest.mark.slow
def test_time_waiting_for_the_model_is_apart_from_time_in_tools(calc, model):
    model.script = lambda request: Say(shell="sleep 60", delay=0.5)
    attempt = attempt_of(calc, model, talker(envelope={"timeout": "6s"}))
    assert attempt.stop == "timeout"
    assert attempt.ending.during == "tool"
    assert 0.5 <= attempt.metering.model_seconds < attempt.seconds - 1


def test_the_runs_cap_leaves_complete_pairs_and_raising_it_resumes(calc, model):
    model.script = lambda request: Say(usage=A_DOLLAR_EACH)
    calc.configure(
        arms={name: talker(model="m") for name in "ab"},
        providers=model.providers,
        trials=2,
        **DOLLAR,
    )
    assert calc.run(cap_usd=5).stop.kind == "budget"
    done = [{(t.task, t.trial) for t in calc.attempts() if t.arm == name} for name in "ab"]
    assert done[0] == done[1]
    assert len(model.requests) == 4
    assert calc.run(cap_usd=8).remaining == 0
    assert len(model.requests) == 8


def test_a_dollar_cap_on_an_unpriced_model_is_refused_with_lines_that_fix_it(calc, model):
    arm = talker(model="house-model") | {"model": "house-model"}
    calc.configure(arms={"agent": arm}, providers=model.providers, budget={"cost_usd": 1})
    message = calc.cli("run", "--yes", code=2).stderr
    assert not model.requests
    calc.write(
        {"fairtrial.yaml": calc.read("fairtrial.yaml") + message[message.index("prices:\n") :]}
    )
    assert calc.run("add").remaining == 0


def test_a_paid_run_asks_first(calc, model):
    calc.configure(arms={"agent": talker()}, providers=model.providers)
    assert "2 trials to go" in calc.cli("run", stdin="n\n", code=2).stderr
    assert not model.requests
    calc.cli("run", stdin="y\n")
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    "reply", [Say(model="house-model", shell="true"), Say(shell="true", usage=None)]
)
def test_a_cap_that_cannot_be_kept_stops_the_run(calc, model, reply):
    whole = {"content": [], "model": MODEL}
    model.script = lambda request: (
        reply if reply.usage else lambda h: h._send(200, json.dumps(whole).encode())
    )
    calc.configure(arms={"agent": talker("stubborn")}, providers=model.providers)
    assert "cannot be kept" in calc.run(cap_usd=3).stop.message
    assert len(model.requests) == 1


def test_a_deployments_name_is_priced_as_the_model_that_it_stands_for(calc, model):
    mapped = {"anthropic": model.providers["anthropic"] | {"models": {MODEL: "ours"}}}
    calc.configure(
        arms={"agent": talker() | {"model": MODEL}}, providers=mapped, budget={"cost_usd": 1}
    )
    calc.run("add")
    assert model.requests[0].model == "ours"
    assert calc.attempts()[0].metering.cost_complete


@pytest.mark.slow
def test_a_paused_run_is_resumed_by_a_bare_run_or_after_another_run(calc, model):
    model.script = lambda request: Say(usage=A_DOLLAR_EACH)
    calc.configure(arms={"agent": talker(model="m")}, providers=model.providers, **DOLLAR)
    first = calc.run("add", trials=3, cap_usd=1).run
    assert calc.run(cap_usd=2).run.root == first.root
    calc.run("add", arms=["noop"], new=True)
    assert calc.run("add", trials=3, cap_usd=3).run.root == first.root
    assert len(model.requests) == 3
