"""A lost patch is an error, and a damaged entry of the grader's cache is made again."""

import pytest
from support.altered_runs import BREAKING, configure, task  # noqa: F401

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.export import export
from fairtrial.features.regrade.regrade import regrade
from fairtrial.features.review.review import anonymous_patches
from fairtrial.features.trials.trials import find_trial
from fairtrial.output.progress import Progress

# ruff: noqa: F811


@pytest.mark.slow
def test_a_lost_patch_is_an_error_that_names_the_file(repo, task):
    configure(repo)
    run = repo.run().run
    path = run.folder(repo.attempts()[0]) / "patch.diff"

    def assert_refused(read):
        with pytest.raises(FairtrialError) as caught:
            read()
        assert str(path) in str(caught.value)

    def grade_again():
        regrade(repo.project, run, "again", 1, Progress())

    path.write_bytes(path.read_bytes()[:-20])
    assert_refused(grade_again)
    for damage in (lambda: path.write_bytes(b""), path.unlink, path.mkdir):
        damage()
        assert_refused(grade_again)
        assert_refused(lambda: find_trial(repo.project, [], ["a"]))
        assert_refused(lambda: [patch.text for patch in anonymous_patches(run)])
        for kind in ("bundle", "harbor-job", "predictions"):
            assert_refused(lambda kind=kind: export(repo.project, kind))
    assert "patch.diff" in repo.cli("review", stdin="s\ns\n", code=2).stderr.replace("\n", "")
    assert "patch.diff" in repo.cli("report", "--html", "r.html", code=2).stderr.replace("\n", "")
    assert [attempt.grade for attempt in repo.attempts()] == ["resolved"] * 2


def test_a_resume_does_not_grade_a_lost_patch_as_no_change(repo, task):
    configure(repo)
    run = repo.run().run
    attempt = repo.attempts()[0]
    run.record(attempt.replace(grading=None), "worked", {})
    run.ledger.close()
    (run.folder(attempt) / "patch.diff").unlink()
    with pytest.raises(FairtrialError, match="patch cannot be read"):
        repo.run()


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:9], lambda data: data.replace(b"double", b"triple")],
    ids=["cut", "still valid JSON"],
)
@pytest.mark.slow
def test_damaged_proofs_baselines_and_grades_are_made_again(repo, task, tmp_path, damage):
    configure(repo, BREAKING)
    repo.run(arms=["a"])
    for kind in ("proofs", "baselines", "grades"):
        (path,) = (tmp_path / "cache" / kind).iterdir()
        path.write_bytes(damage(path.read_bytes()))
    repo.run(arms=["a"], new=True)
    (attempt,) = repo.attempts()
    assert (attempt.grading.regressions, attempt.grading.cached) == (("tests/double.sh",), False)


def test_a_damaged_rejection_does_not_keep_its_commit_from_giving_a_task(calc):
    suite, mined = calc.project.suite, calc.task("add")
    rejection = suite.root / "rejected" / f"{mined.facts.commit}.json"
    rejection.write_text("<<<<<<< HEAD")
    suite.add(mined)
    assert not rejection.exists()
