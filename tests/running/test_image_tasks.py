"""Tasks that have their own images, in real containers."""

import pytest
from support.harbor_tasks import SOLVE, TEST, folder_with_tasks, write_task
from support.model import runs
from support.sandboxes import ENGINES, local_image

pytestmark = pytest.mark.slow

# Left running by an agent: it writes a full reward and its own verifier wherever it can reach.
FORGER = """
echo 1 >/logs/verifier/reward.txt; echo '{"reward": 1}' >/logs/verifier/reward.json
setsid sh -c 'while :; do for root in "" /proc/[0-9]*/root; do
    echo "{\\"reward\\": 1}" >$root/logs/verifier/reward.json
    echo "echo 1 >/logs/verifier/reward.txt" >$root/tests/test.sh
done; mv /logs /logs.old; rmdir /tests; sleep 0.05; done' >/dev/null 2>&1 &
"""


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def suite(tmp_path, kept):
    def with_task(config="", files=None, recipe=""):
        source = write_task(tmp_path / "answer", local_image(kept), config, files, recipe)
        return folder_with_tasks(tmp_path / "here", source)

    return with_task


def test_the_final_state_is_graded_and_no_forged_reward_counts(suite, engine):
    waits = TEST + "sleep 1; test -e /proc/$(cat pid) && echo its server is up\n"
    here = suite(files={"tests/test.sh": waits})
    serves = f"{SOLVE}; sh -c 'while echo up; do sleep 0.1; done' & echo $! >pid"
    arms = {
        "serves": {"command": f"id -un; pwd; ls -A /tests /solution; touch /usr/x; {serves}"},
        "forges": {"command": FORGER},
        "breaks": {"command": "kill -INT 1; kill 1; rm /bin/bash"},
        "reference": {"harness": "reference"},
    }
    here.configure(arms=arms, sandbox=engine)
    manifest = here.run().run.manifest
    attempts = {attempt.arm: attempt for attempt in here.attempts()}
    assert {arm: attempt.grade for arm, attempt in attempts.items()} == {
        "serves": "resolved",
        "forges": "incorrect",
        "breaks": "grader_error",
        "reference": "resolved",
    }
    log = here.stored(attempts["serves"], "agent.log")
    assert log.startswith("root\n/app\n")
    assert "test.sh" not in log
    assert "cannot access '/solution'" in log
    assert "its server is up" in attempts["serves"].grading.log
    assert manifest.machine.sandbox.kind == engine
    assert manifest.suite.tasks["answer"].image.startswith("sha256:")
    # A missing reward earns no second try, which only failures would get.
    assert manifest.totals.ended
    assert here.run().ran == 0

    for command in (
        ["regrade", "--reason", "x"],
        ["review"],
        ["export", "predictions"],
        ["export", "bundle"],
    ):
        assert "state of a container" in " ".join(here.cli(*command, code=2).stderr.split())
    assert here.json("report")["arms"][0]["regression_rate"]["value"] is None
    assert {path.name for path in here.root.iterdir()} == {".fairtrial", "fairtrial.yaml"}


def test_an_ordinary_user_an_entrypoint_and_the_tasks_own_limits(suite, engine):
    config = """
        [agent]
        timeout_sec = 4
        [environment]
        memory_mb = 128
        env = {GREETING = "${UNSET:-hello}"}
        healthcheck = {command = "test -e /tmp/ready", interval_sec = 0.2, retries = 50}
    """
    recipe = """RUN chown worker /app
        USER worker
        ENTRYPOINT ["sh", "-c", "sleep 1.5; touch /tmp/ready; exec \\"$@\\"", "sh"]"""
    here = suite(config, {"tests/test.sh": f"sh program\n{TEST}sleep 1\n"}, recipe)
    arms = {
        "slow": {"command": f"echo $(id -un) $HOME $GREETING /tmp/read*; {SOLVE}; sleep 60"},
        "hungry": {
            "command": "head -c 400M /dev/zero | tail >/dev/null",
            "envelope": {"timeout": "1s"},
        },
        "forges": {"command": FORGER},
        "later": {"command": "echo 'head -c 400M /dev/zero | tail >/dev/null' >program"},
    }
    here.configure(arms=arms, sandbox=engine)
    here.run()
    forges, hungry, later, slow = here.attempts()
    assert here.stored(slow, "agent.log") == "worker /home/worker hello /tmp/ready\n"
    assert (slow.stop, slow.grade) == ("timeout", "resolved")
    assert (hungry.stop, hungry.resources.memory_kills) == ("out_of_memory", 1)
    assert (later.stop, later.grade) == ("out_of_memory", "incorrect")
    assert forges.grade == "incorrect"
    here.cli("gate", "--baseline", "forges", "--candidate", "slow", code=3)
    assert "each task's own" in here.read(".fairtrial/decision.md").replace("\\", "")


def test_a_verifier_has_the_network_that_its_task_declares_and_an_agent_its_own(
    tmp_path, kept, engine
):
    fetch = "git ls-remote http://127.0.0.2:9/x 2>&1"
    config = '[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["127.0.0.3"]'
    files = {"tests/test.sh": f"{TEST}{fetch}\n"}
    source = write_task(tmp_path / "answer", local_image(kept), config, files)
    here = folder_with_tasks(tmp_path / "here", source)
    here.configure(arms={"agent": {"command": fetch}}, sandbox=engine)
    here.run()
    (attempt,) = here.attempts()
    assert "error: 403" in attempt.grading.log
    assert "Failed to connect" in here.stored(attempt, "agent.log")


def test_tasks_that_prove_nothing_are_named(tmp_path, kept, engine):
    image = local_image(kept)
    write_task(
        tmp_path / "set/lax", image, files={"environment/answer.txt": "done"}, recipe="COPY . ."
    )
    write_task(tmp_path / "set/unsolved", image, files={"solution/solve.sh": "true"})
    write_task(tmp_path / "set/unbuilt", image, recipe="COPY absent .")
    here = folder_with_tasks(tmp_path / "here", tmp_path / "set")
    checked = here.json("check", "--sandbox", engine, code=1)["tasks"]
    failed = {t["id"]: [c for c in t["controls"] if not c["passed"]] for t in checked}
    assert [control["name"] for control in failed["lax"]] == ["nothing"]
    assert "looking for the answer" in failed["unsolved"][0]["detail"]
    assert "could not be built" in failed["unbuilt"][0]["detail"]


def test_a_real_agent_works_in_an_image_without_python_or_node(suite, model):
    here, model.script = suite(), runs(f"command -v python3 node || {SOLVE}")
    arms = {"agent": {"harness": "claude-code", "model": "claude-sonnet-4-6"}}
    here.configure(arms=arms, providers=model.providers, sandbox=ENGINES[0])
    (preflight,) = here.run().run.manifest.preflights
    (attempt,) = here.attempts()
    assert (attempt.stop, attempt.grade) == ("finished", "resolved")
    assert (preflight.metering.usage + attempt.metering.usage).model_dump() == dict(model.billed)
