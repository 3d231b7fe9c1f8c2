"""A real agent program, served through the gateway by a real llama.cpp server."""

import pytest
from support.llama import NAME, llama_server

pytestmark = pytest.mark.slow


def run_against(calc, server):
    local = {"api": "openai", "base_url": server.url, "api_key_env": "none"}
    arm = {"harness": "mini-swe-agent", "model": NAME, "provider": "local", "budget": {"turns": 2}}
    calc.configure(arms={"agent": arm}, providers={"local": local})
    return calc.run("add")


def test_the_tokens_equal_the_servers_own_counters(calc, kept):
    with llama_server(kept, context=4096) as server:
        (preflight,) = run_against(calc, server).run.manifest.preflights
        counted = server.counted_tokens()
    (attempt,) = calc.attempts()
    usage = preflight.metering.usage + attempt.metering.usage
    assert attempt.stop == "turn_limit", calc.stored(attempt, "agent.log")
    assert usage.requests == 3
    # The server does not count what it had cached.
    assert (usage.input, usage.output) == counted
    assert usage.cache_read > 0
    assert attempt.metering.cost_usd is None


def test_a_task_that_overflows_the_context_is_a_token_limit(calc, kept):
    prompt = calc.project.suite.folder(calc.task("add").id) / "prompt.md"
    prompt.write_text(prompt.read_text() + "Please fix it. " * 2000)
    with llama_server(kept, context=4096) as server:
        run_against(calc, server)
    (attempt,) = calc.attempts()
    assert (attempt.stop, attempt.number) == ("token_limit", 1)
    assert "context size" in attempt.ending.detail
