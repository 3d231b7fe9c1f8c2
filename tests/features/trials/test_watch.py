"""Watching a run from another terminal."""

import subprocess
import threading
import time

from support.arms import talker
from support.model import Say
from support.repos import COMMAND, FIX_ADD


def test_a_trial_under_way_is_listed_and_can_be_followed(calc, model, monkeypatch):
    monkeypatch.setenv("OUR_TOKEN", "token-0123456789")
    arm = talker(env={"TOKEN": {"from_env": "OUR_TOKEN"}})
    calc.configure(arms={"agent": arm}, providers=model.providers)
    may_go_on = threading.Event()

    def script(request):
        if request.results:
            may_go_on.wait(60)
        replies = [
            Say("Looking.", shell="echo token-0123456789"),
            Say(shell=FIX_ADD),
            Say("All done."),
        ]
        return replies[request.results]

    model.script = script
    running = threading.Thread(target=calc.run, args=["add"])
    running.start()
    try:
        while len(model.requests) < 2 and running.is_alive():
            time.sleep(0.05)
        (trial,) = calc.json("trials")["under_way"]
        assert (trial["turns"], trial["last_action"]) == (1, "bash: echo REDACTED")
        assert trial["cost_usd"] > 0
        command = [*COMMAND, "trials", "show", "--follow"]
        follower = subprocess.Popen(command, cwd=calc.root, stdout=subprocess.PIPE, text=True)
        assert any("1. Looking." in line for line in follower.stdout)
    finally:
        may_go_on.set()
        running.join()
    rest = follower.stdout.read()
    assert follower.wait() == 0
    assert rest.count("> bash:") == 2 and "3. All done." in rest and "ended as resolved" in rest
    assert not list(calc.root.glob(".fairtrial/runs/**/latest-steps.json"))


def test_a_run_that_was_killed_has_no_trial_under_way(calc):
    calc.attempt(FIX_ADD)
    run = calc.project.runs.find()
    run.ledger.put(calc.attempts()[0].replace(trial=2, grading=None, ending=None), "running")
    assert calc.json("trials")["under_way"] == []
    assert "no trial is under way" in calc.cli("trials", "show", "-f", code=2).stderr
