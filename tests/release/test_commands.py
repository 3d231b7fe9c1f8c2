"""Tests that every released command keeps its flags, arguments and environment variables."""

import pytest

from release import surface
from release.scenarios import Session, recorded

RELEASED = recorded("commands")
each_command = pytest.mark.parametrize("command", RELEASED)


@pytest.fixture(scope="module")
def commands():
    return surface.describe_commands()


@each_command
def test_a_command_keeps_its_flags(commands, command):
    before, after = RELEASED[command]["flags"], commands[command]["flags"]
    assert surface.changes(before, after, lists_may_grow=True) == []


@each_command
def test_a_command_keeps_its_arguments_in_order(commands, command):
    before, after = (dict(enumerate(each[command]["arguments"])) for each in (RELEASED, commands))
    found = surface.changes(before, after, lists_may_grow=True)
    # An argument that becomes optional breaks no caller.
    assert [line for line in found if not line.endswith("required: was True, is False")] == []


@each_command
def test_a_command_requires_nothing_new(commands, command):
    before, after = RELEASED[command], commands[command]
    added = [facts for flag, facts in after["flags"].items() if flag not in before["flags"]]
    added += after["arguments"][len(before["arguments"]) :]
    assert [facts for facts in added if facts["required"]] == []


def test_an_unknown_flag_exits_with_2(tmp_path):
    assert Session(tmp_path).command("report", "--no-such-flag").returncode == 2


def test_fairtrial_cache_moves_the_cache(played):
    folder = played("whole_flow", "cache")["document"]["folder"]
    assert folder.endswith("/release-whole_flow/cache")
