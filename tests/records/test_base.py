"""Copies of records."""

import pytest

from fairtrial.records.attempt import Ending
from fairtrial.records.base import digest, parse_time
from fairtrial.records.envelope import Envelope


def test_replace_refuses_a_misspelt_field():
    with pytest.raises(TypeError, match="no field 'timeuot'"):
        Envelope().replace(timeuot=5)


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        (Envelope(), {"processes": "many"}),
        (Envelope(), {"timeout": None}),
        (Envelope(), {"cpus": {"floor": 1}}),
        (Envelope(), {"network": ["example.com"]}),
        (Ending(stop="finished"), {"stop": "bored"}),
    ],
)
def test_replace_refuses_a_value_of_the_wrong_type(record, fields):
    with pytest.raises(TypeError, match="cannot hold"):
        record.replace(**fields)


@pytest.mark.parametrize(
    "fields", [{"timeout": 5}, {"timeout": 0.5}, {"network": "open"}, {"network": ("B", "a")}]
)
def test_replace_leaves_values_and_so_hashes_as_they_are(fields):
    assert digest(Envelope().replace(**fields)) == digest(Envelope().model_copy(update=fields))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2025-06-02T09:00:00", "2025-06-02T09:00:00+00:00"),
        (" 2025-06-02T11:00:00+02:00\n", "2025-06-02T09:00:00+00:00"),
        ("0001-01-01T00:00:00+02:00", None),
        ("yesterday", None),
        (None, None),
    ],
)
def test_a_time_is_read_in_utc(text, expected):
    time = parse_time(text)
    assert (time and time.isoformat()) == expected
