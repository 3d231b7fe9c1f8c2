import pytest

from fairtrial.grading.rewards import grade_rewards


@pytest.mark.parametrize(
    ("files", "grade", "reward"),
    [
        ({"reward.txt": b"1\n"}, "resolved", 1),
        ({"reward.txt": b" 1.0\r\n"}, "resolved", 1),
        ({"reward.txt": b"0"}, "incorrect", 0),
        ({"reward.txt": b"-1"}, "incorrect", -1),
        ({"reward.txt": b"0.99"}, "incomplete", 0.99),
        ({"reward.txt": b"1", "reward.json": b'{"reward": 0, "speed": 1}'}, "incorrect", 0),
        ({"reward.json": b'{"accuracy": 1}'}, "resolved", 1),
        ({"reward.json": b'{"reward": true}'}, "resolved", 1),
        ({}, "grader_error", None),
        ({"reward.txt": b""}, "grader_error", None),
        ({"reward.txt": b"inf"}, "grader_error", None),
        ({"reward.txt": b"passed"}, "grader_error", None),
        ({"reward.txt": b"1", "reward.json": b""}, "grader_error", None),
        ({"reward.json": b"{}"}, "grader_error", None),
        ({"reward.json": b'{"reward": "1"}'}, "grader_error", None),
        ({"reward.json": b'{"reward": 1e309}'}, "grader_error", None),
        ({"reward.json": b'{"reward": 1%s}' % (b"0" * 400)}, "grader_error", None),
        ({"reward.json": b'{"a": 1, "b": 1}'}, "grader_error", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_only_a_full_reward_resolves_and_a_missing_one_is_no_zero(files, grade, reward):
    grading = grade_rewards(files)
    assert (grading.grade, grading.reward) == (grade, reward)
