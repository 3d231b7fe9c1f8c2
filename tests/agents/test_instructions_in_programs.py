"""A changed instructions file, a skill and an MCP server, in the real agent programs."""

import json
from pathlib import Path

import pytest
from support.model import Say
from support.peers import peer_python
from support.repos import FIX_ADD

pytestmark = pytest.mark.slow

OLD_RULE = "Always explain your change in two sentences."
NEW_RULE = "Never touch the tests unless you are asked to."
SKILL = """---
name: arithmetic
description: Use when a sum gives the wrong answer.
---
Check the sign of every operator before anything else.
"""
SERVER = Path(__file__).parents[1] / "support/mcp_server.py"
READ_SKILL = Say(shell="cat .agents/skills/arithmetic/SKILL.md")
# Each program's instructions file and folder of skills, how it loads one, and the tool's name.
PROGRAMS = {
    "claude-code": (
        "CLAUDE.md",
        ".claude",
        Say(tool=("Skill", {"skill": "arithmetic"})),
        "mcp__{}__{}",
    ),
    "codex": ("AGENTS.md", ".agents", READ_SKILL, "mcp__{}__{}"),
    "gemini-cli": (
        "GEMINI.md",
        ".gemini",
        Say(tool=("activate_skill", {"name": "arithmetic"})),
        "mcp_{}_{}",
    ),
    "copilot": ("AGENTS.md", ".github", Say(tool=("skill", {"skill": "arithmetic"})), "{}-{}"),
    "opencode": ("AGENTS.md", ".agents", Say(tool=("skill", {"name": "arithmetic"})), "{}_{}"),
    "pi": ("AGENTS.md", ".agents", READ_SKILL, None),
}


@pytest.mark.parametrize("harness", PROGRAMS)
def test_each_reaches_the_model_in_one_arm_only_and_is_counted(
    configure, calc, model, kept, monkeypatch, harness
):
    monkeypatch.setattr("fairtrial.running.execute.run_preflights", lambda scheduler: None)
    file, folder, use_skill, tool_name = PROGRAMS[harness]
    calc.commit("Add rules", {file: OLD_RULE})
    calc.write({file: NEW_RULE, f"{folder}/skills/arithmetic/SKILL.md": SKILL})
    new = {"instructions": "working-tree"}
    replies = [use_skill]
    if tool_name:
        python = peer_python(kept, "mcp")
        new["mcp"] = {"handbook": {"command": str(python), "args": [str(SERVER)]}}
        new["mounts"] = [str(SERVER), str(python.parents[1]), str(python.resolve().parents[1])]
        replies += [Say(tool=(tool_name.format("handbook", "look_up"), {"word": "add"}))] * 2

    def script(request):
        steps = [
            *(replies if NEW_RULE in json.dumps(request.body) else []),
            Say(shell=FIX_ADD),
            Say(),
        ]
        return steps[min(request.results, len(steps) - 1)]

    model.script = script
    configure(harness, old={"instructions": "HEAD"}, new=new)
    calc.run("add")
    attempts = {attempt.arm: attempt for attempt in calc.attempts()}
    sent = {arm: calc.stored(attempt, "transcript.json") for arm, attempt in attempts.items()}
    assert [a.grade for a in attempts.values()] == ["resolved"] * 2, calc.stored(
        attempts["new"], "agent.log"
    )
    assert OLD_RULE in sent["old"] and OLD_RULE not in sent["new"]
    only_new = [NEW_RULE, "Use when a sum gives", "Check the sign of every operator"]
    for text in [*only_new, *(["add means the same as plus"] if tool_name else [])]:
        assert text in sent["new"] and text not in sent["old"], text
    assert calc.stored(attempts["new"], "patch.diff").count("diff --git") == 1
    found = calc.json("compare")
    unused = {"trials": 1, "instructions": {file: 1}, "skills": {}, "mcp_tools": {}}
    tools = {"handbook/look_up": {"trials": 1, "calls": 2}} if tool_name else {}
    used = unused | {"skills": {"arithmetic": {"trials": 1, "calls": 1}}, "mcp_tools": tools}
    assert found["setup_use"] == {"old": unused, "new": used}
    assert not {"same_requests", "mcp_not_offered"} & set(found["warning_codes"])
