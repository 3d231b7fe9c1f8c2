"""Which files are read, and why others are refused."""

import struct

import pytest
from support.imported import load
from support.outside import (
    inspect_log,
    scored,
    write,
    zipped,
)

from fairtrial.errors import FairtrialError


def refusal(folder, name):
    with pytest.raises(FairtrialError) as raised:
        load(folder, name)
    return str(raised.value)


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("empty.json", "", "is empty"),
        ("deep.json", "[" * 100_000, "nests deeper"),
        ("other.json", {"name": "a package"}, "no format that we know"),
        ("page.json", "<html>arm resolved</html>", "is a web page"),
        ("totals.csv", "model,score\na,50", "fairtrial leaderboard"),
        ("marks.json", inspect_log([scored(7)]), "not a pass or a failure"),
        ("none.json", inspect_log([], status="cancelled"), "no samples, and was cancelled"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(name, content, cause, tmp_path):
    assert cause in refusal(tmp_path, write(tmp_path / name, content))


@pytest.fixture(scope="module")
def bomb(tmp_path_factory):
    members = {"header.json": inspect_log([]), "summaries.json": " " * 2**26}
    return zipped(tmp_path_factory.mktemp("bomb") / "bomb.eval", members)


def test_an_archive_that_expands_hugely_is_refused(bomb):
    assert "would expand to 64 MiB" in refusal(bomb.parent, bomb)


def test_an_archive_that_understates_its_size_is_refused(bomb, tmp_path):
    data = bytearray(bomb.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 100)
    (tmp_path / "lying.eval").write_bytes(data)
    assert "damaged" in refusal(tmp_path, "lying.eval")


def test_an_archive_that_is_cut_off_is_refused(bomb, tmp_path):
    (tmp_path / "cut.eval").write_bytes(bomb.read_bytes()[:500])
    assert "cut off" in refusal(tmp_path, "cut.eval")


def test_a_workbook_is_refused(tmp_path):
    assert "spreadsheet" in refusal(tmp_path, zipped(tmp_path / "a.xlsx", {"xl/workbook.xml": ""}))


def test_a_huge_file_is_refused(tmp_path):
    with open(tmp_path / "huge.json", "wb") as stream:
        stream.truncate(2**30)
    assert "larger than the limit" in refusal(tmp_path, "huge.json")


def test_a_folder_with_no_results_is_refused(tmp_path):
    assert "holds no results" in refusal(tmp_path, ".")


def test_a_damaged_file_in_a_folder_is_named(tmp_path):
    write(tmp_path / "job/a__1/result.json", '{"task_name": "a", "tri')
    assert "a__1/result.json, line 1: is cut off" in refusal(tmp_path, "job")


def test_a_table_whose_first_column_is_pk_is_not_taken_for_a_zip_file(tmp_path):
    (tmp_path / "dump.csv").write_text("PK,arm,task,resolved\n1,a,t,true\n2,a,u,false\n")
    assert [trial.resolved for trial in load(tmp_path, "dump.csv").trials] == [True, False]
