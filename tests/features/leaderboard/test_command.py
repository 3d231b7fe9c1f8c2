"""The `leaderboard` command."""

import json

import pytest
from support.repos import cli, cli_json


@pytest.fixture
def folder(tmp_path):
    rows = [{"model": m, "harness": "Codex", "score": 60, "tasks": 66} for m in ("\x1b[31ma", "b")]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    return tmp_path


def test_it_works_outside_a_repository(folder):
    document = cli_json("leaderboard", "rows.json", cwd=folder)
    assert document["benchmarks"][0]["shortlist"] == [1, 2]
    assert document["warning_codes"] == ["input_assumed"]


def test_it_shows_the_verdict_and_rows_from_another_harness(folder):
    (folder / "fairtrial.yaml").write_text("arms: {now: {harness: aider, model: m}}\n")
    output = cli("leaderboard", "rows.json", cwd=folder).stdout
    assert "60.0% and 60.0% cannot be told apart" in output
    assert "Your arms use aider. Another harness ran rows 1-2" in output
    assert "\x1b" not in output
