"""Why an agent stopped."""

import pytest
from support.arms import talker
from support.repos import FIX_ADD
from support.runs import in_turn


def test_why_an_agent_stopped_is_apart_from_its_grade(calc):
    hog = "python -c 'x = bytearray(b\"x\") * 2**30; import time; time.sleep(9)'"
    arms = {
        "deaf": {"command": f"{FIX_ADD}; trap '' TERM; sleep 600", "envelope": {"timeout": "3s"}},
        "hungry": {"command": hog, "envelope": {"memory": "128MiB"}},
        "liar": {"command": "exit 137"},
    }
    calc.configure(arms=arms)
    calc.run("add")
    assert [(a.arm, a.stop, a.grade, a.number) for a in calc.attempts()] == [
        ("deaf", "timeout", "resolved", 1),
        ("hungry", "out_of_memory", "no_change", 1),
        ("liar", "crashed", "no_change", 1),
    ]


@pytest.mark.slow
def test_pass_timeout_timeout_is_one_in_three(calc, model):
    in_turn(model, FIX_ADD, "sleep 600", "sleep 600")
    calc.configure(
        arms={"a": talker(envelope={"timeout": "6s"})}, providers=model.providers, trials=3
    )
    calc.run("add", jobs=1)
    assert [attempt.ending.during for attempt in calc.attempts()] == [None, "tool", "tool"]
    assert calc.json("report")["arms"][0]["resolve_rate"]["value"] == pytest.approx(1 / 3)


def test_unruly_agents_end_with_the_right_stop_and_the_run_goes_on(calc):
    commands = {
        "process_limit": (
            "exec python -c 'import os, time\nwhile os.fork(): time.sleep(0.005)\ntime.sleep(60)'"
        ),
        "out_of_disk": "cat /dev/zero >big",
        "output_limit": "yes",
        "timeout": "trap '' TERM INT HUP; sleep 600",
        "finished": FIX_ADD,
    }
    limits = {"processes": 30, "disk": "30MiB", "output": "20MiB", "timeout": "30s"}
    arms = {
        stop: {"command": c, "envelope": limits | ({"timeout": "1s"} if stop == "timeout" else {})}
        for stop, c in commands.items()
    }
    calc.configure(arms=arms)
    assert calc.run("add").remaining == 0
    assert {a.arm: a.stop for a in calc.attempts()} == {stop: stop for stop in commands}
    assert all(
        a.resources.cpu_seconds is not None and a.resources.host_load is not None
        for a in calc.attempts()
    )
    assert sum(path.stat().st_size for path in calc.root.glob(".fairtrial/runs/**/*")) < 10 << 20
