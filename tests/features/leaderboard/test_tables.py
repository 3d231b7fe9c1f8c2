"""The text that a Markdown cell shows."""

import pytest

from fairtrial.features.leaderboard.tables import visible_text


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("[**a**](http://x/(y))", "a"),
        ("[a][defined elsewhere]", "a"),
        ("![logo](x.png) a", "a"),
        ("<b>a</b><br>b", "a b"),
        ("9<sup>1</sup>", "9†"),
        ("a &amp; b", "a & b"),
        ("a\\_b", "a_b"),
        ("gpt_4_mini", "gpt_4_mini"),
        ("8*7B*2", "8*7B*2"),
        ("*a* 8*7B", "a 8*7B"),
        ("a\\-b", "a\\-b"),
        ("a <think>", "a <think>"),
        ("61.5* [58.4, 64.6]", "61.5* [58.4, 64.6]"),
    ],
)
def test_markup_is_dropped_and_text_is_kept(cell, text):
    assert visible_text(cell) == text
