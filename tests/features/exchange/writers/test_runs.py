"""What the writers share."""

from support.varied import ARMS, COST, varied  # noqa: F401

from fairtrial.features.exchange.writers.runs import file_names


def test_arms_get_distinct_and_safe_file_names():
    names = file_names(["a", "A", "a/b", "a-b", "../a", "日本", "中国"]).values()
    assert len({name.lower() for name in names}) == 7
    assert all(name[0].isalnum() and "/" not in name for name in names)
