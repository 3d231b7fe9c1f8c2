"""Which of a project's scripts is taken to start its tests, and which tests cannot run here."""

import json

import pytest
from support.mining import MemoryTree

from fairtrial.languages.node.project import NodeProject
from fairtrial.languages.node.runner import NodeRunner


@pytest.mark.parametrize(
    "test, unit_script, chosen",
    [
        ("jest --config all.js", "test-unit", "all.js"),
        ("jest --config ./all.js", "test-unit", "./all.js"),
        ("jest --config gone.js", "test-unit", "unit.js"),
        ("jest --config=gone.js", "test:unit", "unit.js"),
        ("jest -c gone.js", "test:e2e", "gone.js"),
        ("jest -c node_modules/preset/a.js", "test:unit", "node_modules/preset/a.js"),
        ("tsc && jest -c dist/made.js", "test:unit", "dist/made.js"),
        ("jest -c inner.js", "tests:unit", "unit.js"),
        ("jest -c gone/all.js", "tests-unit", "unit.js"),
        ("jest --config {}", "test:unit", "{}"),
    ],
)
def test_a_script_whose_config_is_gone_gives_way_to_another(test, unit_script, chosen):
    package = {"scripts": {"test": test, unit_script: "jest --config unit.js"}}
    files = {"package.json": json.dumps(package), "all.js": "", "unit.js": "", "app/inner.js": ""}
    tree = MemoryTree({f"web/{name}": text for name, text in files.items()})
    assert NodeProject(tree, "web").script().options[-1] == chosen


PUPPETEER = {"js/jest-e2e.config.js": "module.exports = {preset: 'jest-puppeteer'}"}


@pytest.mark.parametrize(
    "text, settings, needs_the_application",
    [
        ("import { test } from '@playwright/test'", {}, True),
        ("await page.goto(ADDRESS); await login(page, 'a');", PUPPETEER, True),
        ("await page.goto(ADDRESS);", {"jest-puppeteer.config.js": ""}, True),
        ("await page.goto(ADDRESS);", {"package.json": '{"jest": "jest-puppeteer"}'}, True),
        ("const page = fakeRouter(); await page.goto('/');", PUPPETEER, False),
        ("import { page } from './fakes'; await page.goto('/');", PUPPETEER, False),
        ("expect(code).toContain(`await page.goto('/')`);", {}, False),
        ("expect(next(1)).toBe(2);", PUPPETEER, False),
    ],
)
def test_a_test_that_drives_a_browser_is_known_before_it_is_run(
    text, settings, needs_the_application
):
    obstacle = NodeRunner().obstacle("a.test.js", MemoryTree({"a.test.js": text, **settings}))
    assert bool(obstacle) == needs_the_application
