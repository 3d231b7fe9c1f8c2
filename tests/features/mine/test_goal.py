"""Mining until the suite has a number of tasks that would run."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from support.mining import feature
from support.repos import start

from fairtrial.features.mine import goal, suite_update


def add_features(repo, *names):
    for name in names:
        repo.commit(f"Add {name}(), a function that returns its own name as text", feature(name))


def titles(repo):
    return sorted(task.facts.title.split()[1] for task in repo.project.suite.tasks())


def test_it_stops_at_the_newest_tasks_that_would_run_and_goes_on_from_there(repo, monkeypatch):
    monkeypatch.setattr(goal, "COMMITS_IN_PORTION", 1)
    start(repo)
    add_features(repo, "one", "two", "three")
    repo.commit("wip four", feature("four"))
    assert (repo.mine(want=1).ready, titles(repo)) == (1, ["four", "three(),"])
    assert repo.json("mine", "--want", "1")["new"] == 0
    mined = repo.mine(want=5)
    assert (mined.new, mined.ready, mined.candidates, len(mined.tasks)) == (2, 3, 4, 4)
    assert "2 tasks short of 5: there are no more commits" in mined.warning_texts[0]


def test_it_gives_up_where_the_setup_stops_working(repo, monkeypatch):
    monkeypatch.setattr(suite_update, "MOST_LOST_IN_A_ROW", 1)
    start(repo, {"tests/conftest.py": "import absent\n"})
    add_features(repo, "one", "two")
    mined = repo.mine(want=1)
    assert mined.candidates == 1
    assert "lost to their set-up" in mined.warning_texts[0]


def test_portions_keep_one_person_s_neighbouring_commits_together(monkeypatch):
    monkeypatch.setattr(goal, "COMMITS_IN_PORTION", 2)
    now = datetime(2026, 1, 1, tzinfo=UTC)
    commits = [
        SimpleNamespace(author=author, date=now - timedelta(seconds=age))
        for age, author in enumerate("abbcd" + "e" * 12)
    ]
    assert [len(portion) for portion in goal.portions(commits)] == [3, 2, 10, 2]
