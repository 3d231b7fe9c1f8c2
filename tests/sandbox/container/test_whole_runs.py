"""Whole runs in Podman, with a locally made image."""

import shutil

import pytest
from support import projects
from support.model import runs
from support.repos import FIX_ADD, fix_add, start
from support.sandboxes import local_image

from fairtrial.output.terminal_progress import TerminalProgress
from fairtrial.sandbox.container.tool import ContainerTool, Image

pytestmark = pytest.mark.slow


def test_mining_a_harness_the_gateway_and_grading_work_in_a_container(
    repo, model, kept, monkeypatch
):
    # As on a Mac, where this machine's own uv cannot run in the image.
    monkeypatch.setattr("platform.machine", lambda: "other")
    image, model.script = local_image(kept), runs(FIX_ADD)
    start(repo)
    fix_add(repo)
    arms = {
        "agent": {"harness": "claude-code", "model": "claude-sonnet-4-6"},
        "idle": {"harness": "noop"},
    }
    repo.configure(
        arms=arms, providers=model.providers, container={"image": image}, sandbox="podman"
    )
    mined = repo.mine()
    assert mined.tasks, mined.rejected
    manifest = repo.run().run.manifest
    sandbox, (preflight,) = manifest.machine.sandbox, manifest.preflights
    agent, idle = repo.attempts()
    assert agent.stop == "finished", repo.stored(agent, "agent.log")
    assert agent.grade == "resolved"
    assert idle.grade == "no_change"
    assert (preflight.metering.usage + agent.metering.usage).model_dump() == dict(model.billed)
    assert sandbox.kind == "podman"
    assert sandbox.image == "sha256:" + ContainerTool("podman").inspect("image", image)["Id"]


def test_a_copy_of_the_project_in_the_teams_own_image_is_removed(repo, kept, tmp_path):
    source = projects.shell(repo)
    (tmp_path / "build").mkdir()
    shutil.copy(repo.root / source, tmp_path / "build")
    (tmp_path / "build/Dockerfile").write_text(
        f"FROM {local_image(kept)}\nCOPY calc.sh /opt/calc/\nENV TEAM=ours\n"
    )
    settings = {
        "tests": {"command": "sh run-all.sh"},
        "container": {"dockerfile": str(tmp_path / "build/Dockerfile")},
    }
    repo.configure(**settings)
    assert repo.mine().tasks
    attempt = repo.attempt(
        "echo $TEAM; cat /opt/calc/calc.sh 2>/dev/null; git log --oneline | wc -l",
        settings=settings,
    )
    assert repo.stored(attempt, "agent.log").split() == ["ours", "1"]


def test_a_container_is_chosen_and_announced_where_bubblewrap_cannot_run(
    repo, kept, monkeypatch, capsys
):
    recipe = Image(recipe=f"FROM {local_image(kept)}\nENV DEFAULT=1\n")
    monkeypatch.setattr("fairtrial.running.local_context.default_image", lambda *_: recipe)
    monkeypatch.setattr(
        "shutil.which",
        lambda name, real=shutil.which, **options: (
            None if name in ("bwrap", "docker") else real(name, **options)
        ),
    )
    projects.shell(repo)
    repo.configure(tests={"command": "sh run-all.sh"})
    assert repo.mine(progress=TerminalProgress()).tasks
    assert "Using podman containers, as bubblewrap is not installed" in capsys.readouterr().err
