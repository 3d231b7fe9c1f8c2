"""`tasks rewrite` stores only whole replies, and keeps what must stay as it is."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from support.model import Say

from fairtrial.features.tasks.rewrite import rewrite_prompts, tasks_to_rewrite
from fairtrial.output.progress import Progress
from fairtrial.records.task import TEST_WRITING, Environment, Task, TaskFacts
from fairtrial.selection.fairness import TEST_WRITING_REQUEST
from fairtrial.store.suite import Suite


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


def test_a_task_that_asks_for_a_test_still_does_afterwards(tmp_path):
    facts = TaskFacts(
        id="add-test",
        kind=TEST_WRITING,
        repository="calc",
        base="0" * 40,
        date=datetime(2026, 1, 1, tzinfo=UTC),
        targets=("test_add",),
        environment=Environment(toolchain="python", runner="pytest"),
    )
    suite = Suite(tmp_path)
    suite.add(Task(facts, f"{TEST_WRITING_REQUEST}Fix add", b"", None))
    answer = SimpleNamespace(text="Adding subtracts.", cost_usd=0.0)
    client = SimpleNamespace(model="m", ask=lambda instructions, text: answer)
    rewrite_prompts(suite, tasks_to_rewrite(suite, []), client, Progress())
    assert suite.tasks()[0].prompt == f"{TEST_WRITING_REQUEST}Adding subtracts."


def test_a_published_task_with_its_own_image_is_rewritten_only_if_it_is_named():
    facts = SimpleNamespace(commit=None, retired=None)
    task = SimpleNamespace(id="hello", prompt="Create hello.txt", has_image=True, facts=facts)
    suite = SimpleNamespace(tasks=lambda: [task])
    assert tasks_to_rewrite(suite, []) == []
    assert tasks_to_rewrite(suite, ["hello"]) == [task]
