"""Leaderboards as people save them."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.analysis import audit_leaderboard
from fairtrial.features.leaderboard.read import read_leaderboard

HEAD = "model,harness,score,margin\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("board") / "board.txt"

    def board(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_leaderboard(path)

    return board


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "a,h,61.5%,3.1\nb,h,9%,\n",
        HEAD + "a,h,0.615,0.031\nb,h,0.09,\n",
        HEAD + "a,h,0.615,3.10\nb,h,9E-02,n/a\n",
        "\ufeffBoard\r\nModel;Agent;Accuracy (%);±\r\na;h;61,500;3,1\r\nb;h;9;\r\nTotal;;70,5;\r\n",
        "model\tscaffold\tscore\na\th\t61.5 ± 3.1\nb\th\t9.0% +/- N/A\n",
        "model,harness,score,95% CI\na,h,61.5,58.4–64.6\nb,h,9,\n",
        "Prose.\n\n| Model | Agent | Score |\n|:--|---|--:|\n| [**a**](http://x/(y)) | `h` | "
        "**61.5** ±3.1 |\n| _b_ | h | 9<sup>1</sup> |\n| c | h | ?? |\n\nMore, prose.\n",
        "harness: h\nrows:\n- {model: a, score: 61.5, margin: 3.1}\n- model: b\n  score: 9\n",
        '{"harness": "h", "rows": [{"model": "a", "score": 0.615, "margin": 0.031},\n'
        '\t{"model": "b", "score": 0.09}]}',
        '[{"model": "a", "agent": "h", "score": "61.5% (±3.1)"},'
        '{"model": "b", "agent": "h", "score": "9/100"}]',
    ],
)
def test_one_table_however_it_is_saved(read, text):
    result = [(row.model, row.harness, row.score, row.margin) for row in read(text).rows]
    assert result == [("a", "h", 0.615, 0.031), ("b", "h", 0.09, None)]


@given(
    st.lists(st.integers(0, 10_000), min_size=1, max_size=5),
    st.sampled_from([("{:.2f}%", 100), ("{:.4f}", 10_000), ("{:.3f}", 100), ("{:.3E}", 10_000)]),
    st.sampled_from(".,"),
)
def test_a_score_is_read_rightly_or_refused(read, scores, form, mark):
    scores = [*scores, 5_000]
    cells = [form[0].format(score / form[1]).replace(".", mark) for score in scores]
    text = "model;score\n" + "".join(f"m;{cell}\n" for cell in cells)
    if form[0] == "{:.3f}" and any(0 < score <= 100 for score in scores):
        with pytest.raises(FairtrialError, match="could be"):
            read(text)
    else:
        assert [row.score for row in read(text).rows] == [score / 10_000 for score in scores]


AIDER = "- test_cases: 133\n  model: m\n  pass_rate_1: 50.4\n  pass_rate_2: 60.2\n  versions: 1.0\n"
REFUSED = {
    "is empty": "",
    "no row with a score": HEAD,
    "no column called model": "Dear reader,\nhello.\n",
    "fairtrial report": "arm,task,resolved\na,t,1\n",
    "line 3: the last row is cut short": HEAD + "a,h,61.5,3.1\nb,h,5",
    "line 3: this row is cut short": "| model | score |\n|-|-|\n| a | 6",
    "line 6: the last row is cut short": AIDER + AIDER[:-20],
    "line 3: this row has more cells": "|model|score|\n|-|-|\n|a|b|5|\n|c|6|\n",
    "Is it 'scor'?": "|model|scor|\n|-|-|\n|a|5|\n",
    "not valid JSON": '[{"model": "a", "score": 6',
    "could be 0.59% or 59%": HEAD + "a,h,61.5,\nb,h,0.59,\n",
    "could be 0.61% or 61%": "model,score (%)\na,0.61\n",
    "could be 0.031 or 3.1 points": HEAD + "a,h,61.5%,0.031\n",
    "count of tasks or a percentage": "model,resolved,tasks\na,45,66\n",
    "decimal comma": HEAD + "a,h,61,5,\n",
    "over 100%": HEAD + "a,h,135,\n",
    "the score is '60-65'": HEAD + "a,h,60-65,\n",
    "benchmark is blank": "benchmark,model,score\nx,a,50\n,b,40\n",
    "an archive": gzip.compress(HEAD.encode()),
    "larger than the limit": HEAD + "a" * 2**20,
    "more than 500 rows": HEAD + "a,h,50,\n" * 501,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_be_misread_is_refused_with_its_cause(read, cause):
    with pytest.raises(FairtrialError) as raised:
        read(REFUSED[cause])
    assert cause in str(raised.value)


def test_tables_under_two_headings_stay_two_benchmarks(read):
    table = "| Model | Pass^1 | Pass^2 |\n|-|-|-|\n| a | 0.5 | 0.4 |\n"
    result = audit_leaderboard(read(f"# τ-bench\n## Airline\n{table}## Retail\n{table}")).benchmarks
    assert [each.name for each in result] == ["τ-bench: Airline", "τ-bench: Retail"]
    assert result[0].rows[0].label["metric"] == "pass^1"
    assert result[0].retired


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Prose.\n\n    | model | score |\n    |-|\n\n    | a | 5 |\n\n    | b | 6 |\n", [6, 8]),
        ("# A comment\n- model: a\n  score: 5\n\n- model: b\n  score: 6\n", [2, 5]),
    ],
)
def test_rows_keep_their_line_numbers(read, text, lines):
    assert [row.line for row in read(text).rows] == lines


def test_a_table_of_something_else_is_left_out_with_a_warning(read):
    board = read("|model|score|\n|-|-|\n|a|5|\n\n|x|y|\n|-|-|\n|1|2|\n")
    assert [warning.code for warning in board.warnings] == ["input_assumed", "input_ignored"]


@pytest.mark.parametrize(
    "text", ["model,score\n8*7B*2,50%\n", "| model | score |\n|-|-|\n| 8*7B*2 | 50% |\n"]
)
def test_stars_within_a_name_are_kept(read, text):
    assert read(text).rows[0].model == "8*7B*2"
