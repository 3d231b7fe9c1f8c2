"""A cap is passed by at most one reply for each trial under way, and lasts across resumes."""

import contextlib
import http.client
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.arms import MODEL, talker
from support.gateway import open_gateway
from support.model import Say

from fairtrial.gateway.caps import RunCap
from fairtrial.records.arm import Prices
from fairtrial.records.manifest import StoredCap
from fairtrial.running.run_cap import choose_cap

PRICES = {"m": {"input": 1, "output": 0}}
A_DOLLAR = {"input": 1_000_000, "cache_read": 0, "cache_write": 0, "output": 0}


@pytest.mark.parametrize("budget", [{"cost_usd": 2.5}, {"tokens": 2_500_000}], ids=str)
def test_parallel_requests_pass_a_trials_cap_by_one_reply_at_most(model, budget):
    model.script = lambda request: Say(usage=A_DOLLAR, delay=0.05)
    with (
        open_gateway(model.providers, budget, {"m": Prices(**PRICES["m"])}) as client,
        ThreadPoolExecutor(12) as pool,
    ):
        list(pool.map(lambda _: client.ask("messages", "m"), range(12)))
    assert len(model.requests) == 3


def test_a_small_first_reply_lets_no_flood_of_long_ones_through(model):
    long = {"input": 10, "cache_read": 0, "cache_write": 0, "output": 50_000}
    model.script = lambda request: Say(usage=long, delay=0.05) if model.requests[1:] else Say()
    with open_gateway(model.providers, {"cost_usd": 1}) as client, ThreadPoolExecutor(16) as pool:
        client.ask("chat", "gpt-6.1-sol")
        list(pool.map(lambda _: client.ask("chat", "gpt-6.1-sol"), range(16)))
    assert 1 <= client.meter.cost < 1.51


def test_replies_that_break_off_before_their_usage_count_toward_a_cap(model):
    model.script = lambda request: Say("word " * 20_000, cut_after=1)
    with open_gateway(model.providers, {"cost_usd": 0.5}) as client:
        for _ in range(4):
            with contextlib.suppress(http.client.IncompleteRead):
                client.ask("chat", "gpt-6.1-sol", stream=True)
    assert len(model.requests) == 2
    assert client.meter.ending.stop == "provider_error"


@pytest.mark.slow
def test_the_time_that_a_cap_keeps_requests_waiting_is_not_the_agents(calc, model):
    model.script = lambda request: Say(delay=2)
    arm = talker(model=MODEL, envelope={"timeout": "7s"})
    arm["command"] = f"for n in 1 2 3 4; do {arm['command']} </dev/null & done; wait"
    calc.configure(arms={"agent": arm}, providers=model.providers)
    calc.run("add", cap_usd=0.1)
    (attempt,) = calc.attempts()
    assert attempt.stop == "finished"
    assert attempt.seconds > 8
    assert "held_by_cap" in calc.json("report")["warning_codes"]


def test_a_run_that_replaces_one_that_could_not_start_keeps_its_cap(calc, model):
    for name in ("claude-sonnet-4-5", MODEL):
        calc.configure(arms={"agent": talker(model=name)}, providers=model.providers)
        run = calc.run("add", cap_usd=None if name == MODEL else 5).run
    assert len(calc.project.runs.all()) == 2
    assert run.manifest.cap.usd == 5


def test_what_one_trial_has_reserved_makes_another_wait_until_it_is_freed():
    cap = RunCap(5, spent=1)
    assert cap.claim("first", 0, 3) == "granted"
    assert cap.claim("second", 0, 2) == "wait"
    cap.end("first", 1)
    assert cap.claim("second", 0, 2) == "granted"
    assert cap.claim("second", 3, 0) == "spent"


@pytest.mark.parametrize(
    "given, configured, stored, expected",
    [
        (None, None, StoredCap(usd=5), 5),
        (9, 7, StoredCap(usd=5), 9),
        (None, 7, StoredCap(usd=5, configured_usd=7), 5),
        (None, 8, StoredCap(usd=5, configured_usd=7), 8),
        (math.inf, 7, StoredCap(usd=5), None),
    ],
)
def test_the_cap_that_was_given_last_applies(given, configured, stored, expected):
    assert choose_cap(given, configured, stored).usd == expected


@pytest.mark.slow
def test_a_trial_that_the_runs_cap_cuts_off_counts_for_nothing_and_is_run_again(calc, model):
    model.script = lambda request: Say(usage=A_DOLLAR)
    arms = {"agent": talker("stubborn", model="m", budget={"turns": 5})}
    calc.configure(arms=arms, providers=model.providers, prices=PRICES)
    assert calc.run("add", cap_usd=3).stop.kind == "budget"
    assert len(model.requests) == 3
    assert calc.attempts() == [None]
    assert calc.run().stop.kind == "budget"
    assert len(model.requests) == 3
    assert calc.run(cap_usd=20).remaining == 0
    assert calc.attempts()[0].stop == "turn_limit"
