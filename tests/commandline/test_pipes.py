"""A command keeps its exit code when nobody reads its output."""

import os
import subprocess

import pytest
from support.decisions import STRONG, WEAK
from support.repos import COMMAND
from support.results import csv_of

GATE = "gate r.csv --baseline a --candidate"


@pytest.mark.parametrize(
    "command, code",
    [
        (f"{GATE} same", 3),
        (f"{GATE} strong --json --markdown /dev/fd/1", 0),
        ("report absent.csv", 2),
        ("report --no-such-flag", 2),
        ("schema", 0),
        ("--help", 0),
    ],
)
def test_a_closed_pipe_does_not_change_the_exit_code(command, code, tmp_path):
    (tmp_path / "r.csv").write_text(csv_of({"a": WEAK, "same": WEAK, "strong": STRONG}))
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        done = subprocess.run([*COMMAND, *command.split()], cwd=tmp_path, stdout=pipe, stderr=pipe)
    assert done.returncode == code
