"""A grade says how fully it was checked for regressions."""

import itertools
import json

import pytest
from support.altered_runs import BREAKING, after_each_run, configure, task  # noqa: F401

from fairtrial.features.exchange.export_suite import export_suite
from fairtrial.features.run.run import outcome_json
from fairtrial.grading.core.container import plan

# ruff: noqa: F811


@pytest.mark.slow
def test_a_cut_short_suite_is_reported_and_not_cached(repo, task, after_each_run):
    timeouts = []

    def time_out(selection, report):
        if selection.only is None:
            report.statuses, report.limit = {}, "timeout"
            timeouts.append(report)

    configure(repo, BREAKING, trials=2)
    after_each_run(time_out)
    outcome = repo.run(jobs=1)
    assert len(timeouts) == 2
    checks = {(t["grade"], t["regression_check"]) for t in repo.json("trials")["trials"]}
    assert checks == {("resolved", "skipped")}
    assert "regressions_unchecked" in outcome_json(outcome)["warning_codes"]
    compare = ["compare", "--baseline", "a", "--candidate", "b"]
    for command in (["report"], compare, ["trials", "show", "a"], ["export", "csv"]):
        assert "regressions_unchecked" in repo.json(*command)["warning_codes"]
    after_each_run(lambda *_: None)
    repo.run(new=True)
    checks = {(a.grade, a.grading.regression_check) for a in repo.attempts()}
    assert checks == {("regression", "complete")}


def test_a_cut_short_confirmation_makes_the_check_partial(repo, task, after_each_run):
    runs = itertools.count()

    def time_out(selection, report):
        if selection.only is None and next(runs):
            report.statuses, report.limit, report.complete = {}, "timeout", False

    configure(repo, BREAKING)
    after_each_run(time_out)
    repo.run(jobs=1)
    reasons = {attempt.grading.regression_check_reason for attempt in repo.attempts()}
    assert reasons == {"confirmation_cut_short"}


def test_an_empty_scope_is_recorded_without_a_warning(repo, task):
    configure(repo, regression_scope=[])
    repo.run()
    assert {a.grading.regression_check_reason for a in repo.attempts()} == {"empty_scope"}
    assert "regressions_unchecked" not in repo.json("report")["warning_codes"]


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["timeout", "out_of_memory", None])
def test_the_tests_that_a_cut_short_reference_passed_are_still_checked(
    repo, task, after_each_run, limit
):
    def cut_short(selection, report):
        if selection.only is None:
            report.limit, report.complete = limit, False

    configure(repo, BREAKING)
    after_each_run(cut_short)
    repo.run(arms=["a"])
    (attempt,) = repo.attempts()
    assert (attempt.grade, attempt.grading.regression_check) == ("regression", "partial")
    after_each_run(lambda *_: None)
    repo.run(arms=["a"], new=True)
    assert repo.attempts()[0].grading.regression_check == "complete"


def test_an_export_says_that_its_list_of_other_tests_is_partial(
    repo, task, after_each_run, tmp_path
):
    def exported(folder):
        folder.mkdir()
        _, warnings = export_suite(repo.project, "harbor-tasks", folder, [])
        (path,) = folder.rglob(plan.FILE_NAME)
        is_complete = plan.decode(json.loads(path.read_bytes())).others_complete
        return is_complete, "regressions_unchecked" in [warning.code for warning in warnings]

    after_each_run(lambda s, report: s.only is None and setattr(report, "limit", "timeout"))
    assert exported(tmp_path / "first") == (False, True)
    after_each_run(lambda *_: None)
    assert exported(tmp_path / "second") == (True, False)
