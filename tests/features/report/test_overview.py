"""The choice of the arms that a report compares."""

import re

from hypothesis import given
from hypothesis import strategies as st
from support.repos import cli, cli_json
from support.results import csv_of, table_of

from fairtrial.features.report.overview import leaders
from fairtrial.features.results.scorecard import score


def test_the_verdict_on_two_leaders_allows_for_their_being_picked(tmp_path):
    arms = {"a": [1] * 38 + [0] * 22, "b": [1] * 30 + [0] * 30} | {
        f"c{n}": [0] * 60 for n in range(8)
    }
    (tmp_path / "r.csv").write_text(csv_of(arms, 1))
    pair = ["--baseline", "b", "--candidate", "a"]
    verdicts = []
    for options in ([], pair):
        cli("report", "r.csv", "--html", "page.html", *options, cwd=tmp_path)
        verdicts.append(
            re.search("<dt>Evidence</dt><dd>(.*?)</dd>", (tmp_path / "page.html").read_text())[1]
        )
    assert verdicts[0].startswith("Inconclusive")
    assert "99.83% interval" in verdicts[0]
    assert verdicts[1].startswith("a is better")
    assert cli_json("compare", "r.csv", *pair, cwd=tmp_path)["sentence"].startswith(verdicts[1])


@given(
    st.lists(st.lists(st.integers(0, 3), min_size=12, max_size=12), min_size=3, max_size=5),
    st.integers(0, 9),
)
def test_the_verdict_on_the_leaders_agrees_with_their_ranks(passes, lead):
    arms = {f"m{n}": [min(p, 3 - min(n, 2)) for p in row] for n, row in enumerate(passes)}
    arms["m0"] = [3] * (3 + lead) + arms["m0"][3 + lead :]
    table = table_of(arms, 3)
    card = score(table)
    first, second = card.arms[:2]
    if leaders(table, card).comparison.verdict != "inconclusive":
        assert second.rank.low > 1
    else:
        assert first.rank.high > 1
