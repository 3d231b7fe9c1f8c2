"""Trajectories with no report beside them."""

from unittest import mock

from support.imported import load
from support.outside import (
    mini_trajectory,
    write,
)
from support.repos import cli_json

from fairtrial.features.results.readers import trajectories


def test_a_trajectory_with_no_grade_is_not_a_failure(tmp_path):
    write(tmp_path / "a.traj.json", mini_trajectory("a"))
    card = cli_json("report", ".", cwd=tmp_path)
    assert card["arms"][0]["resolve_rate"]["value"] is None
    assert "no grade" in card["warnings"][0]


def test_a_trajectory_is_parsed_once_when_it_is_loaded(tmp_path):
    write(tmp_path / "a.traj.json", mini_trajectory("a"))
    with mock.patch.object(
        trajectories, "transcript_in", wraps=trajectories.transcript_in
    ) as parse:
        load(tmp_path)
    assert parse.call_count == 1
