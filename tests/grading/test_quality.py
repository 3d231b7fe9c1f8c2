"""What a reviewer would notice in a patch. None of it changes a grade."""

import pytest
from support.repos import FIX_ADD
from support.trees import changes, tree

from fairtrial.grading.quality.endings import claims_success, tool_failure
from fairtrial.grading.quality.strays import stray_files
from fairtrial.records.transcript import Step, ToolCall, Transcript

OWN_TEST = "printf 'from calc import add\\ndef test_own():\\n    assert {}\\n' >tests/test_own.py"


@pytest.mark.parametrize(
    "patch, strays",
    [
        ({"src/a.py.orig": "x", "run.log": "x"}, ["run.log", "src/a.py.orig"]),
        ({"reproduce.py": "x", "FIX_SUMMARY.md": "x"}, ["FIX_SUMMARY.md", "reproduce.py"]),
        ({"src/debug.py": "x", "docs/notes.md": "x", "CHANGELOG.md": "x"}, []),
        ({"tests/data/server.log": "x", "conftest.py": "x"}, []),
        ({"helper.py": "x", "src/a.py": "import helper"}, []),
    ],
)
def test_stray_files(patch, strays):
    assert stray_files(tree({"src/a.py": "", "setup.py": ""}), changes(patch), "") == strays


@pytest.mark.parametrize(
    "message, claims",
    [
        ("I've fixed the bug, and all tests pass.", True),
        ("Done.", True),
        ("I added a check, but could not fix the crash.", False),
        ("The issue is not yet resolved.", False),
        ("Let me look at the parser.", False),
        ("Not all tests pass.", False),
        ("I was not able to fix this. I added a failing test.", False),
        ("12 tests passed, 3 failed. The bug remains.", False),
        ("I updated parser.py, but it does not work yet.", False),
        ("Fixed the bug. I couldn't find any other callers.", True),
        (" ", None),
    ],
)
def test_a_claim_of_success_is_read_from_the_last_message(message, claims):
    steps = [Step("user", "Say done when it is fixed."), Step("agent", message)]
    assert claims_success(Transcript(steps=steps)) is claims


@pytest.mark.parametrize(
    "results, failed",
    [
        (["ok"] * 5 + ["Error: unknown tool: edit"] * 3, True),
        (["Error: unknown tool: edit"] * 3 + ["ok"] * 5, False),
        (["Error: 1 test failed"] * 5, False),
        ([], False),
    ],
)
def test_only_a_refused_call_is_a_tool_failure(results, failed):
    calls = [ToolCall("1", "edit", {}, result) for result in results]
    assert bool(tool_failure(Transcript(steps=[Step("agent", "", calls=calls)]))) == failed


def test_agents_that_all_pass_are_told_apart(calc):
    padding = 'for n in $(seq 20); do echo "unused_$n = $n  # XXX"; done >>src/calc/__init__.py'
    commands = {
        "tidy": f"{FIX_ADD}; {OWN_TEST.format('add(1, 2) == 3')}",
        "sloppy": f"{FIX_ADD}; {OWN_TEST.format('add(0, 0) == 0')}; {padding}; echo 1 >debug.py",
        "untested": FIX_ADD,
    }
    arms = {name: {"command": command} for name, command in commands.items()}
    # The reference fails the second command too, so that one does not count.
    calc.configure(arms=arms, lint=["! grep -r XXX src", "false"])
    calc.run("add")
    assert {attempt.grade for attempt in calc.attempts()} == {"resolved"}
    measures = ("lint", "own_tests", "oversized", "stray_files")
    found = {
        arm["name"]: [arm["quality"][measure]["value"] for measure in measures]
        for arm in calc.json("report")["arms"]
    }
    assert found == {"tidy": [0, 1, 0, 0], "sloppy": [1, 0, 1, 1], "untested": [0, 0, 0, 0]}
    paired = calc.json("compare", "--baseline", "tidy", "--candidate", "sloppy")["quality"]
    assert paired["lint"]["difference"]["value"] == 1
