"""Mining again after history, the repository's name or the miner has changed."""

import dataclasses
import shutil
import zipfile
from pathlib import Path

import pytest
from support.mining import feature, rejection_kinds

from fairtrial.features.mine import view
from fairtrial.features.regrade.regrade import regrade
from fairtrial.features.results.load import load_source
from fairtrial.output.progress import Progress
from fairtrial.selection.fairness import is_unfair

ARMS = {"reference": {"harness": "reference"}}
LATER = "2025-06-02T10:00:00+00:00"


def hashes(repo):
    return {task.id: task.hash for task in repo.project.suite.tasks() if not task.facts.retired}


def store_as_older(repo, task, **facts):
    """Store a task as if the first release had mined it with these facts."""
    task = dataclasses.replace(task, facts=task.facts.replace(**facts))
    mined = task.facts.mined.replace(miner=1, grader=task.graded_hash[:12])
    task = dataclasses.replace(task, facts=task.facts.replace(mined=mined))
    repo.project.suite.add(task)
    return task


def rebase_last_commit(repo):
    commit = repo.git("rev-parse", "HEAD")
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.commit("Docs", {"README.md": "Hello"})
    repo.git("cherry-pick", commit)


def drop_old_commits(repo):
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")


def test_rebased_and_squashed_changes_keep_their_tasks(calc):
    before = hashes(calc)
    rebase_last_commit(calc)
    assert {task.id: task.hash for task in calc.mine().tasks} == before
    calc.git("reset", "-q", "--soft", "HEAD~3")
    calc.commit("Everything at once")
    mined = calc.mine()
    assert {task.id: task.hash for task in mined.tasks} == hashes(calc) == before
    assert (mined.new, mined.corrected) == (0, [])
    drop_old_commits(calc)
    assert calc.mine().new == 0
    (moved,) = [task for task in calc.project.tasks() if not task.facts.retired]
    assert moved.id in before and moved.facts.commit == calc.git("rev-parse", "HEAD")


def test_a_rebased_commit_cannot_be_added_by_hand_either(calc):
    rebase_last_commit(calc)
    done = calc.cli("tasks", "add", "HEAD", code=2)
    assert f"has it already, as {calc.task('shout').id}" in done.stdout + done.stderr


def test_a_task_moves_to_the_rebased_commit_once_git_drops_the_old_one(calc):
    old = calc.task("shout")
    calc.project.suite.update(old, held_out=True)
    rebase_last_commit(calc)
    drop_old_commits(calc)
    (correction,) = calc.mine().corrected
    task = calc.task("shout")
    assert correction.changed == ["commit", "base"]
    assert (task.id, task.facts.held_out) == (old.id, True)
    assert task.facts.commit == calc.git("rev-parse", "HEAD")


@pytest.mark.parametrize("held_out", [False, True])
def test_an_older_miners_second_task_for_one_change_is_retired(calc, held_out):
    old = store_as_older(calc, calc.task("shout"), held_out=held_out)
    calc.git("commit", "-q", "--amend", "--no-edit", date=LATER)
    store_as_older(calc, old, id="copy", commit=calc.git("rev-parse", "HEAD"), held_out=False)
    kept, retired = (old.id, "copy") if held_out else ("copy", old.id)
    mined = calc.mine()
    (correction,) = mined.corrected
    assert correction.task.id == retired
    assert correction.task.facts.retired == f"it is the same change as {kept}"
    assert len(hashes(calc)) == 2
    assert hashes(calc).keys() <= {task.id for task in mined.tasks}


def test_a_stored_task_is_flagged_when_history_reverts_it(calc):
    task = calc.task("shout")
    calc.git("revert", "--no-edit", "HEAD")
    calc.git("revert", "--no-edit", "HEAD")
    mined = calc.mine()
    assert rejection_kinds(mined)[calc.git("rev-parse", "HEAD")] == "duplicate"
    assert [(each.task.hash, each.changed) for each in mined.corrected] == [(task.hash, ["flags"])]
    assert calc.task("shout").has_flag("reverted")
    # With the original outside the window, the copy is the task, and its answer is in history.
    shutil.rmtree(calc.project.suite.root)
    (copy,) = calc.mine(last=1).tasks
    assert copy.has_flag("reapplies") and is_unfair(copy)


def test_a_renamed_remote_is_the_same_repository(calc):
    calc.git("remote", "add", "origin", "/nowhere/sums.git")
    calc.commit("Add one", feature("one"))
    assert {task.facts.repository for task in calc.mine().tasks} == {"calc"}


def test_two_stored_names_of_one_repository_are_one_cluster(calc):
    task = calc.task("shout")
    calc.project.suite.update(task, repository="sums")
    calc.configure(arms=ARMS)
    run = calc.run().run
    entries = run.manifest.suite.tasks
    assert len({entry.repository for entry in entries.values()}) == 1
    # The first release wrote both names into its runs.
    entries = entries | {task.id: entries[task.id].replace(repository="adder")}
    run.update(run.manifest.replace(suite=run.manifest.suite.replace(tasks=entries)))
    calc.cli("export", "bundle", "-o", "run.zip")
    for names in ([], ["run.zip"]):
        assert len({info.cluster for info in load_source(calc.project, names).tasks.values()}) == 1


def test_the_releases_tasks_keep_their_hashes_and_a_persons_edits(calc):
    suite = calc.project.suite
    runtime = calc.task("shout").facts.environment.runtime
    shutil.rmtree(suite.root)
    with zipfile.ZipFile(Path(__file__).parents[2] / "stored/format-1.zip") as archive:
        archive.extractall(calc.project.state / "stored")
    shutil.copytree(calc.project.state / "stored/run/tasks", suite.root / "tasks")
    task = calc.task("shout")
    if task.facts.environment.runtime != runtime:
        pytest.skip("the stored tasks were mined with another Python")
    suite.update(task, category="docs", accepted=True)
    (suite.folder(task.id) / "prompt.md").write_text("Shout in capitals.")
    before = hashes(calc)
    mined = calc.mine(last=1)
    assert (mined.reexamined, mined.corrected, len(mined.tasks)) == (2, [], 1)
    assert hashes(calc) == before
    assert (calc.task("shout").facts.category, calc.task("shout").facts.accepted) == ("docs", True)
    assert calc.mine().reexamined == 0


def test_an_older_miners_task_is_corrected_and_its_run_resumes_and_regrades(calc):
    right = calc.task("add")
    wrong = store_as_older(calc, right, targets=right.facts.targets[:1])
    calc.configure(arms=ARMS, trials=2)
    run = calc.run(rounds=1).run
    assert view.mining_json(calc.mine())["corrected"] == [
        {
            "id": right.id,
            "changed": ["targets"],
            "hash": right.hash,
            "earlier_hash": wrong.hash,
            "retired": None,
        }
    ]
    assert calc.run().run.root == run.root
    run = calc.project.runs.find()
    assert run.task(right.id).hash == wrong.hash
    assert regrade(calc.project, run, "Corrected", None, Progress()).tasks == {right.id: right.hash}


def test_an_older_miners_task_that_is_now_rejected_is_retired(calc):
    base = calc.git("rev-parse", "HEAD")
    commit = calc.commit("Only tests", {"tests/test_more.py": "def test_more():\n    pass\n"})
    task = store_as_older(calc, calc.task("shout"), id="unsound", commit=commit, base=base)
    calc.project.suite.add(dataclasses.replace(task, tests=b"", fix=b""))
    output = calc.cli("mine").stdout
    assert "unsound" in output and "retired: it changes tests but no source code" in output


def test_an_older_miners_rejection_is_examined_again(calc):
    suite, task = calc.project.suite, calc.task("shout")
    shutil.rmtree(suite.folder(task.id))
    old = {"commit": task.facts.commit, "kind": "flaky", "basis": f"older {task.facts.base}"}
    suite.reject(suite.rejections()[0].replace(**old))
    assert calc.mine().new == 1
