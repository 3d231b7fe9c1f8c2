"""Admitting and retrying trials."""

import os

import pytest
from support.arms import talker
from support.model import Refuse
from support.repos import FIX_ADD
from support.runs import in_turn


def test_infrastructure_faults_stay_in_the_headline_and_are_counted_apart(calc, model):
    outage = [Refuse(503)] * 3
    in_turn(model, FIX_ADD, *outage, "true", "true", FIX_ADD, *outage, "true", "true")
    calc.configure(arms={"a": talker()}, providers=model.providers, trials=8)
    calc.run("add", jobs=1)
    report = calc.json("report")
    assert report["arms"][0]["resolve_rate"]["value"] == 2 / 8
    assert report["arms"][0]["resolve_rate_without_infrastructure"]["value"] == pytest.approx(2 / 6)
    assert any("2 of 8" in warning for warning in report["warnings"])


def test_a_trial_starts_only_when_its_floor_is_free(calc):
    cpus = len(os.sched_getaffinity(0))
    calc.configure(
        arms={"a": {"command": "date +%s.%N; sleep 0.3; date +%s.%N"}},
        envelope={"cpus": cpus, "memory": "1GiB"},
    )
    calc.run(jobs=4)
    first, second = sorted(
        [*map(float, calc.stored(a, "agent.log").split())] for a in calc.attempts()
    )
    assert first[1] < second[0]
