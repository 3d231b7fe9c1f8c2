"""Real leaderboards."""

import io

import pytest

from fairtrial.features.leaderboard.analysis import audit_leaderboard
from fairtrial.features.leaderboard.read import read_leaderboard
from fairtrial.features.leaderboard.view import audit_blocks
from fairtrial.output.terminal import draw


def pair_of(result, *scores):
    for benchmark in result.benchmarks:
        value = {row.number: round(100 * row.score.value, 2) for row in benchmark.rows}
        for pair in benchmark.pairs:
            if {value[number] for number in pair.rows} == {*scores}:
                return pair
    raise LookupError(scores)


@pytest.fixture
def published(data):
    return audit_leaderboard(read_leaderboard(data / "published-rows.csv"))


def test_close_scores_cannot_be_told_apart(published):
    assert pair_of(published, 61.5, 59.1).verdict == "inconclusive"
    assert pair_of(published, 61.5, 59.1).small_gap


def test_rows_measured_differently_are_not_comparable(published):
    for scores in ((81.2, 61.5), (81.2, 59.1), (78.7, 78.0)):
        assert pair_of(published, *scores).verdict == "not_comparable"


def test_a_spread_is_put_down_to_the_one_thing_that_differs(published):
    spread = published.benchmarks[1].spreads[0]
    assert spread.model == "GPT-6 Astra"
    assert spread.span == 0.0757
    assert spread.differs_in == ["effort"]
    assert spread.alone


def test_aiders_edit_formats_are_compared_only_on_the_same_cases(data):
    result = audit_leaderboard(read_leaderboard(data / "aider/edit_leaderboard.yml")).benchmarks[0]
    rows = {row.number: row for row in result.rows}
    spreads = {spread.model: spread for spread in result.spreads}

    def sides(model):
        chosen = (rows[number] for number in spreads[model].rows)
        return [(row.score.value, row.label["edit_format"], row.tasks) for row in chosen]

    assert sides("gemini-exp-1206") == [(0.805, "whole", 133), (0.692, "diff", 133)]
    assert sides("o1-mini") == [(0.707, "whole", 133), (0.611, "diff", 36)]
    assert spreads["gemini-exp-1206"].alone
    assert not spreads["o1-mini"].comparable
    assert "polyglot" in result.retired


def test_aiders_second_try_is_never_called_a_first(data):
    audit = audit_leaderboard(read_leaderboard(data / "aider/polyglot_leaderboard.yml"))
    stream = io.StringIO()
    draw(audit_blocks(audit), stream)
    assert "second try with test feedback" in stream.getvalue()
    assert "pass@1" not in stream.getvalue()
    assert "61.7% for 139 of 224" in stream.getvalue()
    (benchmark,) = audit.benchmarks
    assert benchmark.name == "Aider polyglot"
    assert benchmark.retired is None
    assert len(benchmark.rows) == 69
