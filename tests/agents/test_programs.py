"""The real agent programs, freshly installed, in the sandbox, against a scripted server."""

import json
import shutil
import socket

import pytest
from support.conda import new_node
from support.model import SUBMIT, Refuse, Say, runs
from support.peers import validate_atif
from support.programs import ARMS
from support.repos import FIX_ADD, Repo

from fairtrial.agents.claude_code import ClaudeCode
from fairtrial.agents.codex import Codex
from fairtrial.features.mine.candidates import changes_of
from fairtrial.features.mine.conversations.files import conversation_files, read_conversation
from fairtrial.features.mine.conversations.joining import Joiner
from fairtrial.features.mine.conversations.requests import requests_in
from fairtrial.model_names import CLAUDE, GEMINI, GPT, SMALL_GEMINI
from fairtrial.records.base import now
from fairtrial.running import patch_trial

pytestmark = pytest.mark.slow

EDIT = """src/calc/__init__.py
```python
<<<<<<< SEARCH
    return a - b  # add
=======
    return a + b  # add
>>>>>>> REPLACE
```
"""


def fixing(harness):
    if harness == "aider":
        return lambda request: Say(EDIT)
    if harness == "mini-swe-agent":
        return lambda request: Say("Next.", shell=SUBMIT if request.results else FIX_ADD)
    return runs(FIX_ADD)


@pytest.fixture
def attempt_of(calc, configure, kept, monkeypatch):
    """Run one arm on one task. Whatever happens, every transcript must be valid ATIF."""
    # Preflights have their own tests, and would start each program twice.
    monkeypatch.setattr("fairtrial.running.execute.run_preflights", lambda scheduler: None)

    def attempt(harness, **settings):
        configure(harness, agent=settings)
        calc.run("add", new=True)
        return calc.attempts()[0]

    yield attempt
    validate_atif(kept, list(calc.root.glob(".fairtrial/runs/*/attempts/**/transcript.json")))


@pytest.mark.parametrize(
    "harness, settings",
    [
        *((harness, {"effort": "low"}) for harness in ARMS),
        ("codex", {"model": None}),
        *(
            (h, {"model": m, "effort": "low"})
            for h in ("opencode", "pi", "aider", "mini-swe-agent")
            for m in (CLAUDE, GEMINI)
        ),
        ("copilot", {"model": GPT, "effort": "low"}),
        ("opencode", {"model": GPT, "provider": "local", "effort": "low"}),
        *(
            (h, {"model": "qwen", "provider": "local", "effort": "low"})
            for h in ("copilot", "opencode", "pi", "mini-swe-agent")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else value.get("model") or "usual",
)
def test_it_resolves_a_task_is_metered_exactly_and_leaves_nothing(
    attempt_of, calc, model, tmp_path, harness, settings
):
    model.script = fixing(harness)
    (tmp_path / "rules.md").write_text("Keep changes small.\n")
    attempt = attempt_of(harness, files={"AGENTS.md": str(tmp_path / "rules.md")}, **settings)
    assert not model.refused
    assert attempt.stop == "finished", calc.stored(attempt, "agent.log")
    assert attempt.grade == "resolved", calc.stored(attempt, "agent.log")
    assert attempt.metering.usage.model_dump() == dict(model.billed)
    assert calc.stored(attempt, "patch.diff").count("diff --git") == 1
    assert calc.task("add").prompt in calc.stored(attempt, "transcript.json")
    assert not [event for event in attempt.events if event.kind == "web_search_refused"]
    if "effort" in settings:
        assert attempt.metering.observed["efforts_sent"] == ("low",)
    if harness != "aider":
        steps = json.loads(calc.stored(attempt, "transcript.json"))["steps"]
        assert any(step.get("observation") for step in steps)


OLDER_AND_NEWER = {
    "anthropic": ("claude-haiku-4-5", CLAUDE),
    "google": ("gemini-3.1-pro-preview", SMALL_GEMINI),
}


@pytest.mark.parametrize(
    "harness, api",
    [
        *((harness, "anthropic") for harness in ("copilot", "opencode", "pi", "aider")),
        *(("mini-swe-agent", api) for api in OLDER_AND_NEWER),
    ],
)
def test_an_older_and_a_newer_model_pass_the_preflight_with_the_same_limits(
    configure, calc, model, harness, api
):
    older, newer = OLDER_AND_NEWER[api]
    configure(harness, older={"model": older}, newer={"model": newer})
    outcome = calc.run("add", cap_usd=0.0001)
    assert outcome.stop.kind == "budget", outcome.stop
    assert len(model.requests) == 2
    sent = [preflight.metering.observed for preflight in outcome.run.manifest.preflights]
    limit = "32000" if harness == "copilot" else "64000"
    assert sent[0]["output_limits_sent"] == sent[1]["output_limits_sent"] == (limit,)
    assert sent[0]["temperatures_sent"] == sent[1]["temperatures_sent"]
    if harness in ("aider", "mini-swe-agent"):
        assert sent[0]["efforts_sent"] == sent[1]["efforts_sent"] == ("none",)


def test_a_program_that_needs_its_install_script_works_under_npm_12(
    attempt_of, calc, model, kept, monkeypatch
):
    monkeypatch.setenv("PATH", str(new_node(kept)), prepend=":")
    model.script = runs(FIX_ADD)
    attempt = attempt_of("claude-code")
    assert attempt.grade == "resolved", calc.stored(attempt, "agent.log")


@pytest.mark.parametrize(
    ("harness", "saved"), [("claude-code", ".claude/projects"), ("codex", ".codex/sessions")]
)
def test_a_programs_own_saved_conversation_is_joined_to_the_commit_that_followed(
    attempt_of, calc, model, monkeypatch, tmp_path, harness, saved
):
    capture = patch_trial.capture

    def keep_conversations(disk, *arguments):
        shutil.copytree(disk.root / saved, tmp_path / "saved", dirs_exist_ok=True)
        return capture(disk, *arguments)

    monkeypatch.setattr(patch_trial, "capture", keep_conversations)
    model.script = runs(FIX_ADD)
    assert attempt_of(harness).grade == "resolved"

    # The agent worked in a folder called `project`, and its work lands now.
    task = calc.task("add")
    landed = Repo(tmp_path / "project")
    calc.git("clone", "-q", calc.root, landed.root)
    landed.git("remote", "remove", "origin")
    landed.git("reset", "-q", "--hard", task.facts.base)
    landed.git("cherry-pick", task.facts.commit, date=now().isoformat())
    landed.commit("Tidy up", {"src/calc/__init__.py": "# Sums.\n"}, date=now().isoformat())
    repository = landed.project.repository
    joiner = Joiner(repository, list(changes_of(repository, repository.log("HEAD"))))
    (file,) = conversation_files(tmp_path / "saved")
    (request,) = requests_in(read_conversation(file))
    assert (request.text, request.corrections) == (task.prompt, [])
    join = joiner.join(request)
    assert (join.confidence, join.change.commit.subject) == ("sure", task.facts.title)


def test_a_retired_model_stops_the_run_at_its_preflight(configure, calc, model):
    configure("claude-code", current={}, retired={"model": "claude-sonnet-4-5"})
    message = calc.cli("run", "--yes", code=2).stderr
    assert "arm retired failed its preflight: HTTP 404: not_found_error: model: claude" in message
    assert not calc.attempts()
    assert model.billed["requests"] == 1


def test_a_model_that_never_answers_stops_the_run_at_its_preflight(configure, calc, model):
    model.script = lambda request: lambda handler: model.released.wait(120)
    configure("codex", agent={"envelope": {"timeout": "15s"}})
    assert "its model did not answer" in calc.run("add").stop.message
    assert not calc.attempts()


def test_an_agent_that_never_reaches_the_gateway_stops_the_run(configure, calc, model):
    astray = {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}, "envelope": {"timeout": "5s"}}
    configure("claude-code", astray=astray)
    assert "no request reached its model" in calc.run("add").stop.message
    assert not calc.attempts()


@pytest.mark.parametrize("harness", ARMS)
def test_a_model_that_loops_forever_stops_at_the_turn_limit(attempt_of, model, harness):
    turns = 2 if harness == "aider" else 4
    model.script = lambda request: (
        Say(EDIT.replace("a - b", "not there"))
        if harness == "aider"
        else Say("Again.", shell=f"echo {request.results}")
    )
    attempt = attempt_of(harness, budget={"turns": turns})
    assert attempt.stop == "turn_limit"
    assert attempt.metering.usage.requests == turns
    assert len(model.requests) == turns


@pytest.mark.parametrize("harness", ARMS)
def test_a_constant_rate_limit_is_a_provider_error(attempt_of, model, monkeypatch, harness):
    # Retries are tested elsewhere, and the programs' own waits are long.
    monkeypatch.setattr("fairtrial.running.scheduler.MAX_ATTEMPTS", 1)
    monkeypatch.setattr("fairtrial.gateway.faults.FAULTS_BEFORE_ANY_TURN", 3)
    model.script = lambda request: Refuse(429)
    attempt = attempt_of(harness)
    assert attempt.stop == "provider_error"
    assert "429" in attempt.ending.detail


TOKEN = "sk-ant-oat01-made-up-0123456789abcdef0123"


@pytest.fixture
def login(model, monkeypatch, tmp_path):
    """Settings that send a login's traffic through the allow-list to the scripted server only."""
    for harness in (ClaudeCode, Codex):
        monkeypatch.setattr(harness, "login_hosts", ())
    monkeypatch.setenv("TEST_LOGIN", TOKEN)
    (tmp_path / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": TOKEN}))
    # The programs never send 127.0.0.1 or localhost to a proxy.
    real, url = socket.getaddrinfo, model.url.replace("127.0.0.1", "model.test")
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *rest: real("127.0.0.1", *rest))
    shared = {"envelope": {"network": [url.removeprefix("http://")]}}
    provider = f'model_providers.t={{name="t",base_url="{url}/v1",requires_openai_auth=true}}'
    return {
        "claude-code": shared
        | {"login": {"token_env": "TEST_LOGIN"}, "env": {"ANTHROPIC_BASE_URL": url}},
        "codex": shared
        | {
            "login": {"file": str(tmp_path / "auth.json")},
            "args": ["-c", provider, "-c", "model_provider=t"],
        },
    }


@pytest.mark.parametrize("harness", ["claude-code", "codex"])
def test_a_login_is_self_reported_and_its_token_is_not_stored(
    attempt_of, calc, model, login, harness
):
    model.script = runs(
        f"{FIX_ADD}; env >leak.txt; cat ~/.codex/auth.json >>leak.txt; cat leak.txt"
    )
    attempt = attempt_of(harness, **login[harness])
    assert attempt.stop == "finished", calc.stored(attempt, "agent.log")
    assert attempt.grade == "resolved", calc.stored(attempt, "agent.log")
    assert model.requests[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert attempt.metering.self_reported
    assert attempt.metering.usage.model_dump() == dict(model.billed)
    assert "sed -i" in calc.stored(attempt, "transcript.json")
    assert not any(
        TOKEN.encode() in p.read_bytes()
        for p in calc.root.glob(".fairtrial/runs/**/*")
        if p.is_file()
    )
    assert "self-reported" in " ".join(calc.json("report")["warnings"])


@pytest.mark.parametrize("harness", ["claude-code", "codex"])
def test_an_exhausted_quota_pauses_the_run(attempt_of, calc, model, login, harness):
    message = "You have hit your usage limit."
    model.script = lambda request: Refuse(
        429, message, {"x-should-retry": "false"}, "usage_limit_reached"
    )
    attempt = attempt_of(harness, **login[harness])
    assert attempt.stop == "provider_error", calc.stored(attempt, "agent.log")
    assert attempt.ending.halts == "quota", calc.stored(attempt, "agent.log")
    model.script = runs(FIX_ADD)
    assert calc.run("add").remaining == 0
    assert calc.attempts()[0].grade == "resolved"
