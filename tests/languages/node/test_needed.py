"""Doing without JavaScript packages that cannot be installed."""

import json

import pytest
from support import projects
from support.mining import MemoryTree

from fairtrial.languages.node.needed import unneeded_packages


def test_only_development_packages_that_nothing_names_are_unneeded():
    names = "@team/data mocha babel-core coffee eslint eslint-plugin-jest bundler nock".split()  # noqa: SIM905
    package = {"dependencies": {"qs": "1"}, "devDependencies": dict.fromkeys(names, "1")}
    tree = MemoryTree(
        {
            "package.json": json.dumps(package),
            "test/a.js": "require('@team/data/cases.json'); import nock from \"nock\"",
            "eslint.config.js": "require('eslint')",
        }
    )
    unneeded = unneeded_packages([tree], ["package.json"], "mocha --require coffee")
    assert unneeded == ["bundler", "eslint", "eslint-plugin-jest"]


@pytest.mark.slow
def test_a_development_package_that_cannot_be_had_is_left_out(repo):
    projects.javascript(repo, "node:test", devDependencies={"is-number": "999.0.0"})
    (task,) = repo.mine().tasks
    assert task.facts.environment.skipped_packages == ("is-number",)
