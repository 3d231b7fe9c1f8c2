"""Mining until the suite has a number of tasks that would run."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from support.mining import feature
from support.repos import PYPROJECT, start

from fairtrial.features.mine import goal
from fairtrial.sandbox import parallel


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


def test_a_second_call_gives_the_same_counts(repo):
    start(repo)
    add_features(repo, "one", "two")
    idle = {"src/calc/idle.py": "ONE = 1\n", "tests/test_idle.py": "def test_idle(): pass\n"}
    repo.commit("Add a test that needs no fix", idle)
    for mined in (repo.mine(want=1), repo.mine(want=1)):
        assert mined.unexamined == 1
        assert [each.kind for each in mined.rejected].count("already_passes") == 1
    shown = repo.cli("tasks", "show", repo.git("rev-parse", "--short", "HEAD").strip(), code=2)
    assert "gave no task: no test fails before the fix" in shown.stderr


def test_the_result_does_not_follow_the_order_in_which_changes_finish(repo, monkeypatch):
    monkeypatch.setattr(parallel, "as_completed", lambda futures: reversed(list(futures)))
    start(repo)
    for name in ("one", "two"):
        add_features(repo, name)
        idle = {f"src/calc/idle_{name}.py": "", f"tests/test_idle_{name}.py": "def test(): pass"}
        repo.commit(f"Idle {name}", idle)
    mined = repo.mine()
    assert [task.facts.title.split()[1] for task in mined.tasks] == ["two(),", "one(),"]
    assert [each.title for each in mined.rejected] == ["Start", "Idle one", "Idle two"]


def test_it_gives_up_where_the_setup_stops_working(repo, monkeypatch):
    monkeypatch.setattr(goal, "MOST_LOST_IN_A_ROW", 1)
    start(repo, {"tests/conftest.py": "import absent\n"})
    add_features(repo, "one", "two")
    mined = repo.mine(want=1)
    assert (mined.candidates, mined.unexamined) == (2, 1)
    assert "lost to their set-up" in mined.warning_texts[0]


def test_the_newest_change_comes_first_whichever_project_it_is_in(repo):
    for project in ("api", "worker"):
        files = {"pyproject.toml": PYPROJECT, "src/calc/__init__.py": "", **feature("zero")}
        repo.commit(f"Start {project}", {f"{project}/{path}": text for path, text in files.items()})
    for minute, (project, name) in enumerate([("api", "one"), ("worker", "two")], 1):
        files = {f"{project}/{path}": text for path, text in feature(name).items()}
        message = f"Add {name}(), a function that returns its own name as text"
        repo.commit(message, files, date=f"2025-06-02T09:0{minute}:00+00:00")
    mined = repo.mine(want=1, last=2)
    assert (titles(repo), mined.unexamined) == (["two(),"], 1)


def test_portions_keep_one_person_s_neighbouring_commits_together(monkeypatch):
    monkeypatch.setattr(goal, "COMMITS_IN_PORTION", 2)
    now = datetime(2026, 1, 1, tzinfo=UTC)
    commits = [
        SimpleNamespace(author=author, date=now - timedelta(seconds=age))
        for age, author in enumerate("abbcd" + "e" * 12)
    ]
    assert [len(portion) for portion in goal.portions(commits)] == [3, 2, 10, 2]
