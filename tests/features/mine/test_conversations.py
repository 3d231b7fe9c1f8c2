"""`mine --conversations`: joining saved conversations to commits, and keeping secrets out."""

import json

import pytest
from support.mining import REPORT
from support.repos import FIX_ADD

from fairtrial.features.mine import candidates
from fairtrial.features.mine.conversations.files import read_conversation
from fairtrial.features.mine.conversations.joining import Joiner
from fairtrial.features.mine.conversations.requests import requests_in
from fairtrial.features.mine.conversations.secrets import secrets_in, without_secrets
from fairtrial.selection.fairness import is_unfair

BEFORE = "2025-06-02T08:00:00Z"
SOURCE = "src/calc/__init__.py"
THE_FIX = {"file_path": SOURCE, "new_string": "    return a + b  # add"}
OTHER_EDIT = {"file_path": SOURCE, "new_string": "import logging"}
SHOUT = "Please make shout return its whole text in upper case letters."


def saved(folder, *turns, time=BEFORE, cwd="/home/dev/calc", name="talk.jsonl"):
    """Write turns as Claude Code does: a text is the person's, and a mapping is an edit."""
    lines = []
    for turn in turns:
        role = "user" if isinstance(turn, str) else "assistant"
        edit = [{"type": "tool_use", "id": "1", "name": "Edit", "input": turn}]
        message = {"role": role, "content": turn if role == "user" else edit}
        lines.append(json.dumps({"type": role, "cwd": cwd, "timestamp": time, "message": message}))
    (folder / name).write_text("\n".join(lines) + '\n{"type": "assis')
    return folder / name


def joins(repo, path):
    repository = repo.project.repository
    joiner = Joiner(repository, list(candidates.changes_of(repository, repository.log("HEAD"))))
    found = map(joiner.join, requests_in(read_conversation(path)))
    return [(join.confidence, join.change and join.change.commit.subject[:7]) for join in found]


@pytest.mark.parametrize(
    ("edit", "options", "join"),
    [
        (THE_FIX, {}, ("sure", "Fix add")),
        (THE_FIX, {"time": "2025-06-03T08:00:00Z"}, ("refused", None)),
        (THE_FIX, {"time": "2025-05-01T08:00:00Z"}, ("refused", None)),
        (THE_FIX, {"time": None}, ("unsure", "Fix add")),
        (THE_FIX, {"cwd": "/home/dev/other"}, ("unsure", "Fix add")),
        (OTHER_EDIT, {"cwd": "/home/dev/other"}, ("refused", None)),
        (OTHER_EDIT | {"file_path": "src/other/money.py"}, {}, ("refused", None)),
    ],
)
def test_a_wrong_join_is_refused_or_unsure(calc, tmp_path, edit, options, join):
    assert joins(calc, saved(tmp_path, REPORT, edit, **options)) == [join]


def test_each_request_of_a_conversation_is_joined_to_its_own_commit(calc, tmp_path):
    shout = {"file_path": SOURCE, "new_string": "return text.upper()"}
    path = saved(tmp_path, REPORT, "go on", OTHER_EDIT, "No, that's wrong.", THE_FIX, SHOUT, shout)
    assert joins(calc, path) == [("sure", "Fix add"), ("sure", "Make sh")]
    requests = requests_in(read_conversation(path))
    assert [(r.text, len(r.corrections)) for r in requests] == [(REPORT, 1), (SHOUT, 0)]


@pytest.mark.parametrize("second", ["Now fix add.", "No results come back.", "Don't subtract."])
def test_a_later_requests_edits_are_not_credited_to_the_one_before(calc, tmp_path, second):
    first = "Thanks! Add debug logging to every function in /calc/src/calc/__init__.py."
    path = saved(tmp_path, first, OTHER_EDIT, second, THE_FIX, cwd="/calc")
    assert [confidence for confidence, _ in joins(calc, path)] == ["unsure", "sure"]
    requests = requests_in(read_conversation(path))
    assert [request.text for request in requests] == [first.replace(" /calc/", " "), second]


def test_an_atif_file_is_read(calc, tmp_path):
    call = {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": FIX_ADD}}
    steps = [
        {"source": "user", "message": REPORT, "timestamp": BEFORE},
        {"source": "agent", "message": "", "timestamp": BEFORE, "tool_calls": [call]},
    ]
    document = {"agent": {"name": "a", "extra": {"cwd": "/calc"}}, "steps": steps}
    (tmp_path / "t.json").write_text(json.dumps(document), "utf-8-sig")
    assert joins(calc, tmp_path / "t.json") == [("sure", "Fix add")]


def test_the_request_becomes_the_prompt_and_a_corrected_one_is_a_real_failure(calc, tmp_path):
    key = "sk-ant-made-up-0123456789abcdef"
    request = f"{REPORT} My key is {key}.<system-reminder>Be brief.</system-reminder>"
    (folder := tmp_path / "saved").mkdir()
    saved(folder, request, OTHER_EDIT, "That is still wrong", THE_FIX)
    saved(folder, SHOUT, THE_FIX, cwd="/other", time="2025-07-01T08:00:00Z", name="other.jsonl")
    shown = calc.cli("mine", "--conversations", folder).stdout
    assert "weights: {bugfix: 100}" in shown
    assert "folder src/calc" in shown
    assert "1 more seem to be about other repositories" in " ".join(shown.split())
    calc.mine()
    task = calc.task("add")
    assert (task.prompt, task.prompt_kind) == (f"{REPORT} My key is REDACTED.", "conversation")
    stored = [path for path in calc.root.glob(".fairtrial/**/*") if path.is_file()]
    assert not any(key.encode() in path.read_bytes() for path in stored)
    calc.run(arms=["noop"], trials=1, real_failures=True)
    assert [attempt.task for attempt in calc.attempts()] == [task.id]


def test_an_unsure_join_leaves_the_task_alone_and_adds_a_flagged_one(calc, tmp_path):
    before = calc.project.suite.tasks()
    (task,) = calc.mine(conversations=[saved(tmp_path, REPORT, OTHER_EDIT)]).conversations.requests
    assert task.confidence == "unsure"
    (added,) = [task for task in calc.project.suite.tasks() if task not in before]
    assert added.id.endswith("-request")
    assert is_unfair(added)


def test_a_path_with_no_conversation_is_named(calc, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    message = calc.cli("mine", "--conversations", tmp_path / "notes.json", code=2).stderr
    assert "notes.json" in message
    assert "holds no saved conversation" in message


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use ghp_madeUpMadeUpMadeUp0123", "madeUp"),
        ("with DB_PASSWORD=hunter it fails", "hunter"),
        ("the password is hunter2.", "hunter2"),
        ('{"api_key": "plainword"}', "plainword"),
        ("postgres://shop:swordfish@db/shop", "swordfish"),
        ("curl -H 'Authorization: Bearer abc123def' -u ann:pa55word", "abc123def"),
        ("My .env:\nDB_PASSWORD=$uper;Secret9", "Secret9"),
        ("Error: password: Swordfish", "Swordfish"),
        ("passphrase = 'correct horse battery'", "battery"),
        ("mysql -uroot -pS3cretPw99", "S3cret"),
        ("it is wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "K7MDENG"),
        ("curl -u ann:pa55word x", "pa55word"),
        ("try 9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c then", "9f8a7b"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----", "MIIB"),
    ],
)
def test_secrets_are_taken_out(text, secret):
    assert secret not in without_secrets(text, secrets_in([text]))


@pytest.mark.parametrize(
    "text",
    [
        "The password is rejected when the token is expired.",
        "Call test_refund_of_a_partly_shipped_order_twice with key=len.",
        'With key="date", getUserByIdAndOrgIdOrNull must update.',
        "Set token = request.token in AbstractSingletonProxyFactoryBean.",
    ],
)
def test_ordinary_words_stay(text):
    assert without_secrets(text, secrets_in([text])) == text
