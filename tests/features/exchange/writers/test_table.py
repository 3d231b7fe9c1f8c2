"""Exported tables."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.exported import source_of
from support.varied import ARMS, COST, varied  # noqa: F401

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.writers.table import write_csv, write_jsonl
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.source import Trial
from fairtrial.records.attempt import Metering

# ruff: noqa: F811


def tabulated(scores):
    """Without the few numbers that a table has no column for."""
    absent = ("tool_calls", "retries", "prompt_kinds", "quality", "patch_size")
    kept = {k: v for k, v in scores.items() if k not in absent}
    return kept | {"categories": {k: tabulated(v) for k, v in kept.get("categories", {}).items()}}


@pytest.mark.parametrize("kind", ["csv", pytest.param("jsonl", marks=pytest.mark.slow)])
def test_a_table_reads_back_with_the_same_numbers(varied, kind):
    result = varied.json("export", kind)
    assert result["path"] == f"calc-run-1.{kind}"
    assert result["trials"] == 12
    assert result["tasks"] == 2
    assert result["next"] == f"fairtrial report calc-run-1.{kind}"
    ours, theirs = varied.json("report")["arms"], varied.json("report", result["path"])["arms"]
    assert {arm["name"] for arm in theirs} == ARMS.keys()
    assert list(map(tabulated, theirs)) == list(map(tabulated, ours))
    costs = {arm["name"]: arm["cost_usd"] for arm in theirs}
    assert costs["+unpriced"] is None
    assert costs["Crashed"] is None
    assert costs["=priced"] == pytest.approx(2 * COST)


NAMES = st.from_regex(r"[-=+@]?[a-z]([-=+@a-z,;\"'| é(]{0,8}[a-z)\"])?", fullmatch=True)


AMOUNTS = st.none() | st.integers(0, 10**10).map(lambda n: n / 1e6)


@given(NAMES, NAMES, AMOUNTS, AMOUNTS, st.booleans())
def test_names_stay_text_and_numbers_stay_exact(tmp_path_factory, arm, task, cost, seconds, passed):
    trial = Trial(arm + "1", task + "1", 1, passed, seconds=seconds, cost_usd=cost)
    folder = tmp_path_factory.mktemp("tables")
    for write, path in ((write_csv, folder / "a.csv"), (write_jsonl, folder / "a.jsonl")):
        write(source_of(trial), path)
        assert read_table(path.read_text(), path).trials == [trial]
    cells = [cell for row in csv.reader((folder / "a.csv").open()) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("reason", ["narrowed", "reference_cut_short", "confirmation_cut_short"])
def test_a_pass_that_was_partly_checked_reads_back_as_such(tmp_path, reason):
    whole = Trial("a", "one", 1, True)
    partial = Trial("a", "two", 1, True, regression_check="partial", regression_check_reason=reason)
    for write, path in ((write_csv, tmp_path / "a.csv"), (write_jsonl, tmp_path / "a.jsonl")):
        write(source_of(whole, partial), path)
        assert read_table(path.read_text(), path).trials == [whole, partial]
    write_csv(source_of(whole), tmp_path / "b.csv")
    assert "partial_check" not in (tmp_path / "b.csv").read_text()


@pytest.mark.parametrize("cell", ["", "FALSE", "0", "no", "n/a"])
def test_a_table_may_say_that_a_check_was_not_partial(tmp_path, cell):
    text = f"arm,task,resolved,trial,partial_check\na,one,1,1,{cell}\n"
    assert read_table(text, tmp_path / "a.csv").trials == [Trial("a", "one", 1, True)]


def test_an_unknown_reason_for_a_partial_check_is_refused(tmp_path):
    with pytest.raises(FairtrialError, match="leave it blank"):
        read_table("arm,task,resolved,partial_check\na,one,1,yes\n", tmp_path / "a.csv")


def test_a_cost_known_in_part_is_not_exported_as_the_whole(tmp_path):
    cut_off = Trial("a", "t", 1, True, cost_usd=2.0, metering=Metering(cost_usd=2.0))
    write_jsonl(source_of(cut_off), tmp_path / "a")
    assert json.loads((tmp_path / "a").read_text())["cost_usd"] is None
