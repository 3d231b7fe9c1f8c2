"""`mine --with`: an agent proposes set-ups, tests and prompts, and only validation accepts them."""

import shlex

import pytest
from support.arms import MODEL, talker
from support.mining import REPORT
from support.repos import FIX_ADD, SOURCE, fix_add, start

from fairtrial.errors import FairtrialError
from fairtrial.features.mine.authors.author import AuthorRequest
from fairtrial.features.results.own_runs import read_run
from fairtrial.selection.fairness import is_unfair


def writes(path, text):
    return f"printf %s {shlex.quote(text)} >{path}"


def mine_with(repo, command, **arm):
    repo.configure(arms={"author": {"command": command, **arm}})
    return repo.mine(author=AuthorRequest("author"))


def outcomes(result):
    return [(each.part, each.accepted, each.tries) for each in result.author.proposals]


def with_thin_prompt(repo):
    start(repo)
    fix_add(repo, message="Fix add")


@pytest.fixture
def thin(mined_once, tmp_path):
    return mined_once(with_thin_prompt, tmp_path)


@pytest.fixture
def untested(repo):
    start(repo)
    fixed = SOURCE.replace("a - b", "a + b")
    repo.commit("Fix add", {"src/calc/__init__.py": fixed})
    repo.commit("Nothing to test here", {"src/calc/__init__.py": f'"""Sums."""\n{fixed}'})
    return repo


@pytest.mark.slow
def test_a_ticket_replaces_a_thin_prompt_and_is_labelled_and_kept(thin):
    sees_the_fix = 'eval "$(grep -o \'git diff .*\' "$PROMPT_FILE")" | grep -q "a + b"'
    result = mine_with(thin, f"{sees_the_fix} && {writes('TICKET.md', REPORT)}")
    assert outcomes(result) == [("prompt", True, 1)]
    (task,) = thin.mine().tasks
    assert (task.prompt, task.prompt_kind) == (REPORT, "model-written")
    assert task.authors == {"prompt": "author"}
    assert outcomes(thin.mine(author=AuthorRequest("author"))) == []
    assert (
        "author is a contender, and its model wrote the prompt of 1 task" in thin.cli("run").stderr
    )
    assert "author_is_contender" in thin.json("report")["warning_codes"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (writes("TICKET.md", f"{REPORT} Write `return a + b  # add`."), "flagged prompt_has_fix"),
        (writes("TICKET.md", f"{REPORT} Make test_add pass."), "names test_add"),
        ("sleep 600", "it wrote no TICKET.md (timeout)"),
    ],
    ids=["leaks the fix", "names a test", "never ends"],
)
def test_a_bad_ticket_is_refused_after_two_tries_and_not_paid_for_again(thin, command, reason):
    timeout = "1s" if "timeout" in reason else "5m"
    result = mine_with(thin, command, envelope={"timeout": timeout})
    assert outcomes(result) == [("prompt", False, 2)]
    assert reason in result.author.proposals[0].reason
    assert [task.prompt for task in result.tasks] == ["Fix add"]
    assert outcomes(thin.mine(author=AuthorRequest("author"))) == [("prompt", False, 0)]


def test_a_second_try_is_told_why_the_first_was_refused(thin):
    command = f'grep -q "refused, as it wrote no" "$PROMPT_FILE" && {writes("TICKET.md", REPORT)}'
    assert outcomes(mine_with(thin, f"{command}; true")) == [("prompt", True, 2)]


def test_written_tests_make_a_task_that_is_reported_apart(untested):
    test = writes("tests/test_sum.py", "import calc\ndef test_sum(): assert calc.add(1, 2) == 3")
    command = f"{test}; echo 'add = max' >>src/calc/__init__.py; {writes('TICKET.md', REPORT)}"
    result = mine_with(untested, command)
    assert outcomes(result) == [("tests", True, 1), ("prompt", True, 1)]
    (task,) = untested.mine().tasks
    assert task.facts.targets == ("tests/test_sum.py::test_sum",)
    assert task.authors == {"tests": "author", "prompt": "author"}
    assert b"max" not in task.fix + task.tests
    assert not is_unfair(task)
    assert untested.grades(right=FIX_ADD) == {"right": "resolved"}
    (info,) = read_run(untested.project.runs.find()).tasks.values()
    assert info.prompt == "model-written tests"


@pytest.mark.parametrize(
    ("test", "reason", "tries"),
    [
        ("assert calc.add(1, 0) == 1", "no test fails before the fix", 2),
        ("assert 'a + b' in open(calc.__file__).read()", "reads the source's text", 2),
        (None, "it wrote no test", 1),
    ],
)
def test_tests_that_show_nothing_are_refused(untested, test, reason, tries):
    command = (
        writes("tests/test_sum.py", f"import calc\ndef test_sum(): {test}") if test else "true"
    )
    result = mine_with(untested, command)
    assert outcomes(result) == [("tests", False, tries)]
    assert reason in result.author.proposals[0].reason
    assert not untested.project.suite.tasks()


@pytest.mark.slow
def test_two_projects_together_write_no_more_tests_than_tasks_are_missing(repo):
    for folder in ("api", "jobs"):
        files = {"requirements.txt": "", "tests/test_it.py": "def test_it(): pass\n"}
        files["calc.py"] = "ONE = 0\n"
        repo.commit(f"Begin {folder}", {f"{folder}/{path}": text for path, text in files.items()})
    for folder in ("api", "jobs"):
        repo.commit(f"Correct ONE in {folder}", {f"{folder}/calc.py": f"ONE = len({folder!r})\n"})
    repo.configure(arms={"author": {"command": "true"}})
    result = repo.mine(last=2, want=1, author=AuthorRequest("author"))
    assert outcomes(result) == [("tests", False, 1)]


def test_a_repaired_set_up_is_checked_by_a_run_and_used_from_then_on(repo):
    start(repo, {"conftest.py": "import os\nassert os.environ['SHOP_' + 'MODE'] == 'x'\n"})
    fix_add(repo)
    wrong, right = (writes("test-setup.yaml", f"env: {{SHOP_MODE: {v}}}") for v in "yx")
    result = mine_with(repo, f'{wrong}; grep -q "earlier try" "$PROMPT_FILE" && {right}; true')
    assert outcomes(result) == [("set-up", True, 2)]
    (task,) = repo.mine().tasks
    assert task.authors == {"set-up": "author"}


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["mounts: [/etc]", "env: {A: {from_env: HOME}}", "setup: id"])
def test_a_written_set_up_cannot_reach_this_machine(repo, settings):
    start(repo, {"conftest.py": "raise RuntimeError('no')\n"})
    fix_add(repo)
    (proposal,) = mine_with(repo, writes("test-setup.yaml", settings)).author.proposals
    assert "may not use" in proposal.reason


def test_the_cost_is_shown_first_and_the_budget_stops_the_work(thin, model):
    arm = talker(budget={"cost_usd": 1.5}) | {"model": MODEL}
    thin.configure(arms={"author": arm}, providers=model.providers)
    refused = thin.cli("mine", "--with", "author", stdin="n\n", code=2).stderr
    assert "author will write 1 prompt" in refused
    assert "up to $3.00" in refused
    assert not model.requests
    mined = thin.json("mine", "--with", "author", "--budget", "0.000001", "--yes")
    assert mined["author"]["model"] == MODEL
    assert mined["author"]["cost_usd"] > 0
    assert len(model.requests) == 1
    assert "author_stopped" in mined["warning_codes"]
    assert mined["author"]["proposals"] == []


def test_a_control_cannot_be_the_author(thin):
    with pytest.raises(FairtrialError, match="not one real agent"):
        thin.mine(author=AuthorRequest("reference"))
