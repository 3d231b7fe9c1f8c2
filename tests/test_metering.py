"""Budgets, faults, keys and the network, in whole runs against a scripted server."""

import json

import pytest
from support.arms import MODEL, talker
from support.model import Refuse, Say, runs
from support.repos import FIX_ADD

from fairtrial.errors import FairtrialError
from fairtrial.running.arms import choose_arms, resolve_arm

DOLLAR = {"prices": {"m": {"input": 1, "output": 0}}}
A_DOLLAR_EACH = {"input": 1_000_000, "cache_read": 0, "cache_write": 0, "output": 0}


def attempt_of(calc, model, arm, **settings):
    calc.configure(arms={"agent": arm}, providers=model.providers, **settings)
    calc.run("add", new=True)
    return calc.attempts()[0]


def test_billed_replies_that_the_agent_cannot_use_stop_at_the_cap(calc, model):
    model.script = lambda request: Say(usage=A_DOLLAR_EACH)
    attempt = attempt_of(
        calc, model, talker("stubborn", model="m"), budget={"cost_usd": 2.5}, **DOLLAR
    )
    assert (attempt.stop, attempt.metering.cost_usd, len(model.requests)) == ("cost_limit", 3, 3)


def test_a_limit_is_the_stop_only_when_it_ended_the_agent(calc, model):
    model.script = runs(FIX_ADD)
    assert attempt_of(calc, model, talker(), budget={"turns": 2}).stop == "finished"
    limited = attempt_of(calc, model, talker(), budget={"tokens": 1000})
    assert (limited.stop, limited.grade) == ("token_limit", "resolved")


def test_one_priced_and_one_unpriced_trial_make_the_cost_incomplete(calc, model):
    model.script = lambda request: Say(model="house-model" if model.requests[1:] else MODEL)
    calc.configure(
        arms={"agent": talker(model=MODEL) | {"model": MODEL}}, providers=model.providers
    )
    calc.run("add", trials=2, jobs=1)
    report = calc.json("report")
    (arm,) = report["arms"]
    assert (arm["cost_usd"] > 0, arm["cost_complete"], arm["cost_per_solve_usd"]["low"]) == (
        True,
        False,
        None,
    )
    assert any("also served house-model" in warning for warning in report["warnings"])


def test_an_effort_that_was_not_sent_draws_a_warning(calc, model):
    attempt_of(calc, model, talker(effort="high"))
    assert any("carried effort: none" in warning for warning in calc.json("report")["warnings"])


def test_a_constant_rate_limit_is_retried_and_then_stops_the_run(calc, model):
    model.script = lambda request: Refuse(429)
    calc.configure(arms={"agent": talker()}, providers=model.providers)
    outcome = calc.run(trials=10, jobs=1)
    assert outcome.halt.kind == "outage"
    histories = list(outcome.run.histories())
    assert [[a.stop for a, _ in h.attempts] for h in histories] == [["provider_error"] * 3] * 3


@pytest.mark.parametrize(
    "status, said", [(401, "invalid x-api-key"), (404, "model: claude-sonet not found")]
)
def test_a_wrong_key_or_model_stops_the_run_with_the_providers_words(calc, model, status, said):
    model.script = lambda request: Refuse(status, said)
    calc.configure(arms={"agent": talker("retry")}, providers=model.providers, trials=20)
    assert said in calc.cli("run", "--yes", "--jobs", "2", code=2).stderr
    assert len(calc.attempts()) <= 2


def test_an_agent_killed_mid_reply_is_charged_for_what_was_seen(calc, model):
    model.script = lambda request: Say(stall_after=3)
    attempt = attempt_of(calc, model, talker("stream", envelope={"timeout": "3s"}))
    assert (attempt.stop, attempt.ending.during) == ("timeout", "model")
    assert (attempt.metering.usage.input, attempt.metering.cost_complete) == (1000, False)


def test_time_waiting_for_the_model_is_apart_from_time_in_tools(calc, model):
    model.script = lambda request: Say(shell="sleep 60", delay=0.5)
    attempt = attempt_of(calc, model, talker(envelope={"timeout": "4s"}))
    assert (attempt.stop, attempt.ending.during) == ("timeout", "tool")
    assert 0.5 <= attempt.metering.model_seconds < attempt.seconds - 1


def test_the_runs_cap_leaves_complete_pairs_and_raising_it_resumes(calc, model):
    model.script = lambda request: Say(usage=A_DOLLAR_EACH)
    calc.configure(
        arms={name: talker(model="m") for name in "ab"},
        providers=model.providers,
        trials=2,
        **DOLLAR,
    )
    assert calc.run(cap_usd=5).halt.kind == "budget"
    done = [{(t.task, t.trial) for t in calc.attempts() if t.arm == name} for name in "ab"]
    assert done[0] == done[1]
    assert len(model.requests) == 4
    assert (calc.run(cap_usd=8).remaining, len(model.requests)) == (0, 8)


def test_a_dollar_cap_on_an_unpriced_model_is_refused_with_lines_that_mend_it(calc, model):
    arm = talker(model="house-model") | {"model": "house-model"}
    calc.configure(arms={"agent": arm}, providers=model.providers, budget={"cost_usd": 1})
    said = calc.cli("run", "--yes", code=2).stderr
    assert not model.requests
    calc.write({"fairtrial.yaml": calc.read("fairtrial.yaml") + said[said.index("prices:\n") :]})
    assert calc.run("add").remaining == 0


def test_a_paid_run_asks_first(calc, model):
    calc.configure(arms={"agent": talker()}, providers=model.providers)
    assert "2 trials to go" in calc.cli("run", stdin="n\n", code=2).stderr
    assert not model.requests
    calc.cli("run", stdin="y\n")
    assert len(model.requests) == 2


def test_the_real_key_is_nowhere_in_the_sandbox_or_the_run(calc, model):
    search = (
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/mounts | tr '\\0' ' '; "
        "grep -rasoh 'real-key-[0-9a-f]*' /home /tmp /etc /opt /var /run /dev/shm; echo searched"
    )
    model.script = runs(search)
    calc.configure(arms={"agent": talker()}, providers=model.providers)
    done = calc.cli("run", "--yes", "--tasks", calc.task("add").id)
    seen = json.dumps(model.requests[-1].body)
    assert "ANTHROPIC_API_KEY=sk-" in seen
    assert "searched" in seen
    stored = b"".join(
        path.read_bytes() for path in calc.root.glob(".fairtrial/**/*") if path.is_file()
    )
    assert model.key not in seen + done.stdout + done.stderr + stored.decode(errors="replace")


def test_the_network_is_closed_or_allowed_by_host_or_open(calc, model):
    address = model.url.removeprefix("http://")
    fetch = f"import urllib.request as u; print(u.urlopen('{model.url}', timeout=5).read())"

    def attempt(network):
        made = calc.attempt(
            f'no_proxy= NO_PROXY= python -c "{fetch}"', envelope={"network": network}
        )
        return "hello" in calc.stored(made, "agent.log"), [(e.kind, e.detail) for e in made.events]

    assert attempt("gateway") == (False, [])
    assert attempt([address]) == (True, [("host_reached", address)])
    assert attempt(["127.0.0.1:1"]) == (False, [("host_refused", address)])
    assert attempt("open") == (True, [])


def test_a_command_arm_has_a_transcript_that_reads_well(calc, model):
    model.script = runs(f"{FIX_ADD}; echo edited")
    attempt = attempt_of(calc, model, talker())
    shown = calc.cli("trials", "show", "agent", attempt.task).stdout
    for part in (
        "Prompt",
        "1. I will fix it.",
        "> bash: sed",
        "edited",
        "+    return a + b",
        "passed",
        "finished",
    ):
        assert part in shown
    assert attempt.metering.tool_calls == 1


def test_an_arms_files_are_in_the_workspace_and_not_in_the_patch(calc, tmp_path):
    (tmp_path / "rules.md").write_text("Be brief.\n")
    attempt = calc.attempt(
        "cat AGENTS.md; echo more >>AGENTS.md", files={"AGENTS.md": str(tmp_path / "rules.md")}
    )
    assert (calc.stored(attempt, "agent.log"), attempt.grade) == ("Be brief.\n", "no_change")


@pytest.mark.parametrize(
    "arm, said",
    [
        ({"harness": "codex", "edit_format": "diff"}, "cannot honour `edit_format`"),
        ({"harness": "claude-code", "effort": "extreme"}, "Use one of: low"),
        ({"harness": "aider"}, "needs `model`"),
        ({"harness": "codex", "model": MODEL}, "not served there"),
        ({"harness": "gemini-cli", "login": {"token_env": "X"}}, "cannot honour `login`"),
        ({"harness": "claud-code"}, "Did you mean 'claude-code'"),
    ],
)
def test_a_setting_that_a_harness_cannot_honour_is_an_error(repo, arm, said):
    repo.configure(arms={"agent": arm})
    config = repo.project.config
    with pytest.raises(FairtrialError, match=f"(?s)line .*{said}"):
        resolve_arm(config, "agent", config.arms["agent"], check_keys=False)


def test_a_matrix_expands_into_arms(repo):
    crossed = {
        "models": ["a", "b"],
        "harness": ["aider", "opencode"],
        "efforts": "low",
        "budget": {"turns": 7},
    }
    repo.configure(matrix=[crossed, {"models": ["c"], "effort": ["low", "high"]}])
    arms = choose_arms(repo.project.config, [])
    assert list(arms) == ["a+aider", "a+opencode", "b+aider", "b+opencode", "c+low", "c+high"]
    assert (arms["b+aider"].effort, arms["b+aider"].budget.turns) == ("low", 7)
    assert (arms["c+high"].harness, arms["c+high"].budget.turns) == ("mini-swe-agent", None)


@pytest.mark.parametrize(
    "reply", [Say(model="house-model", shell="true"), Say(shell="true", usage=None)]
)
def test_a_cap_that_cannot_be_kept_stops_the_run(calc, model, reply):
    whole = {"content": [], "model": MODEL}
    model.script = lambda request: (
        reply if reply.usage else lambda h: h._send(200, json.dumps(whole).encode())
    )
    calc.configure(arms={"agent": talker("stubborn")}, providers=model.providers)
    assert "cannot be kept" in calc.run(cap_usd=3).halt.message
    assert len(model.requests) == 1


def test_a_deployments_name_is_priced_as_the_model_that_it_stands_for(calc, model):
    mapped = {"anthropic": model.providers["anthropic"] | {"models": {MODEL: "ours"}}}
    calc.configure(
        arms={"agent": talker() | {"model": MODEL}}, providers=mapped, budget={"cost_usd": 1}
    )
    calc.run("add")
    assert model.requests[0].model == "ours"
    assert calc.attempts()[0].metering.cost_complete


@pytest.mark.parametrize(
    "said, stop",
    [
        ("You have reached your specified API usage limits.", "provider_error"),
        ("bad block", "crashed"),
    ],
)
def test_a_refusal_after_the_first_turn_is_never_a_plain_finish(calc, model, said, stop):
    model.script = lambda request: Refuse(400, said) if request.results else Say(shell="true")
    attempt = attempt_of(calc, model, talker())
    assert (attempt.stop, said in attempt.ending.detail) == (stop, True)


def test_one_refused_prompt_does_not_block_the_others(calc, model):
    model.script = lambda request: (
        Refuse(400, "content filter") if b"shout" in request.raw else Say()
    )
    calc.configure(arms={"agent": talker()}, providers=model.providers, trials=2)
    outcome = calc.run(jobs=1)
    assert (outcome.halt, outcome.ran, outcome.faulted) == (None, 2, 2)


def test_a_paused_run_is_resumed_by_a_bare_run_or_after_another_run(calc, model):
    model.script = lambda request: Say(usage=A_DOLLAR_EACH)
    calc.configure(arms={"agent": talker(model="m")}, providers=model.providers, **DOLLAR)
    first = calc.run("add", trials=3, cap_usd=1).run
    assert calc.run(cap_usd=2).run.root == first.root
    calc.run("add", arms=["noop"], new=True)
    assert calc.run("add", trials=3).run.root == first.root
    assert len(model.requests) == 3


def test_a_command_that_cannot_start_stops_the_run(calc):
    calc.configure(arms={"typo": {"command": "/opt/nothing/run"}}, trials=10)
    assert "not found" in calc.cli("run", "--jobs", "1", code=2).stderr
    assert len(calc.attempts()) == 1
