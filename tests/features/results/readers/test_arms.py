"""The names and conditions of imported arms."""

import pytest
from support.imported import load, pass_counts
from support.outside import (
    terminal_bench,
    write,
)

from fairtrial.features.results.readers.arms import arm_from_path, options


def test_names_that_differ_in_a_version_are_not_repeats(tmp_path):
    names = (
        "gpt-4.1",
        "gpt-5.1",
        "claude_3",
        "claude_4",
        "deepseek",
        "deepseek-r1",
        "m-2024-05-13",
    )
    for name in names:
        write(tmp_path / name / "results.json", terminal_bench(name, {"a": True}))
    assert pass_counts(load(tmp_path)).keys() == {*names}


@pytest.mark.parametrize(
    "path, name",
    [
        ("m/run1", "m"),
        ("m/results", "m"),
        ("m.seed_2", "m"),
        ("m_2025-05-12T20-28-13", "m"),
        ("gpt-4.1", "gpt-4.1"),
        ("claude_3", "claude_3"),
    ],
)
def test_an_arm_is_named_after_its_path_without_the_run(path, name, tmp_path):
    assert arm_from_path(tmp_path / path).name == name


@pytest.mark.parametrize(
    "values, expected",
    [
        ({"temperature": 0.5}, {"options.temperature": "0.5"}),
        ({"reasoning": {"effort": "low"}}, {"effort": "low"}),
        ({"api_key": "x", "token": "x", "max_tokens": 5}, {"options.max_tokens": "5"}),
        ({"stop": [], "seed": None}, {}),
    ],
)
def test_options_become_conditions_without_secrets(values, expected):
    assert {c.name: c.text for c in options("options", values).all} == expected


@pytest.mark.parametrize("value", ["x" * 81, "https://me:secret@host", [{"nested": 1}]])
def test_a_long_private_or_nested_option_is_hashed(value):
    assert options("options", {"a": value}).text_of("options.a").startswith("#")
