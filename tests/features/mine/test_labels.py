"""Guessing a task's category."""

import pytest

from fairtrial.features.mine.labels import guess_category


@pytest.mark.parametrize(
    "title, prompt, labels, category",
    [
        ("Fix the sum", "", ["type: enhancement"], "feature"),
        ("perf(sum): fix the loop", "", [], "performance"),
        ("Add a fix for sums", "", [], "feature"),
        ("Rename sum", "It was broken.", [], "refactor"),
        ("Sums", "It was Broken.", [], "bugfix"),
        ("Prefix sums", "", [], "other"),
    ],
)
def test_labels_come_before_a_prefix_and_then_the_first_telling_word(
    title, prompt, labels, category
):
    assert guess_category(title, prompt, labels) == category
