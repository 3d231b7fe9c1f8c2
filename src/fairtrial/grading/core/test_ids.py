"""Test ids, which have the form `group::name`.

The group is the test's file where the runner says so. In a JUnit report it is a class.
"""

import re
from collections.abc import Collection

SEPARATOR = "::"
ANY_CASE = "<any case>"
"""Stands for the generated part of an id. An id that holds it names a family of cases."""


def group_of(test: str) -> str:
    """Return the file or class that a test's id starts with."""
    return test.partition(SEPARATOR)[0]


def name_of(test: str) -> str:
    """Return a test's id without its group, such as `TestMoney::test_sum[2]`."""
    return test.partition(SEPARATOR)[2]


def short_name_of(test: str) -> str:
    """Return the last part of a test's id, such as `test_sum[2]`."""
    return test.rpartition(SEPARATOR)[2]


def is_named_in(test: str, functions: Collection[str]) -> bool:
    """Return whether a test is a case of one of these functions, or has one of these titles."""
    name = name_of(test)
    function = re.split(r"[\[/]", name)[0].rpartition(SEPARATOR)[2]
    return function in functions or any(f" > {name}".endswith(f" > {title}") for title in functions)


def is_family(test: str) -> bool:
    """Return whether an id stands for all the cases of a test, such as `test_sum[<any case>]`."""
    return ANY_CASE in test


def parameterised_family(test: str) -> str | None:
    """Return the family of a case such as `test_sum[2]` or `TestSum/two`, or None for other ids."""
    if match := re.fullmatch(r"([^\[]*::[\w.]+(?:\([^\[]*\))?)\[.*\]", test, re.S):
        return f"{match[1]}[{ANY_CASE}]"
    match = re.match(r"[^:]*::(Test|Fuzz)\w*/", test)
    return match[0] + ANY_CASE if match else None


def pattern_of(test: str) -> re.Pattern[str]:
    """Return the expression that matches, in full, the ids that an id or a family stands for."""
    return re.compile("(?s)" + ".*".join(map(re.escape, test.split(ANY_CASE))))
