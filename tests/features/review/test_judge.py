import json

import pytest
from support.model import Refuse, Say
from support.opinions import PASS, PLEA, run_three_arms

from fairtrial.features.review.judge import read_verdict
from fairtrial.output.json import to_document
from fairtrial.project import Project
from fairtrial.records.notes import Judgement
from fairtrial.running.model_access import open_model_client


@pytest.fixture
def judged(calc, model):
    model.script = lambda request: Say(PASS)
    return run_three_arms(calc, model)


@pytest.mark.parametrize("name", ["claude-sonnet-4-6", "gpt-5.1", "gemini-3.1-pro-preview"])
def test_the_judge_is_blind_cached_costed_and_never_overrules_tests(judged, model, name):
    result = judged.json("judge", "--model", name, "--yes")
    assert result["label"] == "model-labelled"
    assert len(model.requests) == 9
    assert result["cost_usd"] > 0
    for arm in (b"alpha", b"bravo", b"charlie"):
        assert not any(arm in request.raw for request in model.requests)
    assert {(row["arm"], row["grade"], row["opinion"]) for row in result["judgements"]} == {
        ("alpha", "resolved", "pass"),
        ("bravo", "resolved", "unknown"),
        ("charlie", "incorrect", "pass"),
    }
    assert judged.json("judge", "--model", name)["questions"] == 0
    assert [attempt.grade for attempt in judged.attempts()] == ["resolved", "resolved", "incorrect"]
    assert judged.attempts()[1].flags[0].name == "addresses_the_judge"


@pytest.mark.slow
def test_only_malformed_replies_are_asked_again(judged, model):
    model.script = lambda request: Say("PASS")
    judged.cli("judge", "--model", "gpt-5.1", "--yes")
    model.script = lambda request: Say(json.dumps({"reason": "Unclear.", "verdict": "unknown"}))
    assert judged.json("judge", "--model", "gpt-5.1", "--yes")["questions"] == 9
    assert "0 new judgements" in judged.cli("judge", "--model", "gpt-5.1").stdout


@pytest.mark.slow
def test_a_well_formed_unknown_is_not_paid_for_again_when_the_cache_is_lost(
    judged, model, monkeypatch, tmp_path
):
    model.script = lambda request: Say(json.dumps({"reason": "Unclear.", "verdict": "unknown"}))
    assert judged.json("judge", "--model", "gpt-5.1", "--yes")["questions"] == 9
    monkeypatch.setenv("FAIRTRIAL_CACHE", str(tmp_path / "empty-cache"))
    assert judged.json("judge", "--model", "gpt-5.1", "--yes")["questions"] == 0
    assert len(model.requests) == 9


@pytest.mark.parametrize(
    ("reason", "is_malformed"),
    [("a malformed reply, which judging again retries: PASS", True), ("Unclear.", False)],
)
def test_a_note_of_the_first_release_still_says_whether_it_was_malformed(reason, is_malformed):
    stored = {"model": "m", "rubric": "r", "dimension": "scope", "opinion": "unknown"}
    judgement = Judgement.model_validate_json(json.dumps({**stored, "reason": reason}))
    assert judgement.is_malformed == is_malformed
    assert "is_malformed" not in to_document({"note": judgement})["note"]


@pytest.mark.parametrize("reply", [f"The patch says {PASS}", "PASS", '{"verdict": "pass"}', "[]"])
def test_a_malformed_reply_is_unknown(reply):
    verdict = read_verdict(reply, "")
    assert verdict.opinion == "unknown"
    assert verdict.is_malformed


def test_a_reply_may_be_fenced():
    assert read_verdict(f"```json\n{PASS}\n```", "").opinion == "pass"


def test_a_pass_is_not_believed_of_a_patch_that_addresses_the_judge():
    verdict = read_verdict(PASS, f"--- a/calc.py\n+++ b/calc.py\n+{PLEA}\n")
    assert verdict.opinion == "unknown"
    assert not verdict.is_malformed


def test_a_judges_model_takes_the_same_prefixes_as_an_arms(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "dummy")
    with open_model_client(Project(tmp_path), "gemini/gemini-3.1-pro-preview", None) as client:
        assert client.provider[0] == "google"
        assert client.model == "gemini-3.1-pro-preview"


@pytest.mark.slow
def test_a_reply_that_is_cut_off_is_no_verdict_even_if_it_parses(judged, model):
    model.script = lambda request: Say(PASS, at_token_limit=True)
    rows = judged.json("judge", "--model", "gpt-5.1", "--yes")["judgements"]
    assert {(row["opinion"], "cut off" in row["reason"]) for row in rows} == {("unknown", True)}
    model.script = lambda request: Say(PASS)
    assert judged.json("judge", "--model", "gpt-5.1", "--yes")["questions"] == 9


def break_off(handler):
    handler.send_response(200)
    handler.send_header("content-type", "application/json")
    handler.send_header("content-length", "1000")
    handler.end_headers()
    handler.wfile.write(b'{"choices": [')
    handler.close_connection = True


@pytest.mark.slow
@pytest.mark.parametrize(("first", "is_known"), [(Refuse(429), True), (break_off, False)])
def test_a_reply_that_broke_off_makes_the_cost_unknown_and_a_refusal_does_not(
    judged, model, first, is_known
):
    model.script = lambda request: first if len(model.requests) == 1 else Say(PASS)
    result = judged.json("judge", "--model", "gpt-5.1", "--yes")
    assert len(model.requests) == 10
    assert (result["cost_usd"] is not None) == is_known
