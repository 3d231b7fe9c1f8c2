"""What is asked of a container engine, and how its answers are read."""

import json

import pytest

from fairtrial.sandbox.container.tool import ContainerTool, Image, container_failure, ensure_image


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """Return a function that makes a shell script stand in for Docker."""

    def write(script):
        (tmp_path / "docker").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "docker").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        return ContainerTool("docker")

    return write


def test_a_cached_build_keeps_its_image_id(docker, tmp_path):
    # As with the containerd store, where an attestation makes each build's id new.
    tool = docker(f"""
        if [ $1 = build ]; then echo ${{BUILDX_NO_DEFAULT_ATTESTATIONS:-$$}} >{tmp_path}/id
        else echo "[{{\\"Id\\": \\"$(cat {tmp_path}/id)\\"}}]"; fi""")
    image = Image(dockerfile=tmp_path / "Dockerfile")
    assert ensure_image(tool, image, print)["Id"] == ensure_image(tool, image, print)["Id"]


@pytest.mark.parametrize(
    "info, limits_cpu",
    [
        ({"ServerVersion": "29", "CpuCfsQuota": True}, True),
        ({"ServerVersion": "29", "CpuCfsQuota": False}, False),
        ({"host": {"cgroupControllers": ["cpu", "memory", "pids"]}}, True),
        ({"host": {"cgroupControllers": ["memory", "pids"]}}, False),
    ],
)
def test_cpu_limits_are_only_for_an_engine_that_has_them(docker, info, limits_cpu):
    assert docker(f"echo '{json.dumps(info)}'").limits_cpu == limits_cpu


@pytest.mark.parametrize(
    "cause, blames_image",
    [("NanoCPUs can not be set", False), ('"python3": executable file not found in $PATH', True)],
)
def test_a_failure_shows_the_engines_cause_and_not_its_advice(cause, blames_image):
    errors = f"docker: Error response from daemon: {cause}\n\nRun 'docker run --help' for more\n"
    message = str(container_failure(errors))
    assert cause in message
    assert "--help" not in message
    assert ("The image needs" in message) == blames_image
