"""The real agent programs, freshly installed, in the sandbox, against a scripted server."""

import pytest
from support.model import runs
from support.repos import FIX_ADD

pytestmark = pytest.mark.slow


def test_claude_code_resolves_a_task_and_is_metered_exactly(calc, model):
    model.script = runs(FIX_ADD)
    arm = {"harness": "claude-code", "model": "claude-sonnet-4-5"}
    calc.configure(arms={"agent": arm}, providers=model.providers)
    calc.run("add")
    (attempt,) = calc.attempts()
    assert (attempt.stop, attempt.grade) == ("finished", "resolved")
    assert attempt.metering.usage.model_dump() == dict(model.billed)
