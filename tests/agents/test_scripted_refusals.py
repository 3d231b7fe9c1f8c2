"""The scripted server refuses what the real providers refuse, and only that."""

import pytest
from support.gateway import open_gateway

TOOLS = [{"type": "function", "function": {"name": "bash"}}]
UNSIGNED = [{"role": "model", "parts": [{"functionCall": {"name": "bash", "args": {}}}]}]


def thinking(**config):
    return {"generationConfig": {"thinkingConfig": config}}


CASES = [
    ("messages", "claude-sonnet-4-5-20250929", {}, 404),
    ("responses", "gpt-5", {}, 404),
    ("gemini", "gemini-2.5-pro", {}, 404),
    ("messages", "claude-sonnet-5-5", {"temperature": 0}, 400),
    ("messages", "claude-sonnet-4-6", {"temperature": 0}, 200),
    ("messages", "claude-sonnet-5-5", {"thinking": {"type": "enabled"}}, 400),
    ("messages", "claude-sonnet-5-5", {"thinking": {"type": "disabled"}}, 400),
    ("messages", "claude-haiku-5-5", {"thinking": {"type": "disabled"}}, 200),
    ("messages", "claude-haiku-4-5", {"thinking": {"type": "adaptive"}}, 400),
    ("messages", "claude-haiku-4-5", {"output_config": {"effort": "low"}}, 400),
    ("messages", "claude-haiku-4-5", {"max_tokens": 64_001}, 400),
    ("messages", "claude-haiku-5-5", {"max_tokens": 128_000}, 200),
    ("chat", "gpt-6.1-sol", {"tools": TOOLS}, 400),
    ("chat", "gpt-6.1-terra", {"tools": TOOLS, "reasoning_effort": "none"}, 200),
    ("chat", "gpt-5.4", {"tools": TOOLS}, 200),
    ("chat", "gpt-5.4", {"tools": TOOLS, "reasoning_effort": "low"}, 400),
    ("responses", "gpt-6.1-sol", {"tools": TOOLS}, 200),
    ("responses", "gpt-6.1-sol", {"reasoning": {"effort": "none"}}, 400),
    ("chat", "gpt-6.1-sol", {"temperature": 0}, 400),
    ("chat", "gpt-6.1-sol", {"max_tokens": 100}, 400),
    ("chat", "gpt-5.3-codex", {}, 400),
    ("responses", "gpt-4.1", {"max_output_tokens": 64_000}, 400),
    ("gemini", "gemini-3.8-flash", thinking(thinkingLevel="MINIMAL"), 400),
    ("gemini", "gemini-3.8-flash", thinking(thinking_level="low", thinkingBudget=9), 400),
    ("gemini", "gemini-3.8-flash", {"generationConfig": {"maxOutputTokens": 128_000}}, 400),
    ("gemini", "gemini-4-carbon", {"contents": UNSIGNED}, 400),
    ("chat", "qwen3-coder", {"tools": TOOLS, "temperature": 0, "max_tokens": 10**6}, 200),
]


@pytest.mark.parametrize("api, name, settings, status", CASES)
def test_a_request_gets_the_real_providers_status(model, api, name, settings, status):
    with open_gateway(model.providers) as client:
        assert client.ask(api, name, **settings)[0] == status
    assert len(model.refused) == (status != 200)
    assert model.billed["requests"] == (status == 200)
