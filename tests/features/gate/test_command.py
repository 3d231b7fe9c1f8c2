"""`fairtrial gate`: its exit codes, memo and JUnit XML."""

from xml.etree import ElementTree

import pytest
from support.decisions import STRONG, WEAK
from support.repos import cli, cli_json
from support.results import csv_of

STRONG_ARM = "<b>|[x](y)"
FILES = ["--bar", "bar.yaml", "--markdown", "memo.md", "--junit", "gate.xml"]


def write_inputs(folder):
    (folder / "r.csv").write_text(csv_of({"a": WEAK, "same": WEAK, STRONG_ARM: STRONG}))
    (folder / "bar.yaml").write_text("gate:\n  Baseline: a\n  min rate: 20 %\n")


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    """The JSON and the memo of a gate that passes."""
    folder = tmp_path_factory.mktemp("gate")
    write_inputs(folder)
    document = cli_json("gate", "r.csv", *FILES, "--candidate", STRONG_ARM, cwd=folder)
    return document, (folder / "memo.md").read_text()


def test_an_inconclusive_gate_exits_3_and_is_skipped_in_junit(tmp_path):
    write_inputs(tmp_path)
    cli("gate", "r.csv", *FILES, "--candidate", "same", cwd=tmp_path, code=3)
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().attrib["skipped"] == "1"


def test_a_failed_gate_exits_1(tmp_path):
    write_inputs(tmp_path)
    cli("gate", "r.csv", "--baseline", STRONG_ARM, "--candidate", "a", cwd=tmp_path, code=1)


def test_a_pass_says_that_its_criteria_were_set_after_the_results(passed):
    document, _ = passed
    assert document["outcome"] == "pass"
    assert document["set_after_results"]
    assert document["warning_codes"][0] == "criteria_set_late"


def test_the_memo_escapes_names(passed):
    _, memo = passed
    assert "<b>" not in memo
    assert "[x](y)" not in memo


@pytest.mark.parametrize(
    "part", ["+65.0 points", "## Criteria", "## Conditions", "## Limits", "## Revert", "- [ ] "]
)
def test_the_memo_has_all_its_parts(passed, part):
    _, memo = passed
    assert part in memo


@pytest.mark.parametrize("fault", ["unknown arm", "bad config", "unwritable JUnit file"])
def test_an_error_leaves_no_decision_in_any_output_file(fault, tmp_path):
    write_inputs(tmp_path)
    for name in ("memo.md", "gate.xml"):
        (tmp_path / name).write_text("PASS")
    if fault == "bad config":
        (tmp_path / "fairtrial.yaml").write_text("arms: [")
    if fault == "unwritable JUnit file":
        (tmp_path / "gate.xml").unlink()
        (tmp_path / "gate.xml").mkdir()
    candidate = "nobody" if fault == "unknown arm" else "same"
    cli("gate", "r.csv", *FILES, "--candidate", candidate, cwd=tmp_path, code=2)
    assert not (tmp_path / "memo.md").is_file()
    assert not (tmp_path / "gate.xml").is_file()


def test_an_input_that_is_named_as_an_output_is_kept(tmp_path):
    write_inputs(tmp_path)
    done = cli("gate", "r.csv", "--junit", "./r.csv", cwd=tmp_path, code=2)
    assert "both an input and an output" in done.stderr
    assert (tmp_path / "r.csv").is_file()
