"""`tasks rewrite` stores only whole replies."""

import pytest
from support.model import Say


@pytest.mark.parametrize("name", ["claude-sonnet-4-6", "gpt-5.1", "gemini-3.1-pro-preview"])
def test_a_reply_that_is_cut_off_is_paid_for_but_not_stored(calc, model, name):
    task = calc.task("add")
    calc.configure(arms={"best": {"harness": "reference"}}, providers=model.providers)
    model.script = lambda request: Say("Adding two numbers gives", at_token_limit=True)
    result = calc.json("tasks", "rewrite", task.id, "--model", name, "--yes")
    assert result["tasks"] == []
    assert result["cost_usd"] > 0
    assert result["warning_codes"] == ["prompts_not_rewritten"]
    assert f"token limit: {task.id}" in result["warnings"][0]
    assert calc.task("add").prompt == task.prompt
