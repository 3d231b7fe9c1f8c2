"""Which files are an agent's set-up, their sections, and what a transcript shows of their use."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.mining import MemoryTree

from fairtrial.agents.instructions import agent_setup, is_agent_setup
from fairtrial.agents.sections import sections_of, without_section
from fairtrial.agents.setup_use import setup_use
from fairtrial.files.trees import SYMLINK, File
from fairtrial.records.transcript import Step, ToolCall, Transcript


@pytest.mark.parametrize(
    "path",
    [
        "AGENTS.md",
        "web/src/CLAUDE.md",
        "AGENTS.override.md",
        "GEMINI.md",
        ".cursorrules",
        ".mcp.json",
        ".claude/settings.json",
        ".claude/agents/reviewer.md",
        "api/.agents/skills/a/run.sh",
        ".codex/config.toml",
        ".cursor/rules/a.mdc",
        ".github/copilot-instructions.md",
        ".github/hooks/a.json",
        "opencode.json",
    ],
)
def test_these_are_part_of_the_setup(path):
    assert is_agent_setup(path)


@pytest.mark.parametrize(
    "path",
    [
        "README.md",
        "docs/agents.md",
        "src/agents/base.py",
        "MY_AGENTS.md",
        ".github/workflows/ci.yml",
        ".pipfile",
        "node_modules/a/AGENTS.md",
        "tests/fixtures/CLAUDE.md",
        ".claude/worktrees/a/b.py",
    ],
)
def test_these_are_not(path):
    assert not is_agent_setup(path)


def test_imports_and_links_are_followed():
    texts = {"AGENTS.md": "See @docs/rules.md, @README.md and me@example.md", "README.md": "New"}
    texts |= {"docs/rules.md": "@../AGENTS.md", "skills/a/SKILL.md": "A"}
    links = {"CLAUDE.md": "AGENTS.md", ".claude/skills": "../skills", "GEMINI.md": "GEMINI.md"}
    tree = MemoryTree(texts | links | {"QWEN.md": "/etc/passwd"})
    for path in (*links, "QWEN.md"):
        tree.files[path] = File(tree.files[path].data, SYMLINK)
    files = agent_setup(tree)
    assert list(files) == [".claude/skills/a/SKILL.md", "AGENTS.md", "CLAUDE.md", "docs/rules.md"]
    assert files["CLAUDE.md"] == files["AGENTS.md"]


@pytest.mark.parametrize(
    "text, names",
    [
        ("# Title\n## One\n### Inner\n### More\n## Two: it's `x`", ["one", "two-it-s-x"]),
        ("# A\r\n```sh\r\n# not one\r\n```\r\n# A\r\n", ["a", "a-2"]),
        ("---\nname: x\n---\nOne\n---\nTwo\n---\n", ["one", "two"]),
        ("# Only\n> # Quoted", []),
    ],
)
def test_sections_are_those_of_the_outermost_level_with_several(text, names):
    assert [section.name for section in sections_of(text)] == names


@given(st.lists(st.sampled_from(["# A", "## B", "### C", "text", "", "```"]), max_size=12))
def test_leaving_a_section_out_keeps_every_other_line(lines):
    text = "\n".join([*lines, ""])
    for section in sections_of(text):
        assert lines[section.start].startswith("#")
        rest = [*lines[: section.start], *lines[section.end :]]
        assert without_section(text, section).split() == " ".join(rest).split()


RULES = (
    "# Rules\n<!-- Only for people. -->\nRun the tests before you stop.\nKeep each change small.\n"
)
SKILL = (
    "---\nname: deploy\ndescription: >\n  Use for a release.\n---\nTag the commit, then push it.\n"
)
TEXTS = {"AGENTS.md": RULES, ".agents/skills/ship/SKILL.md": SKILL}


def use_of(system, *calls, tools=()):
    steps = [Step("system", system), Step("agent", "", calls=[ToolCall("1", *c) for c in calls])]
    return setup_use(Transcript(steps=steps, tools=list(tools)), TEXTS, ["team-docs"])


def test_a_file_has_reached_the_model_if_it_was_sent_or_read():
    assert not use_of("# Rules").sent
    read = ("Read", {}, "1→# Rules\n3→Run the tests before you stop.\n4→Keep each change small.")
    assert use_of("", read).sent == use_of(RULES).sent != {}


@pytest.mark.parametrize(
    "call, count",
    [
        (("Skill", {"skill": "deploy"}), 1),
        (("Skill", {"skill": "redeploy"}), 0),
        (("shell", {"command": "cat .agents/skills/ship/SKILL.md"}), 1),
        (("shell", {"command": "make deploy"}), 0),
    ],
)
def test_a_skill_is_called_by_name_or_by_reading_it(call, count):
    assert use_of("- deploy: Use for a release.", call).skills == {"deploy": count}


@pytest.mark.parametrize(
    "name", ["mcp__team-docs__find", "mcp__team_docs__find", "mcp_team-docs_find", "team-docs-find"]
)
def test_an_mcp_tool_is_known_by_each_programs_name_for_it(name):
    assert use_of("", tools=[{"name": name}]).mcp_tools == {"team-docs/find": 0}
    assert use_of("", (name, {}), (name, {})).mcp_tools == {"team-docs/find": 2}
    assert use_of("Such as mcp__ologs__get_profile.", ("Bash", {})).mcp_tools == {}


@pytest.mark.parametrize("copy", [f"{RULES}Never push to main.\n", RULES.rpartition("Keep")[0]])
def test_of_two_near_copies_only_the_one_that_was_sent_has_reached_the_model(copy):
    texts = {"AGENTS.md": RULES, "CLAUDE.md": copy}
    for path, text in texts.items():
        assert list(setup_use(Transcript(steps=[Step("system", text)]), texts, []).sent) == [path]


def test_a_setting_in_front_matter_is_a_difference_although_it_is_not_sent():
    transcript = Transcript(steps=[Step("system", "Use for a release.")])
    versions = [SKILL.replace("name:", f"model: {model}\nname:") for model in ("small", "large")]
    small, large = (setup_use(transcript, {"agent.md": text}, []).sent for text in versions)
    assert small["agent.md"] != large["agent.md"]
