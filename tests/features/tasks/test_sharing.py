"""A suite in a repository of its own, as the manual describes."""

import shutil

from support.repos import FIX_ADD, Repo


def test_a_teammate_gets_the_same_tasks_with_their_edited_prompts(calc, tmp_path):
    shared = Repo(shutil.move(calc.root / ".fairtrial/suite", tmp_path / "calc-suite"))
    calc.configure(suite="../calc-suite", arms={"agent": {"command": f"grep -q plus && {FIX_ADD}"}})
    task = calc.task("add").id
    shared.write(
        {f"tasks/{task}/prompt.md": "One plus two must give three, and today it does not.\n"}
    )
    shared.git("init", "-q")
    shared.commit("Add the tasks")

    (tmp_path / "theirs").mkdir()
    for repo in (calc, shared):
        to = tmp_path / "theirs" / repo.root.name
        repo.git("clone", "-q", "-c", f"core.autocrlf={repo is shared}", repo.root, to)
    theirs = Repo(tmp_path / "theirs/calc")
    shutil.copy(calc.root / "fairtrial.yaml", theirs.root)
    theirs.mine()
    assert [t.hash for t in theirs.project.tasks()] == [t.hash for t in calc.project.tasks()]
    assert Repo(tmp_path / "theirs/calc-suite").git("status", "--short") == ""
    theirs.run("add")
    assert theirs.attempts()[0].grade == "resolved"
