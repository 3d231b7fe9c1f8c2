"""An arm's `instructions`, `files` and `mcp`, as its agent finds them."""

import pytest
from support.repos import FIX_ADD, Repo, fix_add, start

from fairtrial.errors import FairtrialError
from fairtrial.running.arms import arm_entry, resolve_arm

LOOK = (
    "git status --short; echo ---; find . ~/.claude -name '*.md' -not -path './.git/*' | sort | "
    f"xargs -r grep -H . ; echo more >>AGENTS.md; {FIX_ADD}; echo ---; git status --short"
)


def with_old_rules(repo):
    start(repo, {"AGENTS.md": "old", "src/CLAUDE.md": "old", ".claude/skills/a/SKILL.md": "old"})
    fix_add(repo)
    changes = {"AGENTS.md": "committed", "src/CLAUDE.md": None, ".claude/skills/a/SKILL.md": None}
    repo.commit("Rewrite the rules", changes)


@pytest.fixture
def ruled(mined_once, tmp_path):
    return mined_once(with_old_rules, tmp_path)


def test_each_arm_has_its_own_version_and_none_shows_in_git_or_the_patch(ruled):
    ruled.write({"AGENTS.md": "edited", "web/[id] x/CLAUDE.md": "new", "CLAUDE.local.md": "mine"})
    ruled.write({"mine/b/SKILL.md": "b", "home.md": "home", ".git/info/exclude": "CLAUDE.local.md"})
    files = {".claude/skills": None, ".agents/skills/": "mine", "~/.claude/CLAUDE.md": "home.md"}
    settings = {
        "head": {"instructions": "HEAD"},
        "none": {"instructions": "None"},
        "files": {"files": files | {"AGENTS.md": None}},
        "tree": {"instructions": "working tree"},
    }
    look = LOOK.replace("xargs -r", "xargs -r -d '\\n'")
    ruled.configure(arms={name: {"command": look, **each} for name, each in settings.items()})
    ruled.run()
    seen = {}
    for attempt in ruled.attempts():
        before, files, after = ruled.stored(attempt, "agent.log").split("---\n")
        assert before == "" and " M src/calc/__init__.py\n" in after
        assert attempt.grade == "resolved"
        assert ruled.stored(attempt, "patch.diff").count("diff --git") == 1
        seen[attempt.arm] = {line for line in files.splitlines() if not line.startswith("find:")}
    assert seen == {
        "head": {"./AGENTS.md:committed"},
        "none": set(),
        "tree": {"./AGENTS.md:edited", "./web/[id] x/CLAUDE.md:new"},
        "files": {
            "./.agents/skills/b/SKILL.md:b",
            "./src/CLAUDE.md:old",
            "/home/dev/.claude/CLAUDE.md:home",
        },
    }


def test_what_a_build_writes_does_not_show_in_git(repo):
    start(repo)
    fix_add(repo)
    tests = {"setup": ["echo 1 >made.txt"], "build": "echo 2 >built.txt; echo >>pyproject.toml"}
    repo.configure(tests=tests)
    repo.mine()
    attempt = repo.attempt("cat made.txt built.txt; git status --short", settings={"tests": tests})
    assert repo.stored(attempt, "agent.log") == "1\n2\n"


@pytest.mark.slow
def test_a_bundle_brings_the_instructions_with_it(ruled, tmp_path):
    ruled.write({"AGENTS.md": "edited"})
    arm = {"command": f"grep -q edited AGENTS.md && {FIX_ADD}", "instructions": "working-tree"}
    ruled.configure(arms={"agent": arm | {"files": {"src/CLAUDE.md": None}}})
    first = ruled.run().run.manifest.arms["agent"]
    ruled.cli("export", "bundle", "-o", tmp_path / "run.zip")
    (again := Repo(tmp_path / "again")).root.mkdir()
    again.cli("replay", tmp_path / "run.zip")
    assert again.run(new=True).run.manifest.arms["agent"].config_hash == first.config_hash
    assert [attempt.grade for attempt in again.attempts()] == ["resolved"]


def entry_of(repo, **arm):
    repo.configure(arms={"agent": {"harness": "codex", **arm}})
    config = repo.project.config
    return arm_entry(resolve_arm(config, "agent", config.arms["agent"], check_keys=False))


def test_the_content_is_part_of_the_identity_and_secrets_are_not_stored(repo):
    start(repo, {"AGENTS.md": "one"})
    server = {"command": "serve --quiet", "env": {"API_TOKEN": "token-0123456789"}}
    entries = [
        entry_of(repo),
        entry_of(repo, instructions="none"),
        entry_of(repo, mcp={"a": server}),
    ]
    entries.append(entry_of(repo, instructions="working-tree"))
    repo.write({"AGENTS.md": "two"})
    entries.append(entry_of(repo, instructions="working-tree"))
    assert len({entry.config_hash for entry in entries}) == 5
    assert entries[2].settings.mcp["a"].args == ("--quiet",)
    assert "0123456789" not in entries[2].model_dump_json()


@pytest.mark.parametrize(
    "arm, message",
    [
        ({"instructions": "mian"}, "'mian' is not a revision"),
        ({"instructions": "AGENTS.md"}, "write `files: {AGENTS.md: AGENTS.md}`"),
        ({"files": {"~/project/a": "AGENTS.md"}}, "not a path in the workspace or"),
        ({"files": {"~other/a": "AGENTS.md"}}, "not a path in the workspace or"),
        ({"files": {"~/.codex/config.toml": "AGENTS.md"}}, "that fairtrial writes for codex"),
        ({"instructions": "HEAD", "omit_section": "AGENTS.md#Tests"}, "no section called 'Tests'"),
        (
            {"files": {"A.md": "fairtrial.yaml"}, "omit_section": "A.md#A"},
            "Divide it into sections",
        ),
        ({"omit_section": "AGENTS.md#A"}, "not among the arm's instructions"),
        ({"mcp": {"a": "https://mcp.example.com/x"}}, "network: [mcp.example.com]"),
        (
            {"mcp": {"a": "http://mcp.test/x"}, "envelope": {"network": ["mcp.test:443"]}},
            "does not let it reach",
        ),
        ({"mcp": {"a": {"args": ["x"]}}}, "needs either a command or a URL"),
        ({"mcp": {"a b": "serve"}}, "cannot be part of a tool's name"),
        (
            {"mcp": {"a": {"command": "x", "env": {"K": {"from_env": "OPENAI_API_KEY"}}}}},
            "would show",
        ),
        *(
            ({"harness": harness, "model": "m", "mcp": {"a": "serve"}}, "cannot honour `mcp`")
            for harness in ("aider", "mini-swe-agent", "pi")
        ),
        *(
            ({"harness": harness, "model": "m", "instructions": "HEAD"}, "honour `instructions`")
            for harness in ("aider", "mini-swe-agent")
        ),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_its_line(repo, arm, message):
    start(repo, {"AGENTS.md": "## A\n## B\n"})
    with pytest.raises(FairtrialError) as error:
        entry_of(repo, **arm)
    assert message in str(error.value)
    assert "fairtrial.yaml" in str(error.value)
