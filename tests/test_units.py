"""Sizes and durations as people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.errors import InvalidValue
from fairtrial.units import format_duration, format_size, parse_duration, parse_size


@given(st.integers(1, 1 << 45) | st.integers(1, 9999).map(lambda n: n << 28), st.integers(1, 10**7))
def test_sizes_and_times_read_back_unchanged(size, tenths):
    assert parse_size(format_size(size)) == size
    assert parse_duration(format_duration(tenths / 10)) == tenths / 10


@pytest.mark.parametrize(
    ("text", "size"),
    [("7B", 7), ("2k", 2048), ("2 kB", 2000), ("1.5GiB", 3 << 29), ("1Ti", 1 << 40)],
)
def test_a_size_is_read_in_bytes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("1h 30m", 5400), ("2 Days", 172800)]
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
def test_a_number_without_a_unit_is_refused_with_a_fix(parse):
    with pytest.raises(InvalidValue) as raised:
        parse("90")
    assert raised.value.fix.startswith("Write it like")
