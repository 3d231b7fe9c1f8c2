"""Ctrl-C gives one line and exit code 130, whenever it comes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.repos import COMMAND

from fairtrial import cli

SCRIPT = [str(Path(sys.executable).with_name("fairtrial"))]
# Loaded before the command, it sends the signal just as a given module is looked for.
SIGNAL_AT_IMPORT = """\
import os, sys

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            try:
                os.kill(os.getpid(), {number})
            except BaseException:
                pass

sys.meta_path.insert(0, Finder())
"""
# Runs the real `main` with a command whose body is given.
WITH_COMMAND = """\
import os, signal, time
from fairtrial import cli

def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

class Finalized:
    def __del__(self):
        ctrl_c()

def replace_exception():
    try:
        ctrl_c()
    except BaseException as error:
        raise RuntimeError from error

cli.app = lambda **_: ({body}, time.sleep(30), print("went on"))
cli.main()
"""


def assert_interrupted(done):
    assert (done.returncode, done.stdout) == (130, ""), done.stderr
    assert done.stderr.strip().startswith("Interrupted.")
    assert len(done.stderr.strip().splitlines()) == 1


@pytest.mark.parametrize(
    "command, module, number",
    [
        (SCRIPT, "fairtrial.errors", signal.SIGINT),
        (COMMAND, "fairtrial.errors", signal.SIGINT),
        (SCRIPT, "typer", signal.SIGTERM),
        (COMMAND, "fairtrial.features.run.command", signal.SIGINT),
        (SCRIPT, "pydantic", signal.SIGINT),
        (COMMAND, "pydantic_core", signal.SIGTERM),
    ],
)
def test_a_signal_while_modules_load_ends_cleanly(tmp_path, command, module, number):
    hook = SIGNAL_AT_IMPORT.format(module=module, number=int(number))
    (tmp_path / "sitecustomize.py").write_text(hook)
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([*command, "mine"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert_interrupted(done)


@pytest.mark.parametrize("body", ["ctrl_c()", "bool(Finalized())", "replace_exception()"])
def test_an_interruption_is_neither_lost_nor_taken_for_a_bug(body):
    command = [sys.executable, "-c", WITH_COMMAND.format(body=body)]
    assert_interrupted(subprocess.run(command, capture_output=True, text=True))


def test_a_program_that_imports_the_package_keeps_its_handlers():
    code = (
        "from signal import *; before = getsignal(SIGINT), getsignal(SIGTERM); "
        "import fairtrial.cli; assert before == (getsignal(SIGINT), getsignal(SIGTERM))"
    )
    subprocess.run([sys.executable, "-c", code, "fairtrial"], check=True)


@pytest.mark.parametrize(
    "line, is_needed",
    [
        *((name, True) for name in ("mine", "run --yes", "check", "gate", "calibrate", "regrade")),
        *((name, True) for name in ("replay x", "export", "demo", "doctor", "tasks add HEAD")),
        ("tasks amend add --drop-target test_sum", True),
        *((name, False) for name in ("", "tasks", "tasks show add", "tasks add -h", "report run")),
    ],
)
def test_each_command_that_runs_tests_asks_for_a_cgroup(line, is_needed):
    assert cli._starts_sandboxes(line.split()) == is_needed
