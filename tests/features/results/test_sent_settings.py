"""What the requests really carried, and what came back, is compared and warned about."""

import json

from support.arms import MODEL
from support.model import USAGE, Say

from fairtrial.features.results.warnings import arm_warnings
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import Attempt, Metering
from fairtrial.records.base import now
from fairtrial.running.run_progress import RunProgress

ASK = """python -c 'import os, sys, urllib.request as web
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
web.urlopen(web.Request(url, os.environ["BODY"].encode(), headers))'"""
SMALL = "claude-haiku-4-5"


def test_a_harness_that_limits_one_model_more_is_not_said_to_keep_all_else_fixed(calc, model):
    bodies = {
        name: json.dumps({"model": name, "max_tokens": limit, "messages": []})
        for name, limit in {MODEL: 4096, SMALL: 64_000}.items()
    }
    choice = f"case $MODEL in {MODEL}) BODY='{bodies[MODEL]}';; *) BODY='{bodies[SMALL]}';; esac"
    arms = {name: {"command": f"{choice}; export BODY; {ASK}", "model": name} for name in bodies}
    refusal = {"model": SMALL, "content": [], "stop_reason": "refusal"}
    refusal["usage"] = {"input_tokens": USAGE["input"], "output_tokens": 1}
    model.script = lambda request: (
        Say(at_token_limit=True)
        if request.model == MODEL
        else lambda handler: handler._send(200, json.dumps(refusal).encode())
    )
    calc.configure(arms=arms, providers=model.providers)
    calc.run("add")
    text = " ".join(calc.cli("compare", "--baseline", SMALL, "--candidate", MODEL).stdout.split())
    assert "all else fixed" not in text
    assert f"differed (output limit 64000 for {SMALL} and 4096 for {MODEL})" in text
    assert f"{MODEL} had replies cut off at the output limit in 1 of 1 trial" in text
    assert f"The model of {SMALL} refused to answer in 1 of 1 trial" in text
    report = " ".join(calc.cli("report").stdout.split())
    assert "the harness is the same, but its requests were not" in report


def test_trials_from_before_settings_were_recorded_draw_a_warning_beside_newer_ones():
    progress = RunProgress(None)
    for observed in ({"models_served": (MODEL,)}, {"output_limits_sent": ("64000",)}):
        metering = Metering(observed=observed)
        progress.add_spending(
            Attempt(arm="a", task="t", trial=1, number=1, started=now(), metering=metering)
        )
    (warning,) = arm_warnings("a", Arm(harness="aider"), progress.observed["a"])
    assert "run by an earlier fairtrial" in warning
