"""Pauses between rounds."""

import itertools


def test_rounds_can_be_paused_and_spread(calc):
    calc.configure(arms={"idle": {"harness": "noop"}}, trials=3)
    assert calc.run(rounds=1).stop.kind == "paused"
    assert len(calc.attempts()) == 2
    calc.run(round_every=2)
    starts = [min(a.started for a in calc.attempts() if a.trial == n) for n in (1, 2, 3)]
    assert all(
        (later - earlier).total_seconds() >= 2 for earlier, later in itertools.pairwise(starts)
    )
