"""Opening results by name."""

from support.decisions import WEAK
from support.repos import cli_json
from support.results import csv_of


def test_a_file_named_twice_counts_once(tmp_path):
    (tmp_path / "r.csv").write_text(csv_of({"a": WEAK}))
    assert cli_json("report", "r.csv", "./r.csv", cwd=tmp_path)["arms"][0]["trials"] == 300
