"""A task whose reference stops working counts for no arm."""

import itertools
from datetime import timedelta

import pytest
from support.altered_runs import after_each_run, configure, task  # noqa: F401
from support.repos import Repo

from fairtrial.features.check.check import check
from fairtrial.features.check.controls import Control, Controls
from fairtrial.features.exchange.export import export
from fairtrial.features.regrade.regrade import regrade
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.trials.trials import find_trial
from fairtrial.grading import grader
from fairtrial.output.progress import Progress

# ruff: noqa: F811


def expire(selection, report):
    report.statuses = dict.fromkeys(report.statuses, "failed")


def test_the_only_task_is_set_aside_although_it_was_proved_today(repo, task, after_each_run):
    configure(repo)
    after_each_run(expire)
    outcome = repo.run()
    assert list(outcome.run.manifest.suite.left_out) == [task]
    assert task in str(outcome.failure)
    report = repo.json("report")
    assert task in report["warnings"][report["warning_codes"].index("tasks_left_out")]
    after_each_run(lambda *_: None)
    assert repo.run().ran == 2


def test_a_resume_sets_a_task_aside_and_a_later_one_takes_it_back(repo, task, after_each_run):
    configure(repo, trials=2)
    repo.run(rounds=1)
    after_each_run(expire)
    assert list(repo.run().run.manifest.suite.left_out) == [task]
    assert not repo.attempts()
    after_each_run(lambda *_: None)
    assert repo.run().ran == 2
    assert [attempt.grade for attempt in repo.attempts()] == ["resolved"] * 4


def test_a_task_that_expires_during_a_run_counts_for_no_arm(repo, task, after_each_run):
    configure(repo, trials=3)
    runs = itertools.count()
    # The proof and the first trial's targets pass.
    after_each_run(lambda s, report: s.only and next(runs) >= 2 and expire(s, report))
    run = repo.run(jobs=1).run
    assert list(run.manifest.suite.left_out) == [task]
    assert not repo.attempts()
    kept = [history.counted.grade for history in run.histories(with_left_out=True)]
    assert sorted(kept) == ["grader_error", "resolved"]


def test_a_proof_from_another_day_saves_nothing(repo, task, after_each_run, monkeypatch):
    configure(repo)
    tomorrow = grader.now() + timedelta(days=1)
    monkeypatch.setattr(grader, "now", lambda: tomorrow)
    after_each_run(lambda s, report: report.statuses.update(dict.fromkeys(s.only, "passed")))
    assert repo.run().run.manifest.suite.left_out == {task: "its targets pass without any fix"}


def test_a_proof_that_check_has_contradicted_saves_nothing(repo, task, after_each_run, monkeypatch):
    configure(repo)
    failed = Control("a comment only", False, "resolved", "")
    monkeypatch.setattr(Controls, "run", lambda _: [failed])
    check(repo.project)
    after_each_run(lambda s, report: report.statuses.update(dict.fromkeys(s.only, "passed")))
    assert repo.run().run.manifest.suite.left_out == {task: "its targets pass without any fix"}


def test_a_reference_that_fails_once_by_chance_keeps_its_task(repo, task, after_each_run):
    configure(repo, "echo '#' >>calc.sh")
    runs = itertools.count()
    # Runs 0 to 2 are the proof and its second try, 3 is a patch, and 4 the reference again.
    after_each_run(lambda s, report: next(runs) in (0, 4) and expire(s, report))
    assert not repo.run(jobs=1).run.manifest.suite.left_out
    assert [attempt.grade for attempt in repo.attempts()] == ["incorrect"] * 2


@pytest.mark.slow
def test_the_other_tasks_go_on_and_every_reader_leaves_the_task_out(
    repo, task, after_each_run, tmp_path
):
    source = repo.read("calc.sh") + "one() { echo 1; }\n"
    tests = '. ./calc.sh\n[ "$(one)" = 1 ]\n'
    message = "Add a function one() that prints the number 1 and nothing else"
    repo.commit(message, {"calc.sh": source, "tests/one.sh": tests})
    repo.mine()
    configure(repo, trials=2)
    repo.run(rounds=1)
    after_each_run(lambda s, report: "tests/add.sh" in (s.only or ()) and expire(s, report))
    run = repo.run().run
    assert list(run.manifest.suite.left_out) == [task]
    assert run.manifest.totals.ended
    other = repo.task("one()").id
    assert [trial.task for trial in read_run(run).trials] == [other] * 4
    for command in (["report"], ["compare", "--baseline", "a", "--candidate", "b"]):
        result = repo.json(*command)
        assert task in result["warnings"][result["warning_codes"].index("tasks_left_out")]
    assert find_trial(repo.project, [], ["a", task]).warning_codes == ["tasks_left_out"]
    assert regrade(repo.project, run, "again", 1, Progress()).changed["a"] == "0 to 0"
    assert task not in (repo.root / export(repo.project, "csv").path).read_text()
    bundle = repo.root / export(repo.project, "bundle").path
    (tmp_path / "empty").mkdir()
    assert Repo(tmp_path / "empty").json("replay", bundle)["agreed"] == 4
