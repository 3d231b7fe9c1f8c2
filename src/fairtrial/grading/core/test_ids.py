"""Test ids, which have the form `group::name`.

The group is the test's file where the runner says so. In a JUnit report it is a class.
"""

SEPARATOR = "::"


def group_of(test: str) -> str:
    """Return the file or class that a test's id starts with."""
    return test.partition(SEPARATOR)[0]


def name_of(test: str) -> str:
    """Return a test's id without its group, such as `TestMoney::test_sum[2]`."""
    return test.partition(SEPARATOR)[2]


def short_name_of(test: str) -> str:
    """Return the last part of a test's id, such as `test_sum[2]`."""
    return test.rpartition(SEPARATOR)[2]
