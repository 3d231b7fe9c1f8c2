"""Blocks in a terminal and in Markdown."""

import io

import pytest

from fairtrial.output.blocks import Paragraph, TableBlock, Verbatim
from fairtrial.output.markdown import render
from fairtrial.output.terminal import draw


def drawn(*blocks):
    stream = io.StringIO()
    draw(blocks, stream)
    return stream.getvalue()


def test_a_crowded_table_fits_and_keeps_its_numbers_whole():
    row = ["some words " * 5] * 4 + ["61.5% [58.4, 64.6]"]
    text = drawn(TableBlock(list("abcde"), [row], "llllr"))
    assert max(map(len, text.splitlines())) <= 80
    assert row[-1] in text


def test_escape_codes_and_markup_are_shown_as_text():
    assert drawn(Paragraph("\x1b[31m[bold]a")) == "\\x1b[31m[bold]a\n"


@pytest.mark.parametrize(("code", "fence"), [("a", "```"), ("`a`", "```"), ("````", "`````")])
def test_a_fence_is_longer_than_any_inside_it(code, fence):
    assert render([Verbatim(code)]) == f"{fence}\n{code}\n{fence}\n"
