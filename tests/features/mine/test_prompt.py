"""Prompts, and the flags of those that are unfair."""

import dataclasses
from datetime import datetime

import pytest
from support.mining import REPORT, MemoryTree
from support.model import Say
from support.repos import SOURCE, fix_add, start

from fairtrial.features.mine.candidates import Change
from fairtrial.features.mine.prompts.cleaning import clean
from fairtrial.features.mine.prompts.prompt import guess_category, manual_text, write_prompt
from fairtrial.features.mine.prompts.requirements import RequirementFinder
from fairtrial.git import Commit
from fairtrial.languages.registry import language_named
from fairtrial.selection.fairness import fairness_flags, is_thin


def flags(task):
    return {flag.name: flag.evidence for flag in fairness_flags(task)}


def test_names_and_wording_that_tests_need_are_stated_and_flagged_if_taken_out(repo):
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
    assert task.prompt.endswith('- "no whole number"')
    assert not flags(task)
    edited = dataclasses.replace(task, prompt=task.prompt.replace("no whole number", "none"))
    assert flags(edited) == {
        "unstated_wording": 'the tests expect this new text: "no whole number"'
    }
    assert task.prompt_kind == "enriched"

    repo.configure(arms={"best": {"harness": "reference"}})
    prompt = repo.project.suite.folder(task.id) / "prompt.md"
    prompt.write_text(edited.prompt)
    assert "1 unstated_wording" in repo.cli("run", code=2).stderr
    prompt.write_text(f'{edited.prompt}\n\nThe error says "no whole number".')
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
    if flag == "thin_prompt":
        assert f"`fairtrial tasks accept {task.id}`" in flags(calc.task("add"))[flag]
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


@pytest.mark.parametrize(
    ("text", "tidy"),
    [
        ("Fix it - by [@a](https://x.org/a) in [#4](https://x.org/a/b/pull/4)", "Fix it"),
        ("Fix it ([#4](https://x.org/4)). Thanks to Ann for the report.", "Fix it."),
        ("Fix it (thanks @ann)", "Fix it"),
        ("Fix it (`#4`_, ann)\n.. _#4: https://x.org/a/b/pull/4", "Fix it"),
        ("Fix it ([#4])\n\n[#4]: https://x.org/a/b/pull/4", "Fix it"),
        ("Fix it (#4, @ann)", "Fix it"),
        ("Fix it (#4, GH-5)", "Fix it"),
        ("Fix it (#4 follow-up)", "Fix it"),
        ("Fix it ([#4])\n\n[#4]: https://x.org/ticket/4", "Fix it"),
        ("Fix it (`#4`_)\n.. _#4: https://x.org/+bug/4", "Fix it"),
        ("Fix it (see #4, Windows only)", "Fix it (Windows only)"),
        ("Obey [1].\n\n[1]: https://x.org/info/72", "Obey [1].\n\n[1]: https://x.org/info/72"),
        ("Fix it.\n\nThanks!", "Fix it."),
        ("It is faster, thanks to a cache.", "It is faster, thanks to a cache."),
        ("Issue 1070: Add it", "Add it"),
        ("Issue #12: Add it", "Add it"),
        ("Fix it.\n\nRelated: #3, #4", "Fix it."),
        ("Add tests (#4 followup)", "Add tests"),
        ("See [the guide](../guide.md) and [its list][docs].", "See the guide and its list."),
        ("`rows[i](x)` and grid[a][b] stay", "`rows[i](x)` and grid[a][b] stay"),
        ("Thanks! Sums are wrong.", "Sums are wrong."),
        (
            "Those wrapped by @cache lose grid [row][col]",
            "Those wrapped by @cache lose grid [row][col]",
        ),
        ("Decorate with @cached", "Decorate with @cached"),
        ('Revert "Go"\n\nThis reverts commit 196acd2325ff.', 'Revert "Go"'),
    ],
)
def test_cleaning_leaves_no_remains_of_links_or_thanks(text, tidy):
    assert clean(text) == tidy


def prompt_of(message, before, after):
    base, changes = MemoryTree(before), MemoryTree(after).files
    finder = RequirementFinder(language_named("python"), base, changes)
    change = Change(Commit("a" * 40, (), "", datetime.now(), message), None)
    return write_prompt(change, (), "", finder, [], manual_text(base, changes, finder))[0]


def test_a_squashed_message_loses_its_bullets_and_chores():
    message = (
        "fix(db): page the list of environments\n\n* fix: page the list of environments\n\n"
        "* Count rows from the first page on\n\n* chore(deps): bump a driver\n\n* (fix) linting"
    )
    expected = "fix(db): page the list of environments\n\nCount rows from the first page on"
    assert prompt_of(message, {}, {}) == expected


CUT = """\
def cut(text):
    \"""Return the text up to its first full stop, or all of it if there is none.

    Equivalent to:
    return text.partition(".")[0]
    \"""
    return text.partition(".")[0]
"""


def test_a_new_functions_docstring_is_in_the_prompt_without_the_fix_that_it_quotes():
    prompt = prompt_of("Add cut()", {}, {"a.py": CUT, "tests/test_a.py": "cut('a')"})
    assert "up to its first full stop" in prompt
    assert "partition" not in prompt
    assert not is_thin(prompt)


@pytest.mark.parametrize("message", ["Fix cut()", REPORT])
def test_the_manual_completes_a_prompt_that_has_no_ticket(message):
    page = {"docs/use.md": "A text with no full stop is now returned whole, and not empty.\n"}
    assert "returned whole" in prompt_of(message, {}, page)


def test_the_settings_of_a_code_host_are_no_manual():
    workflow = {".github/workflows/ci.yml": "python: [3.9, 3.10, 3.11, 3.12, 3.13, 3.14]\n"}
    assert prompt_of("Drop an old Python", {}, workflow) == "Drop an old Python"


def test_lists_of_names_and_wording_do_not_keep_a_prompt_from_being_thin():
    text = "'this is a long message of very many different words, all new'"
    prompt = prompt_of("Fix it", {}, {"a.py": f"print({text})", "tests/test_a.py": f"f({text})"})
    assert "very many different words" in prompt
    assert is_thin(prompt)


@pytest.mark.parametrize(
    "prompt, thin",
    [
        ("Address review comments", True),
        ("修复了一个小的错误", True),
        ("レビューコメントに対応しました", True),
        ("见 https://example.org/用户注册时如果邮箱已经存在应该返回错误", True),
        ("用户注册时如果邮箱已经存在就应该返回错误而不是崩溃", False),
        ("登録済みのメールアドレスで登録するとエラーを返すようにする", False),
    ],
)
def test_words_are_counted_in_languages_that_have_no_spaces(prompt, thin):
    assert is_thin(prompt) == thin
