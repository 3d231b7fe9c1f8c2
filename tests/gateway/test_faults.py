"""Providers' faults, in whole runs against a scripted server."""

import pytest
from support.arms import talker
from support.model import Refuse, Say


def attempt_of(calc, model, arm, **settings):
    calc.configure(arms={"agent": arm}, providers=model.providers, **settings)
    calc.run("add", new=True)
    return calc.attempts()[0]


def test_a_constant_rate_limit_is_retried_and_then_stops_the_run(calc, model):
    model.script = lambda request: Refuse(429)
    calc.configure(arms={"agent": talker()}, providers=model.providers)
    outcome = calc.run(trials=10, jobs=1)
    assert outcome.stop.kind == "outage"
    histories = list(outcome.run.histories())
    assert [[a.stop for a, _ in h.attempts] for h in histories] == [["provider_error"] * 3] * 3


@pytest.mark.parametrize(
    "status, message", [(401, "invalid x-api-key"), (404, "model: claude-sonet not found")]
)
def test_a_wrong_key_or_model_stops_the_run_with_the_providers_words(calc, model, status, message):
    model.script = lambda request: Refuse(status, message)
    calc.configure(arms={"agent": talker("retry")}, providers=model.providers, trials=20)
    assert message in calc.cli("run", "--yes", "--jobs", "2", code=2).stderr
    assert len(calc.attempts()) <= 2


@pytest.mark.parametrize(
    "message, stop",
    [
        ("You have reached your specified API usage limits.", "provider_error"),
        ("bad block", "crashed"),
    ],
)
def test_a_refusal_after_the_first_turn_is_never_a_plain_finish(calc, model, message, stop):
    model.script = lambda request: Refuse(400, message) if request.results else Say(shell="true")
    attempt = attempt_of(calc, model, talker())
    assert attempt.stop == stop
    assert message in attempt.ending.detail


def test_one_refused_prompt_does_not_block_the_others(calc, model):
    model.script = lambda request: (
        Refuse(400, "content filter") if b"shout" in request.raw else Say()
    )
    calc.configure(arms={"agent": talker()}, providers=model.providers, trials=2)
    outcome = calc.run(jobs=1)
    assert outcome.stop is None
    assert outcome.ran == 2
    assert outcome.faulted == 2
    assert len(calc.attempts()) == 4


@pytest.mark.slow
@pytest.mark.parametrize("kind, trials_lost", [("error", 3), ("unsupported_parameter", 1)])
def test_a_fixed_400_is_not_retried_and_is_no_outage(calc, model, kind, trials_lost):
    model.script = lambda request: Refuse(400, "`temperature` is not allowed", kind=kind)
    calc.configure(arms={"agent": talker()}, providers=model.providers, trials=10)
    outcome = calc.run(jobs=1)
    assert outcome.stop.kind == "misconfigured"
    assert "`temperature` is not allowed" in outcome.stop.message
    assert len(model.requests) == trials_lost
    assert {(a.stop, a.number) for a in calc.attempts()} == {("provider_error", 1)}
    # Nothing was paid for, so the corrected arm needs no `--new`.
    model.script = lambda request: Say()
    calc.configure(arms={"agent": talker("stream")}, providers=model.providers, trials=1)
    assert calc.run().remaining == 0
