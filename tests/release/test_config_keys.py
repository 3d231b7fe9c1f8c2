"""Tests that the schema of fairtrial.yaml keeps the release's keys, types and allowed values."""

import json

import pytest

from release import surface
from release.scenarios import Session, recorded

RELEASED = recorded("config")


def section_of(path):
    return path.split(".")[1].removesuffix("[]")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    printed = Session(tmp_path_factory.mktemp("schema")).command("schema").stdout
    return surface.describe_config(json.loads(printed))


@pytest.mark.parametrize("section", sorted({section_of(path) for path in RELEASED["keys"]}))
def test_a_section_keeps_its_keys_types_and_allowed_values(config, section):
    keys = {path: facts for path, facts in RELEASED["keys"].items() if section_of(path) == section}
    assert surface.changes(keys, config["keys"], lists_may_grow=True) == []


def test_no_released_block_requires_a_new_key(config):
    added = set(config["required"]) - set(RELEASED["required"])
    assert [path for path in added if path.rpartition(".")[0] in ("", *RELEASED["keys"])] == []


def test_the_schema_keeps_the_names_of_its_definitions(config):
    assert set(RELEASED["definitions"]) <= set(config["definitions"])
