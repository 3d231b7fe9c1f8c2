"""Planted secrets are in no output, stored file or export, whatever an agent does with them."""

import os
from types import SimpleNamespace
from unittest import mock

import pytest
from support.arms import talker
from support.model import ScriptedModel, runs
from support.repos import FIX_ADD, Repo, fix_add, start
from support.secrets import holds

pytestmark = pytest.mark.slow

ARM_VARIABLES = {
    "MY_TOKEN": "planted0token0value",
    "SIGNING_KEY": "-----BEGIN-----\nplanted0first0line\nplanted0second0line\n-----END-----",
    "DB_PASSWORD": "planted0before0quotes\"'\\ planted0after0quotes",
    "DATABASE_URL": "postgres://app:planted0url0password@db.test/app",
    "LICENCE": {"from_env": "USERS_LICENCE"},
}
TEST_VARIABLES = {"SERVICE_TOKEN": "planted0tests0token", "SEAT": {"from_env": "USERS_SEAT"}}
USERS_VARIABLES = {"USERS_LICENCE": "planted0users0licence", "USERS_SEAT": "planted0users0seat"}
PLANTED = [
    f"planted0{name}".replace(" ", "0")
    for name in (
        *("token value", "first line", "second line", "before quotes", "after quotes"),
        *("url password", "tests token", "users licence", "users seat"),
    )
]
LEAK = (
    "env | tee env.txt; env | base64 | tee env.b64; "
    "python -c 'import json, os; print(json.dumps(dict(os.environ)))' | tee env.json"
)
# It fails without the fix, and then prints the secrets.
TESTS = """\
import os

from calc import add


def test_add():
    assert len(os.environ["SEAT"]) == 18
    assert add(1, 2) == 3, (os.environ["SERVICE_TOKEN"], os.environ["SEAT"])
"""
PAIR = "--baseline old --candidate new"
EXPORTS = ["harbor-job", "inspect", "predictions", "csv", "jsonl", "bundle", "harbor-tasks"]
COMMANDS = [
    *("doctor", "tasks", "tasks health", "plan", "trials", "audit", "report"),
    *(f"compare {PAIR}", "regrade --reason regrade0reason"),
]


@pytest.fixture(scope="module")
def leaked(tmp_path_factory):
    """A run whose agent printed, sent and saved its secrets, and what each command printed."""
    repo, model = Repo.new(tmp_path_factory.mktemp("secrets") / "calc"), ScriptedModel()
    start(repo)
    fix_add(repo, TESTS)
    model.script = runs(f"{LEAK}; {FIX_ADD}")
    arms = {"old": {"command": f"{LEAK}; exit 3", "env": ARM_VARIABLES | {"MORE": "1"}}}
    arms["new"] = talker(env=ARM_VARIABLES)
    repo.configure(arms=arms, providers=model.providers, tests={"env": TEST_VARIABLES})
    printed = {}

    def call(command, code=0):
        done = repo.cli(*command.split(), code=code)
        printed[command] = done.stdout + done.stderr

    with mock.patch.dict(os.environ, USERS_VARIABLES | {"TEST_KEY": model.key}):
        call("mine")
        call("run --yes")
        task = repo.task("add").id
        shown = [f"tasks show {task}", *(f"trials show {arm} {task}" for arm in arms)]
        for command in COMMANDS + shown:
            call(command)
            call(f"{command} --json")
        call(f"gate {PAIR} --no-confirm --markdown ../memo.md", code=3)
        call("report --html ../page.html")
        call("report --html ../redacted.html --redact")
        for kind in [*EXPORTS, "swebench-instances"]:
            call(f"export {kind} -o ../{kind}")
    model.close()
    return SimpleNamespace(repo=repo, model=model, printed=printed)


def files_that_hold(word, paths):
    return [path for path in paths if path.is_file() and holds(path.read_bytes(), word)]


@pytest.mark.parametrize("word", PLANTED[:6] + PLANTED[7:8])
def test_the_agent_really_had_the_secret_and_sent_it_to_its_model(leaked, word):
    assert holds(leaked.model.requests[-1].raw, word)


def test_redaction_changes_no_grade(leaked):
    grades = {attempt.arm: attempt.grade for attempt in leaked.repo.attempts()}
    assert grades == {"old": "incorrect", "new": "resolved"}


@pytest.mark.parametrize("word", PLANTED)
def test_no_command_prints_it(leaked, word):
    assert not [command for command, text in leaked.printed.items() if holds(text.encode(), word)]


@pytest.mark.parametrize("word", PLANTED)
def test_no_memo_page_or_export_holds_it(leaked, word):
    root = leaked.repo.root
    outside = [path for path in root.parent.rglob("*") if not path.is_relative_to(root)]
    assert len(outside) > len(EXPORTS)
    assert not files_that_hold(word, outside)


@pytest.mark.parametrize("word", ["regrade0reason", "MY_TOKEN"])
def test_a_redacted_page_has_no_regrades_reason_and_no_variables_name(leaked, word):
    folder = leaked.repo.root.parent
    assert word in (folder / "page.html").read_text()
    assert word not in (folder / "redacted.html").read_text()


@pytest.mark.parametrize("word", PLANTED)
def test_nothing_stored_holds_it_but_the_definition_of_a_task_that_was_given_it(leaked, word):
    holders = files_that_hold(word, (leaked.repo.root / ".fairtrial").rglob("*"))
    allowed = {"task.yaml"} if word == "planted0tests0token" else set()
    assert {path.name for path in holders} == allowed
