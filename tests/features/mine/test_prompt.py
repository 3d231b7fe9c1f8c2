"""Prompts, and the flags of those that are unfair."""

import pytest
from support.mining import REPORT
from support.model import Say
from support.repos import SOURCE, fix_add, start

from fairtrial.features.mine.prompt import clean, guess_category
from fairtrial.selection.fairness import fairness_flags


def flags(task):
    return {flag.name: flag.evidence for flag in fairness_flags(task)}


def test_names_that_tests_need_are_stated_and_wording_that_is_not_is_flagged(repo):
    start(repo)
    source = (
        SOURCE
        + """

def _digits(text):
    return text.isdigit()


def parse(text, *, base=10):
    if not _digits(text):
        raise ValueError(f"{text} holds no whole number")
    return int(text, base)
"""
    )
    tests = """\
import pytest
from calc import parse


def test_parse_refuses():
    with pytest.raises(ValueError, match="no whole number"):
        parse("x")
"""
    message = (
        "Read numbers from text, and refuse any text that is not one\n\nAdds test_parse_refuses."
    )
    repo.commit(message, {"src/calc/__init__.py": source, "tests/test_parse.py": tests})
    (task,) = repo.mine().tasks
    assert "`def parse(text, *, base=10)` in `src/calc/__init__.py`" in task.prompt
    assert not any(word in task.prompt for word in ("_digits", "int(text", "test_parse"))
    assert flags(task) == {"unstated_wording": '"no whole number"'}
    assert task.prompt_kind == "enriched"

    repo.configure(arms={"best": {"harness": "reference"}})
    assert "1 unstated_wording" in repo.cli("run", code=2).stderr
    prompt = repo.project.suite.folder(task.id) / "prompt.md"
    prompt.write_text(f'{task.prompt}\n\nThe error says "no whole number".')
    repo.configure(arms={"best": {"harness": "reference"}}, tests={"env": {"MODE": "test"}})
    (again,) = repo.mine().tasks
    assert flags(again) == {}
    assert again.prompt_kind == "edited"
    assert again.facts.environment.variables == {"MODE": "test"}
    assert repo.run().ran == 1


@pytest.mark.parametrize(
    "prompt, flag",
    [
        ("Fix add (#12)", "thin_prompt"),
        (f"{REPORT} Write `return a + b  # add` there.", "prompt_has_fix"),
    ],
)
def test_a_flagged_task_is_left_out_until_it_is_accepted(calc, prompt, flag):
    task = calc.task("add")
    (calc.project.suite.folder(task.id) / "prompt.md").write_text(prompt)
    calc.configure(arms={"idle": {"harness": "noop"}})
    assert f"1 flagged task (1 {flag})" in calc.cli("run").stderr
    assert len(calc.attempts()) == 1
    calc.cli("tasks", "accept", task.id)
    calc.mine()
    assert calc.run().ran == 2


def test_trailers_and_links_to_the_fix_are_stripped():
    text = (
        "Fix it (#4)\n\nFixes #3. See https://example.org/a/b/pull/4/files\nColour #123456a, "
        "{pr}`4`\n\nCo-authored-by: x <y@z>"
    )
    assert " ".join(clean(text).split()) == "Fix it Colour #123456a,"


def test_colours_and_code_survive_cleaning():
    text = "Group-by #333333, since #12, keeps `<!-- it -->`."
    assert clean(text) == "Group-by #333333, since an earlier change, keeps `<!-- it -->`."


def test_a_model_rewrites_a_thin_prompt_without_seeing_the_fix(calc, model):
    task = calc.task("add")
    (calc.project.suite.folder(task.id) / "prompt.md").write_text("Fix add")
    calc.configure(arms={"best": {"harness": "reference"}}, providers=model.providers)
    model.script = lambda request: Say(REPORT)
    rewritten = calc.json("tasks", "rewrite", "--model", "claude-sonnet-4-6", "--yes")
    assert [(t["prompt"], t["prompt_kind"], t["flags"]) for t in rewritten["tasks"]] == [
        (REPORT, "model-written", [])
    ]
    assert rewritten["cost_usd"] > 0
    assert b"a + b" not in model.requests[0].raw
    calc.run()
    assert calc.json("report")["arms"][0]["prompt_kinds"].keys() == {"history", "model-written"}


@pytest.mark.parametrize(
    "title, prompt, labels, category",
    [
        ("Fix the sum", "", ["type: enhancement"], "feature"),
        ("perf(sum): fix the loop", "", [], "performance"),
        ("Add a fix for sums", "", [], "feature"),
        ("Rename sum", "It was broken.", [], "refactor"),
        ("Sums", "It was Broken.", [], "bugfix"),
        ("Prefix sums", "", [], "other"),
    ],
)
def test_labels_come_before_a_prefix_and_then_the_first_telling_word(
    title, prompt, labels, category
):
    assert guess_category(title, prompt, labels) == category


def test_a_script_that_is_named_like_a_changelog_stays_out_of_the_prompt(repo):
    start(repo, {"bin/history": "#!/bin/sh\n"})
    script = "#!/bin/sh\necho the list of past sums\n"
    fix_add(
        repo, files={"bin/history": script, "HISTORY": "Sums of two numbers are right again.\n"}
    )
    (task,) = repo.mine().tasks
    assert "right again" in task.prompt
    assert "past sums" not in task.prompt
