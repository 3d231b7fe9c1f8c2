"""Which files are read, why others are refused, and how their trials become one source."""

import struct

import pytest
from support.imported import load, pass_counts, warning_text
from support.outside import (
    harbor_job,
    harbor_trial,
    inspect_log,
    scored,
    tau2,
    write,
    zipped,
)

from fairtrial.errors import FairtrialError
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.merge import merge
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.features.results.table import ResultsTable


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


def test_runs_of_one_system_are_its_trials_and_a_copy_is_not_one(tmp_path):
    for job, number in (("a", 0), ("b", 1), ("copy-of-b", 1)):
        harbor_job(tmp_path / job, [harbor_trial(task, number, number=number) for task in "xy"])
    source = load(tmp_path)
    assert pass_counts(source) == {"codex/gpt-5/high": (2, 4)}
    assert "counted once" in warning_text(source)
    assert pass_counts(load(tmp_path, "old=a", "new=b")) == {"old": (0, 2), "new": (2, 2)}
    assert pass_counts(load(tmp_path, "one=a", "one=b")) == {"one": (2, 4)}


def test_tasks_of_different_datasets_are_never_paired(tmp_path):
    write(tmp_path / "a.json", tau2("airline", [1, 0]))
    write(tmp_path / "b.json", tau2("retail", [1, 1, 0]))
    source = load(tmp_path)
    assert sorted(source.tasks) == ["airline/0", "airline/1", "retail/0", "retail/1", "retail/2"]
    assert pass_counts(source) == {"llm_agent/o4-mini": (3, 5)}
    assert {(t.stop, t.cost_usd) for t in source.trials} == {
        ("finished", 0.25),
        ("turn_limit", 0.25),
    }
    write(tmp_path / "c.json", tau2("airline", [1, 1], user="other"))
    found = compare(ResultsTable(load(tmp_path, "old=a.json", "new=c.json")), "old", "new")
    assert found.differs_in == ["grader.user_model"]
    assert not found.conditions_known


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_pooled_cost_is_incomplete_if_any_run_discarded_an_unpriced_attempt(order):
    def source(is_complete):
        arm = ArmInfo("a", run="0001", discarded_complete=is_complete)
        return Source("run", {"a": arm}, {"t": TaskInfo()}, [Trial("a", "t", 1, True, cost_usd=1)])

    (arm,) = score(ResultsTable(merge([source(is_complete) for is_complete in order]))).arms
    assert arm.cost_usd == 2
    assert arm.cost_complete is False


@pytest.mark.parametrize("alphas", [(None, 0.001), (0.001, None)])
def test_a_pooled_arm_is_dropped_if_any_run_dropped_it(alphas):
    def source(alpha):
        arm = ArmInfo("a", run="0001", alpha_if_dropped=alpha)
        return Source("run", {"a": arm}, {"t": TaskInfo()}, [Trial("a", "t", 1, True)])

    assert merge([source(alpha) for alpha in alphas]).dropped == ["a"]
