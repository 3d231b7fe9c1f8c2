"""The default container image."""

from fairtrial.config.settings import TestSettings
from fairtrial.languages.environment import default_image


def test_every_image_has_the_runtimes_that_agents_need(tmp_path):
    image = default_image(tmp_path, TestSettings(python="3.12", node="v20"))
    assert image.recipe == (
        "FROM docker.io/library/python:3.12-bookworm\n"
        "COPY --from=docker.io/library/node:20-bookworm /usr/local /usr/local\n"
    )


def test_a_go_project_gets_go_too(tmp_path):
    (tmp_path / "go.mod").touch()
    assert default_image(tmp_path, TestSettings()).recipe.endswith(
        "COPY --from=docker.io/library/golang:1-bookworm /usr/local/go /usr/local/go\n"
        "ENV PATH=/usr/local/go/bin:$PATH\n"
    )
