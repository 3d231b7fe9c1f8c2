import os
import pty
import subprocess

import pytest
from support.model import Say
from support.opinions import PASS, run_three_arms
from support.repos import COMMAND


@pytest.fixture
def judged(calc, model):
    model.script = lambda request: Say(PASS)
    return run_three_arms(calc, model)


@pytest.mark.slow
def test_review_in_a_terminal_hides_the_arm_and_resumes(judged):
    terminal, child_end = pty.openpty()
    dialogue = [("[q]uit", "x"), ("[q]uit", "r"), ("Enter", "too terse"), ("[q]uit", "q")]
    screen = ""
    with subprocess.Popen(
        [*COMMAND, "review"], cwd=judged.root, stdin=child_end, stdout=child_end, stderr=child_end
    ) as process:
        for question, answer in dialogue:
            output = ""
            while question not in output:
                output += os.read(terminal, 1 << 16).decode()
            screen += output
            os.write(terminal, f"{answer}\n".encode())
    assert process.returncode == 0
    assert "a + b" in screen
    assert "alpha" not in screen
    assert "bravo" not in screen
    assert judged.json("review", stdin="r\n\n") == {"schema": 1, "done": 2, "remaining": 0}


@pytest.mark.slow
def test_reviews_feed_the_scorecard_and_the_gate(judged):
    judged.cli("review", stdin="r\n\nr\n\n")
    judged.cli("review", "--failures", stdin="4\n")
    judged.cli("judge", "--model", "gpt-5.1", "--yes")
    alpha, _, charlie = judged.json("report")["arms"]
    assert alpha["review"]["acceptance_rate"]["value"] == 0
    assert alpha["review"]["seconds_per_patch"]["value"] > 0
    assert alpha["judge"]["compared"] == 1
    assert alpha["judge"]["agreement"]["value"] == 0
    assert charlie["causes"] == {"gave up": 1}
    assert "by hand takes your team 45.0 min" in judged.cli("report").stdout
    criteria = "{baseline: charlie, candidate: alpha, require: nothing, min_acceptance_rate: 99%}"
    judged.write({"criteria.yaml": criteria})
    judged.cli("gate", "--bar", "criteria.yaml", code=1)


@pytest.mark.slow
def test_references_give_a_baseline_and_an_answer_can_be_revised(judged):
    done = judged.cli("review", "--with-references", stdin="r\n\nb\na\n\na\n\na\n\n")
    assert "3 of 3" in done.stdout
    assert "reference" not in done.stdout
    report = judged.json("report")
    assert report["reference_acceptance_rate"]["value"] == 1
    assert [arm["review"]["acceptance_rate"]["value"] for arm in report["arms"][:2]] == [1, 1]
    judged.cli("review", "--revise", stdin="r\n\nr\n\n")
    report = judged.json("report")
    assert [arm["review"]["acceptance_rate"]["value"] for arm in report["arms"][:2]] == [0, 0]
