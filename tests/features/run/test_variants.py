"""`run --against` and `run --ablate`, with an agent that sends AGENTS.md to its model."""

import json

import pytest
from support.arms import talker
from support.model import Say, runs
from support.repos import FIX_ADD

from fairtrial.records.task import Task
from fairtrial.selection.instructions import signs_of_fix

RULES = "# Rules\n\n## Style\n\nKeep each change small.\n\n## Testing\n\nAlways run the tests.\n"
MORE = "\n## Sums\n\nMind the signs of operators.\n"


@pytest.fixture
def team(calc, model):
    """A repository whose agent succeeds only if it is told to mind the signs."""
    calc.commit("Add rules", {"AGENTS.md": RULES})
    arms = {"current": talker("rules"), "candidate": talker()}
    gate = {"baseline": "current", "candidate": "candidate", "margin": "10%"}
    calc.configure(arms=arms, providers=model.providers, gate=gate)
    model.script = lambda r: runs(FIX_ADD)(r) if "signs" in json.dumps(r.body) else Say()
    return calc


@pytest.mark.slow
def test_a_change_goes_from_the_working_tree_to_a_memo(team):
    assert "is the same in HEAD and in" in team.cli("run", "--against", "HEAD", code=2).stderr
    team.write({"AGENTS.md": RULES + MORE})
    assert team.run("add", against="main", trials=2, rounds=1).remaining == 2
    assert team.cli("run", "--yes").stdout.endswith("Next: fairtrial gate\n")
    grades = {(attempt.arm, attempt.grade) for attempt in team.attempts()}
    assert grades == {("old-instructions", "no_change"), ("new-instructions", "resolved")}
    decision = team.json("gate", code=3)
    assert (decision["set_after_results"], decision["bar"]["margin"]) == (False, "10%")
    assert "same_requests" not in decision["warning_codes"]
    memo = team.read(".fairtrial/decision.md")
    assert memo.startswith("# Should new-instructions replace old-instructions?")
    assert "| AGENTS.md | sent in 2 of 2 | sent in 2 of 2 |" in memo


def test_a_change_that_the_harness_never_reads_has_tested_nothing(team):
    team.write({"CLAUDE.md": MORE})
    team.run("add", against="main")
    decision = team.json("gate", code=3)
    assert "same_requests" in decision["warning_codes"]
    assert decision["summary"]["what_to_do"].startswith("Decide nothing")
    assert decision["comparison"]["setup_use"]["new-instructions"]["instructions"]["CLAUDE.md"] == 0


@pytest.mark.slow
def test_a_task_whose_fix_is_in_the_instructions_is_flagged_for_every_arm(team):
    team.write({"AGENTS.md": RULES + "Louder text comes from `return text.upper()`.\n"})
    found = team.json("run", "--against", "main", "--yes")
    assert "instructions_have_fix" in found["warning_codes"]
    assert {attempt.task for attempt in team.attempts()} == {team.task("add").id}
    team.run("shout", against="main", flagged=True)
    assert len(team.attempts()) == 2
    assert "may favour that arm" in " ".join(team.json("compare")["warnings"])


PATCH = b"""--- a/shop.py
+++ b/shop.py
+def net_price(item):
+def format(item):
+def tax_rate(item):
--- a/AGENTS.md
+++ b/AGENTS.md
+Prices are kept in cents, and never as floating-point numbers.
"""


@pytest.mark.parametrize(
    "text, is_found",
    [
        ("Use `net_price` for totals.", True),
        ("Prices are kept in cents, and never as floating-point numbers.", True),
        ("Always format your code.", False),
        ("`tax_rate` is the base's.", False),
        ("Use `net_prices`.", False),
    ],
)
def test_what_counts_as_a_sign_of_the_fix(calc, text, is_found):
    task = Task(calc.task("add").facts, "Add prices.", b"", PATCH)
    signs = signs_of_fix(task, [("AGENTS.md", text)], lambda found: found == "tax_rate")
    assert bool(list(signs)) == is_found


@pytest.mark.slow
def test_each_section_is_left_out_in_turn_at_a_level_that_allows_for_them_all(team):
    team.write({"AGENTS.md": RULES + MORE})
    found = team.json("run", "--ablate", "AGENTS.md", "--tasks", team.task("add").id, "--yes")
    gaps = {each["candidate"]["name"]: each["difference"] for each in found["ablation"]}
    assert {name: gap["value"] for name, gap in gaps.items()} == {
        "without-style": 0,
        "without-testing": 0,
        "without-sums": -1,
    }
    assert [gap["level"] for gap in gaps.values()] == pytest.approx([1 - 0.05 / 3] * 3)
    assert "What each section does" in team.cli("report").stdout
    assert "one of: AGENTS.md" in team.cli("run", "--ablate", "AGENT.md", code=2).stderr
