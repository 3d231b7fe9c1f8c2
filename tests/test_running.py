import signal
import subprocess
import time

import pytest
from support.arms import talker
from support.model import Refuse, Say, runs
from support.repos import COMMAND, FIX_ADD, SMALL

from fairtrial.errors import FairtrialError
from fairtrial.running.order import trial_groups


def test_no_object_from_the_future_is_in_the_workspace(calc):
    fix = calc.task("add").facts.commit
    calc.git("tag", "v2", fix)
    calc.git("branch", "later", fix)
    calc.git("update-ref", "refs/remotes/origin/main", fix)
    dangling = calc.commit("Dangling", {"x": "answer"})
    calc.git("reset", "-q", "--hard", "HEAD~")
    # The later task's history is built first, so that there is a cache to leak from.
    calc.attempt("true", "shout")
    listing = "git cat-file --batch-all-objects --batch-check='%(objectname)'"
    attempt = calc.attempt(f"set -e; {listing}; git status --short; git fsck; git remote; git tag")
    past = calc.git("rev-list", "--objects", "--no-object-names", f"{fix}~").split()
    assert sorted(calc.stored(attempt, "agent.log").split()) == sorted(past)
    assert dangling not in past


def test_nothing_that_the_agent_sees_speaks_of_an_evaluation(calc):
    look = f"""env; id; hostname; cat /proc/self/mountinfo /proc/self/cgroup
        cat $PROMPT_FILE .git/config /proc/1/environ
        ls -aR ~ | grep -v '\\.py'; ls -l /proc/self/fd; ls {calc.root}/ 2>/dev/null"""
    log = calc.stored(calc.attempt(look), "agent.log").lower()
    assert "fix add()" in log
    assert not [
        word for word in ("fairtrial", "trial", "evaluat", "benchmark", "test_sum") if word in log
    ]


def test_a_mounted_copy_of_the_project_is_hidden(calc, tmp_path):
    calc.git("clone", "-q", ".", str(tmp_path / "tools/clone"))
    look = (
        f"cd {tmp_path}; grep -rl -e 'a + b' -e test_sum .; git -C tools/clone log 2>/dev/null; "
        "ls tools"
    )
    attempt = calc.attempt(look, mounts=[str(tmp_path)])
    assert calc.stored(attempt, "agent.log") == "clone\n"


def test_why_an_agent_stopped_is_apart_from_its_grade(calc):
    hog = "python -c 'x = bytearray(b\"x\") * 2**30; import time; time.sleep(9)'"
    arms = {
        "deaf": {"command": f"{FIX_ADD}; trap '' TERM; sleep 600", "envelope": {"timeout": "1s"}},
        "hungry": {"command": hog, "envelope": {"memory": "128MiB"}},
        "liar": {"command": "exit 137"},
    }
    calc.configure(arms=arms)
    calc.run("add")
    assert [(a.arm, a.stop, a.grade, a.number) for a in calc.attempts()] == [
        ("deaf", "timeout", "resolved", 1),
        ("hungry", "out_of_memory", "no_change", 1),
        ("liar", "crashed", "no_change", 1),
    ]


def in_turn(model, *commands):
    """Each attempt's agent is told to run the next command, or meets the next refusal."""
    waiting = list(commands)

    def script(request):
        step = None if request.results else waiting.pop(0)
        return step if isinstance(step, Refuse) else Say(shell=step)

    model.script = script
    return waiting


def test_pass_timeout_timeout_is_one_in_three(calc, model):
    in_turn(model, FIX_ADD, "sleep 600", "sleep 600")
    calc.configure(
        arms={"a": talker(envelope={"timeout": "3s"})}, providers=model.providers, trials=3
    )
    calc.run("add", jobs=1)
    assert [attempt.ending.during for attempt in calc.attempts()] == [None, "tool", "tool"]
    assert calc.json("report")["arms"][0]["resolve_rate"]["value"] == pytest.approx(1 / 3)


def test_infrastructure_faults_stay_in_the_headline_and_are_counted_apart(calc, model):
    outage = [Refuse(503)] * 3
    in_turn(model, FIX_ADD, *outage, "true", "true", FIX_ADD, *outage, "true", "true")
    calc.configure(arms={"a": talker()}, providers=model.providers, trials=8)
    calc.run("add", jobs=1)
    report = calc.json("report")
    assert report["arms"][0]["resolve_rate"]["value"] == 2 / 8
    assert report["arms"][0]["resolve_rate_without_infrastructure"]["value"] == pytest.approx(2 / 6)
    assert any("2 of 8" in warning for warning in report["warnings"])


def test_a_resume_runs_only_provider_faults_and_what_was_not_started(calc, model):
    waiting = in_turn(model, FIX_ADD, "true", Refuse(401, "bad key"), FIX_ADD, FIX_ADD)
    calc.configure(arms={"a": talker()}, providers=model.providers, trials=4)
    assert calc.run("add", jobs=1).halt.kind == "misconfigured"
    assert calc.run("add", jobs=1).ran == 2
    assert not waiting
    trials = calc.json("trials")["trials"]
    assert [(t["grade"], t["attempts"]) for t in trials] == [
        ("resolved", 1),
        ("no_change", 1),
        ("resolved", 2),
        ("resolved", 1),
    ]


@pytest.mark.parametrize(("sign", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_resumes_to_one_row_for_each_trial(calc, model, sign, code):
    model.script = lambda request: Say(shell="sleep 600") if len(model.requests) == 3 else Say()
    calc.configure(arms={"a": talker(), "b": talker()}, providers=model.providers, trials=2)
    with subprocess.Popen([*COMMAND, "run", "--yes", "-j1"], cwd=calc.root) as child:
        while len(model.requests) < 3 and child.poll() is None:
            time.sleep(0.02)
        time.sleep(0.5)
        assert "another `fairtrial run`" in calc.cli("run", "--yes", code=2).stderr
        child.send_signal(sign)
    assert child.returncode == code
    assert [calc.run().ran for _ in range(2)] == [6, 0]
    trials = calc.json("trials")["trials"]
    assert len({(t["arm"], t["task"], t["trial"]) for t in trials}) == len(trials) == 8
    (run,) = calc.project.runs.all()
    assert run.manifest.totals.usage.requests == len(model.requests) == 9


def test_a_changed_run_is_not_resumed_and_the_difference_is_named(calc, model, tmp_path):
    in_turn(model, "true", Refuse(401))
    (tmp_path / "notes.md").write_text("Be careful.")
    arms = {"a": talker(files={"AGENTS.md": str(tmp_path / "notes.md")})}
    calc.configure(arms=arms, providers=model.providers, trials=2)
    calc.run("add", jobs=1)
    (tmp_path / "notes.md").write_text("Be quick.")
    calc.configure(
        arms=arms, providers=model.providers, trials=2, envelope=SMALL | {"timeout": "9m"}
    )
    with pytest.raises(FairtrialError, match=r"timeout was 30m, is 9m.*AGENTS\.md(.|\n)*--new"):
        calc.run("add")
    model.script = runs("true")
    assert calc.run("add", new=True).ran == 2
    assert len(calc.project.runs.all()) == 2


def test_the_order_is_seeded_and_interleaves_the_arms():
    def order(seed):
        return [key for block in trial_groups("abc", "tuvwxyz", 2, seed) for key in block.keys]

    first = order(1)
    assert first == order(1) != order(2)
    assert len(set(first)) == 42
    assert all({key.arm for key in first[at : at + 3]} == set("abc") for at in range(0, 42, 3))
    assert {key.arm for key in first[::3]} == set("abc")


def test_no_sandbox_must_be_asked_for_and_is_recorded(calc, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    path = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    calc.configure(
        arms={"a": {"command": f"{FIX_ADD}; python -c 'import calc; assert calc.add(1, 1)'"}},
        sandbox="bubblewrap",
    )
    assert "--sandbox none" in calc.cli("run", env=path, code=2).stderr
    calc.cli("run", "--sandbox", "none", "--tasks", calc.task("add").id, env=path)
    assert [(a.stop, a.grade) for a in calc.attempts()] == [("finished", "resolved")]
    assert calc.project.runs.find().manifest.machine.sandbox.kind == "none"
    assert any("no sandbox" in warning for warning in calc.json("report")["warnings"])


def test_a_task_that_its_reference_no_longer_resolves_is_left_out_before_any_trial(calc):
    broken = calc.task("shout").id
    (calc.project.suite.folder(broken) / "fix.patch").write_text("")
    outcome = calc.run(arms=["reference"], trials=1)
    assert list(outcome.run.manifest.suite.left_out) == [broken]
    assert [attempt.task for attempt in calc.attempts()] == [calc.task("add").id]


def test_a_missing_key_is_refused_before_any_trial(calc):
    calc.configure(arms={"a": {"harness": "claude-code"}})
    assert "export ANTHROPIC_API_KEY" in calc.cli("run", "--yes", code=2).stderr
    assert not calc.project.runs.all()
