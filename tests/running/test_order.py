"""The order of trials."""

from fairtrial.running.scheduler import trial_groups


def test_the_order_is_seeded_and_interleaves_the_arms():
    def order(seed):
        return [key for group in trial_groups("abc", "tuvwxyz", 2, seed) for key in group.keys]

    first = order(1)
    assert first == order(1) != order(2)
    assert len(set(first)) == 42
    assert all({key.arm for key in first[at : at + 3]} == set("abc") for at in range(0, 42, 3))
    assert {key.arm for key in first[::3]} == set("abc")
