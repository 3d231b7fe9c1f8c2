"""Any command as an agent."""

import pytest
from support.arms import talker
from support.model import runs
from support.repos import FIX_ADD


def attempt_of(calc, model, arm, **settings):
    calc.configure(arms={"agent": arm}, providers=model.providers, **settings)
    calc.run("add", new=True)
    return calc.attempts()[0]


@pytest.mark.slow
def test_a_command_arm_has_a_transcript_that_reads_well(calc, model):
    model.script = runs(f"{FIX_ADD}; echo edited")
    attempt = attempt_of(calc, model, talker())
    output = calc.cli("trials", "show", "agent", attempt.task).stdout
    for part in (
        "Prompt",
        "1. I will fix it.",
        "> bash: sed",
        "edited",
        "+    return a + b",
        "passed",
        "finished",
    ):
        assert part in output
    assert attempt.metering.tool_calls == 1


@pytest.mark.slow
def test_an_arms_files_are_in_the_workspace_and_not_in_the_patch(calc, tmp_path):
    (tmp_path / "rules.md").write_text("Be brief.\n")
    attempt = calc.attempt(
        "cat AGENTS.md; echo more >>AGENTS.md", files={"AGENTS.md": str(tmp_path / "rules.md")}
    )
    assert calc.stored(attempt, "agent.log") == "Be brief.\n"
    assert attempt.grade == "no_change"


@pytest.mark.slow
def test_a_command_that_cannot_start_stops_the_run(calc):
    calc.configure(arms={"typo": {"command": "/opt/nothing/run"}}, trials=10)
    assert "not found" in calc.cli("run", "--jobs", "1", code=2).stderr
    assert len(calc.attempts()) == 1
