"""One arm over several runs."""

import pytest
from support.arms import talker
from support.model import USAGE, Say, runs
from support.repos import FIX_ADD

from fairtrial.features.history.changes import _prompt_changes, _token_cost_changes, _tool_changes
from fairtrial.features.results.source import Trial
from fairtrial.records.transcript import Step, Transcript


@pytest.mark.slow
def test_a_fall_and_a_rise_in_cost_fire_the_alarm_beside_what_changed(calc, model):
    calc.configure(arms={"current": talker()}, providers=model.providers)
    model.script = runs(FIX_ADD)
    calc.run("add", trials=8)
    calc.run(trials=1, new=True)
    steady = calc.json("history", "Current")
    assert (steady["alarms"], steady["tasks"]) == ([], [calc.task("add").id])
    assert [run["resolve_rate"]["value"] for run in steady["runs"]] == [1, 1]
    assert not steady["runs"][1]["changes"]

    model.script = lambda request: Say(model="claude-sonnet-4-5", usage=USAGE | {"output": 9000})
    calc.run("add", trials=9, new=True)
    found = calc.json("history", "current", code=1)
    assert [alarm["measure"] for alarm in found["alarms"]] == ["resolve_rate", "cost"]
    change = {"what": "served model", "detail": "claude-sonnet-4-6 → claude-sonnet-4-5"}
    served, token_cost = found["runs"][-1]["changes"]
    assert (served, token_cost["what"]) == (change, "cost of a million tokens")
    text = calc.cli("history", "current", code=1).stdout
    assert text.startswith("Alarm: current resolves fewer tasks than it used to")
    assert "only one run" in calc.cli("history", "current", "--since", "3").stdout
    assert "Did you mean 'current'" in calc.cli("history", "curent", code=2).stderr


@pytest.mark.parametrize(
    "cost, tokens, change",
    [
        (2.0, 500_000, "$2.00 → $4.00"),
        (0.5, 500_000, "$2.00 → $1.00"),
        (1.1, 500_000, None),
        (2.0, 1_000_000, None),
        (None, 500_000, None),
        (0.0, 0, None),
    ],
    ids=["dearer", "cheaper", "about the same", "more tokens", "unknown", "no model"],
)
def test_a_new_price_is_told_from_more_tokens(cost, tokens, change):
    old = Trial("a", "one", 1, True, cost_usd=1.0, tokens_in=500_000, tokens_out=0)
    new = old._replace(cost_usd=cost, tokens_in=tokens)
    found = [each.detail.partition(":")[0] for each in _token_cost_changes([old], [new])]
    assert found == ([change] if change else [])


def transcripts(text, tools=()):
    prompts = (f"{text}\nRecent commit: {subject}" for subject in ("Fix a", "Add b"))
    return [Transcript(steps=[Step("system", prompt)], tools=list(tools)) for prompt in prompts]


def test_a_changed_line_or_tool_is_found_and_a_date_or_an_id_is_not():
    old = transcripts("Today is Mon Dec 28 2026, 2026-12-28.\nIn /tmp/4f9a81c2\nUse 100 words.")
    new = transcripts("Today is Tue Jan 5 2027, 2027-01-05.\nIn /tmp/77b0e3d1\nUse 100 words.")
    assert not list(_prompt_changes(old, new))
    (change,) = _prompt_changes(transcripts("Use 100 words."), transcripts("Use 25 words."))
    assert change.detail == '1 line added and 1 removed, such as "Use 25 words."'
    before = transcripts("", [{"name": "Read"}, {"name": "Bash", "description": "Run"}])
    after = transcripts("", [{"name": "Edit"}, {"name": "Bash", "description": "Run it"}])
    assert next(_tool_changes(before, after)).detail == "added Edit; removed Read; changed Bash"


@pytest.mark.slow
def test_an_agent_that_starts_to_run_out_of_memory_fires_the_alarm(calc):
    hungry = {"command": "head -c 400M /dev/zero | tail", "envelope": {"memory": "64MiB"}}
    for arm in ({"command": FIX_ADD}, hungry):
        calc.configure(arms={"current": arm})
        calc.run("add", trials=9, new=True)
    assert [each["measure"] for each in calc.json("history", "current", code=1)["alarms"]] == [
        "resolve_rate"
    ]
