"""Published totals: reading them as people save them, and saying no more than they support."""

import gzip
import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.repos import cli, cli_json

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.analysis import audit_board
from fairtrial.features.leaderboard.published import Board, Published
from fairtrial.features.leaderboard.readers import read_board
from fairtrial.features.leaderboard.view import leaderboard
from fairtrial.output.terminal import draw
from fairtrial.stats.totals import total_interval, unpaired

HEAD = "model,harness,score,margin\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("board") / "board.txt"

    def board(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_board(path)

    return board


def audited(*rows, own=(), **shared):
    base = {"benchmark": "b", "score": 0.5, "harness": "codex", "tasks": 500} | shared
    made = [Published(**{"line": n, "model": f"m{n}"} | base | row) for n, row in enumerate(rows)]
    return audit_board(Board(made, []), own).benchmarks[0]


def pair_of(found, *scores):
    for benchmark in found.benchmarks:
        value = {row.row: round(100 * row.score.value, 2) for row in benchmark.rows}
        for pair in benchmark.pairs:
            if {value[number] for number in pair.rows} == {*scores}:
                return pair
    raise LookupError(scores)


def test_the_published_rows(data):
    found = audit_board(read_board(data / "published-rows.csv"))
    assert pair_of(found, 61.5, 59.1).verdict == "inconclusive"
    assert pair_of(found, 61.5, 59.1).small_gap
    assert {pair_of(found, 81.2, other).verdict for other in (61.5, 59.1)} == {"not_comparable"}
    assert pair_of(found, 78.7, 78.0).verdict == "not_comparable"
    spread = found.benchmarks[1].spreads[0]
    assert (spread.model, spread.span, spread.differs_in) == ("GPT-6 Astra", 0.0757, ["effort"])
    assert spread.alone


def test_aiders_editing_file(data):
    found = audit_board(read_board(data / "aider/edit_leaderboard.yml")).benchmarks[0]
    rows, spreads = {row.row: row for row in found.rows}, {s.model: s for s in found.spreads}

    def sides(model):
        chosen = (rows[number] for number in spreads[model].rows)
        return [(row.score.value, row.label["edit_format"], row.tasks) for row in chosen]

    assert sides("gemini-exp-1206") == [(0.805, "whole", 133), (0.692, "diff", 133)]
    assert sides("o1-mini") == [(0.707, "whole", 133), (0.611, "diff", 36)]
    assert spreads["gemini-exp-1206"].alone
    assert not spreads["o1-mini"].comparable
    assert "polyglot" in found.retired


def test_aiders_second_try_is_never_called_a_first(data, capsys):
    found = audit_board(read_board(data / "aider/polyglot_leaderboard.yml"))
    draw(leaderboard(found), sys.stdout)
    shown = capsys.readouterr().out
    assert "second try with test feedback" in shown
    assert "pass@1" not in shown
    assert "61.7% for 139 of 224" in shown
    assert [(b.name, b.retired, len(b.rows)) for b in found.benchmarks] == [
        ("Aider polyglot", None, 69)
    ]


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
    found = [(row.model, row.harness, row.score, row.margin) for row in read(text).rows]
    assert found == [("a", "h", 0.615, 0.031), ("b", "h", 0.09, None)]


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
    found = audit_board(read(f"# τ-bench\n## Airline\n{table}## Retail\n{table}")).benchmarks
    assert [each.name for each in found] == ["τ-bench: Airline", "τ-bench: Retail"]
    assert found[0].rows[0].label["metric"] == "pass^1"
    assert found[0].retired


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        ({"score": 0.48, "effort": "low", "harness": "aider", "tasks": 499}, "inconclusive"),
        ({"score": 0.4, "trials": "5, mean", "metric": "Pass^1"}, "apart"),
        ({"harness": ""}, "not_comparable"),
        ({"tasks": 450}, "not_comparable"),
        ({"metric": "pass@5"}, "not_comparable"),
        ({"trials": "best of 5"}, "not_comparable"),
        ({"publisher": "a vendor"}, "not_comparable"),
        ({"time_limit": "8h"}, "not_comparable"),
    ],
)
def test_what_makes_rows_comparable(other, verdict):
    assert audited({}, other, metric="pass@1").pairs[0].verdict == verdict


@pytest.mark.parametrize("name", ["domain", "task_release", "user_simulator", "prompts", "metric"])
def test_tau_rows_must_state_and_share_their_conditions(name):
    tau = {"benchmark": "τ²-bench", "domain": "airline", "task_release": "1.0", "prompts": "own"}
    tau |= {"user_simulator": "gpt-4.1", "metric": "pass^1"}
    assert all(row.group for row in audited({}, {}, **tau).rows)
    assert not any(row.group for row in audited({}, {name: "retail"}, **tau).rows)
    assert [row.lacks for row in audited({}, {}, **tau | {name: ""}).rows] == [[name], [name]]


def test_a_narrow_margin_cannot_separate_what_the_task_count_cannot():
    rows = ({"score": 0.6}, {"score": 0.5})
    assert audited(*rows, margin=0.02, tasks=89).pairs[0].verdict == "inconclusive"
    assert audited(*rows, margin=0.02, tasks=None).pairs[0].verdict == "apart"
    assert audited(*rows, tasks=None).pairs[0].verdict == "no_interval"


def test_labels_flags_and_the_shortlist():
    full = {"effort": "high", "tools": "bash", "trials": "1", "tokens": "1B"}
    rows = [{"score": 0.9} | full, {"score": 0.6}, {"score": 0.3}, {"harness": ""} | full]
    found = audited(*rows, benchmark="SWE-Bench Verified", own=["codex"])
    assert [row.citable for row in found.rows] == [True, False, False, False]
    assert (found.shortlist, found.saturated, bool(found.retired)) == ([1, 2], True, True)
    assert audited({}, benchmark="SWE-bench Pro").retired is None
    harnesses = ({"harness": name} for name in ("Codex CLI 0.5", "OpenHands", ""))
    assert [r.own_harness for r in audited(*harnesses, own=["codex"]).rows] == [True, False, None]


@pytest.mark.parametrize("tasks", [20, 66, 133])
def test_equal_agents_are_seldom_told_apart(tasks):
    totals = [total_interval(passes / tasks, None, tasks) for passes in range(tasks + 1)]
    ahead = np.array([[unpaired(a, b).low > 0 for b in totals] for a in totals])
    chances = (stats.binom.pmf(range(tasks + 1), tasks, p) for p in np.arange(0.05, 1, 0.05))
    assert 0.02 < max(2 * chance @ ahead @ chance for chance in chances) <= 0.05


def test_the_command_outside_a_repository(tmp_path):
    rows = [{"model": m, "harness": "Codex", "score": 60, "tasks": 66} for m in ("\x1b[31ma", "b")]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert cli_json("leaderboard", "rows.json", cwd=tmp_path)["benchmarks"][0]["shortlist"] == [
        1,
        2,
    ]
    (tmp_path / "fairtrial.yaml").write_text("arms: {now: {harness: aider, model: m}}\n")
    shown = cli("leaderboard", "rows.json", cwd=tmp_path).stdout
    assert "60.0% and 60.0% cannot be told apart" in shown
    assert "Your arms use aider. Another harness ran rows 1-2" in shown
    assert "\x1b" not in shown
