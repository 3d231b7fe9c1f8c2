"""An arm's usage in an Inspect log leaves out its graders and simulated users."""

import pytest
from support.imported import load
from support.outside import inspect_log, write, zipped

ARM = "openai/gpt-5"
OTHER = "google/other"


def used(tokens):
    return {"input_tokens": tokens, "output_tokens": 2 * tokens, "total_cost": tokens / 100}


def call(model, tokens, **more):
    return {"event": "model", "model": model, "output": {"usage": used(tokens)}, **more}


def span(name, kind, parent=None):
    return {"event": "span_begin", "id": name, "type": kind, "parent_id": parent}


def scoring_step(*events):
    step = {"event": "step", "type": "scorer"}
    return [step | {"action": "begin"}, *events, step | {"action": "end"}]


SELF_GRADING = [span("s", "scorer"), span("t", "tool", "s"), call(ARM, 90, span_id="t")]
# Each model's tokens, the sample's other keys, the log's, and the arm's tokens.
CASES = {
    "grades itself": ({ARM: 100}, {"events": [*SELF_GRADING, call(ARM, 10, span_id="u")]}, {}, 10),
    "old steps": ({ARM: 100}, {"events": [call(ARM, 10), *scoring_step(call(ARM, 90))]}, {}, 10),
    "only the grader's events": ({ARM: 100}, {"events": SELF_GRADING}, {}, 10),
    "scored later": ({ARM: 10}, {"events": [call(ARM, 10), *SELF_GRADING]}, {}, 10),
    "cached call": (
        {ARM: 100},
        {"events": [call(ARM, 10), call(ARM, 7, cache="read"), *SELF_GRADING]},
        {},
        10,
    ),
    "helper in a tool": (
        {ARM: 10, OTHER: 95},
        {
            "events": [
                call(ARM, 10),
                {"event": "tool", "events": [call(OTHER, 5)]},
                *scoring_step(call(OTHER, 90)),
            ]
        },
        {},
        15,
    ),
    "simulated user": (
        {ARM: 10, OTHER: 90},
        {"events": [call(OTHER, 90, role="user"), call(ARM, 10)]},
        {},
        10,
    ),
    "helper's role": ({ARM: 10, OTHER: 5}, {}, {"model_roles": {"planner": {"model": OTHER}}}, 15),
    "grader's role": (
        {ARM: 100},
        {"role_usage": {"grader": used(90)}},
        {"model_roles": {"grader": {"model": ARM}}},
        10,
    ),
    "scorer's option": ({ARM: 10, OTHER: 90}, {}, {"scorers": [{"options": {"model": OTHER}}]}, 10),
    "served under another name": ({"served/x": 10}, {}, {}, 10),
    "unexplained": ({OTHER: 90, f"{ARM}-2025-08-07": 10}, {}, {}, 10),
}


@pytest.mark.parametrize("form", ["json", "eval", "crashed"])
@pytest.mark.parametrize("case", CASES)
def test_only_the_arms_own_calls_count(case, form, tmp_path):
    totals, more, spec, tokens = CASES[case]
    usage = {model: used(count) for model, count in totals.items()}
    log = inspect_log([{"scores": {"qa": {"value": "C"}}, "model_usage": usage, **more}])
    log["eval"] |= spec
    if form == "json":
        write(tmp_path / "a.json", log)
    else:
        (sample,) = log.pop("samples")
        members = {"header.json": log, "samples/0_epoch_1.json": sample}
        if form == "eval":
            members["summaries.json"] = [{key: sample[key] for key in sample.keys() - {"events"}}]
        zipped(tmp_path / "a.eval", members)
    source = load(tmp_path)
    (trial,) = source.trials
    assert (trial.tokens_in, trial.tokens_out) == (tokens, 2 * tokens)
    assert trial.cost_usd == pytest.approx(tokens / 100)
    assert [w.code for w in source.warnings] == (["input_assumed"] if case == "unexplained" else [])
