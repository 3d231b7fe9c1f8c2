"""Doing without JavaScript packages that cannot be installed."""

import json
import socket

import pytest
from support import projects
from support.mining import MemoryTree

from fairtrial.languages.node.needed import packages_from_git_hosts, unneeded_packages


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


@pytest.mark.parametrize(
    ("source", "is_from_git"),
    [
        ("github:team/tool#69d47d1", True),
        ("team/tool", True),
        ("git+ssh://git@git.example/tool.git", True),
        ("https://git.example/tool.tgz", True),
        ("^1.2.0", False),
        ("npm:@team/tool@1", False),
        ("file:../tool", False),
        ("../tool", False),
        ("workspace:*", False),
    ],
)
def test_which_packages_come_from_a_git_host(source, is_from_git):
    tree = MemoryTree({"package.json": json.dumps({"dependencies": {"tool": source}})})
    assert packages_from_git_hosts([tree], ["package.json"]) == ["tool"] * is_from_git


@pytest.mark.slow
@pytest.mark.parametrize(("packages", "skipped"), [([], ("ms",)), (["ms@2.1.3"], ())])
def test_a_package_from_an_unreachable_host_is_left_out_or_replaced(repo, packages, skipped):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        source = f"git+http://127.0.0.1:{refusing.getsockname()[1]}/ms.git"
        projects.javascript(repo, "node:test", dependencies={"ms": source})
        repo.configure(tests={"packages": packages})
        (task,) = repo.mine().tasks
    assert task.facts.environment.skipped_packages == skipped
