"""Which version of Node.js a project gets."""

from datetime import date

import pytest
from support import projects

from fairtrial.languages.node.versions import long_term_release, satisfies


@pytest.mark.parametrize(
    "npm_range", ["", ">=18", "^18 || ^20.5", "20.x", "16 - 20", ">=14.", "latest"]
)
def test_a_version_is_in_a_range(npm_range):
    assert satisfies((20, 9, 1), npm_range)


@pytest.mark.parametrize("npm_range", [">=22.12.0", "18", ">= 16 <20", "~20.1", ">=24."])
def test_a_version_is_outside_a_range(npm_range):
    assert not satisfies((20, 9, 1), npm_range)


@pytest.mark.parametrize(
    "day, version", [("2024-09-30", 20), ("2024-11-01", 22), ("2026-01-05", 24)]
)
def test_the_version_with_long_term_support_goes_by_the_day(day, version):
    assert long_term_release(date.fromisoformat(day)) == version


@pytest.mark.slow
def test_a_declared_version_that_is_missing_is_downloaded_and_recorded(repo):
    repo.write({".nvmrc": "v16\n"})
    projects.javascript(repo, "tap")
    (task,) = repo.mine().tasks
    assert task.facts.environment.runtime == "16"
    log = repo.stored(repo.attempt("node --version; command -v node"), "agent.log")
    assert log.startswith("v16.")
    assert "fairtrial" not in log
