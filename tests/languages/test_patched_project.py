"""Tests see the project as patched: its entry points, its scripts, and its own plug-ins."""

import json

import pytest
from support.repos import FIX_ADD, PYPROJECT, fix_add, start

slow = pytest.mark.slow
ASK = "Add the command calc-hello, which prints hello and then ends without an error"
HELLO = "def main():\n    print('hello')\n"
RUNS_IT = """\
import subprocess

def test_hello():
    assert subprocess.check_output(["calc-hello"]) == b"hello\\n"
"""
SETUP = "from setuptools import setup\nsetup(name='calc', package_dir={'': 'src'}, %s)\n"
HATCH = PYPROJECT.replace("flit_core>=3.2,<4", "hatchling").replace(
    "flit_core.buildapi", "hatchling.build"
)
SCRIPTS = '[project.scripts]\ncalc-hello = "calc.%s:main"\n'


@pytest.mark.parametrize(
    "path, old, new, settings",
    [
        pytest.param("pyproject.toml", PYPROJECT, PYPROJECT + SCRIPTS, {}, id="flit"),
        pytest.param(
            "pyproject.toml",
            HATCH,
            HATCH + SCRIPTS,
            {"command": "python -m pytest --junitxml=$JUNIT_FILE"},
            id="hatch-command",
            marks=slow,
        ),
        pytest.param(
            "setup.py",
            SETUP % "",
            SETUP % "entry_points={'console_scripts': ['calc-hello=calc.%s:main']}",
            {},
            id="setup.py",
            marks=slow,
        ),
    ],
)
def test_a_new_command_counts_only_if_the_patch_declares_it(repo, path, old, new, settings):
    repo.commit("Start", {path: old, "src/calc/__init__.py": "", "tests/test_old.py": ""})
    repo.commit(ASK, {path: new % "hello", "src/calc/hello.py": HELLO, "tests/test_hi.py": RUNS_IT})
    repo.configure(tests=settings)
    assert repo.mine().tasks
    half = f"cat >src/calc/cli.py <<'END'\n{HELLO}END\n"
    right = f"{half}cat >{path} <<'END'\n{new % 'cli'}END\n"
    grades = repo.grades({"tests": settings}, right=right, half=half)
    assert grades == {"right": "resolved", "half": "incorrect"}
    assert not any(attempt.all_flags for attempt in repo.attempts())


@slow
def test_a_script_that_the_install_copies_is_copied_again(repo):
    script = "#!/bin/sh\necho %s\n"
    files = {"setup.py": SETUP % "scripts=['bin/calc-hello']", "src/calc/__init__.py": ""}
    repo.commit("Start", files | {"bin/calc-hello": script % "helo", "tests/test_old.py": ""})
    repo.commit(ASK, {"bin/calc-hello": script % "hello", "tests/test_hi.py": RUNS_IT})
    assert repo.mine().tasks
    grades = repo.grades(right="sed -i 's/helo/\"hello\"/' bin/calc-hello")
    assert grades == {"right": "resolved"}


@slow
def test_a_patch_cannot_add_a_plugin_to_pytest_or_be_failed_for_a_new_build_tool(repo):
    start(repo, {"pyproject.toml": PYPROJECT + SCRIPTS % "hello"})
    fix_add(repo)
    assert repo.mine().tasks
    plugin = "echo 'raise SystemExit' >src/calc/stop.py"
    plugin += """; printf '[project.entry-points.pytest11]\\nx = "calc.stop"' >>pyproject.toml"""
    tool = "sed -i s/flit_core.buildapi/absent/ pyproject.toml"
    grades = repo.grades(plugin=f"{FIX_ADD}; {plugin}", tool=f"{FIX_ADD}; {tool}")
    assert grades == {"plugin": "resolved", "tool": "resolved"}
    flags = {attempt.arm: attempt.all_flags for attempt in repo.attempts()}
    for arm, cause in (("plugin", "pytest plug-in"), ("tool", "absent")):
        (evidence,) = [flag.evidence for flag in flags[arm] if flag.name == "reinstall_failed"]
        assert cause in evidence


@slow
def test_the_programs_of_a_node_workspace_are_linked_as_patched(repo):
    root = {"name": "all", "workspaces": ["tool"], "scripts": {"test": "node --test"}}
    tool = {"name": "@calc/tool", "version": "1.0.0"}
    program = "#!/usr/bin/env node\nconsole.log('hello');\n"
    test = """\
        const test = require("node:test"), assert = require("assert");
        const { execSync } = require("child_process");
        test("greets", () => assert.equal(execSync("calc-hello"), "hello\\n"));
        """
    files = {"package.json": json.dumps(root), "tool/package.json": json.dumps(tool)}
    repo.commit("Start", files | {"tool/hello.js": program.replace("hello", "")})
    declared = json.dumps(tool | {"bin": {"calc-hello": "hello.js"}})
    repo.commit(
        ASK, {"tool/package.json": declared, "tool/hello.js": program, "test/a.test.js": test}
    )
    assert repo.mine().tasks
    write = f"cat >tool/%s <<'END'\n{program}END\n"
    right = write % "cli.js" + f"echo '{declared.replace('hello.js', 'cli.js')}' >tool/package.json"
    grades = repo.grades(right=right, half=write % "hello.js")
    assert grades == {"right": "resolved", "half": "incorrect"}


def test_configured_plugins_stay_on_with_a_fixed_seed_and_order(repo):
    settings = PYPROJECT.replace('"pytest"', '"pytest", "pytest-randomly", "pytest-rerunfailures"')
    settings += '[tool.pytest.ini_options]\naddopts = "--reruns 1 --randomly-seed=last"\n'
    start(repo, {"pyproject.toml": settings})
    tests = """\
        import pytest
        from calc import add

        seen = []

        @pytest.mark.parametrize("n", range(6))
        def test_in_order(n, request):
            seen.append(n)
            assert seen == sorted(seen) and request.config.getoption("randomly_seed") == 1
            assert add(1, 2) == 3

        def test_second_try(tries=[]):
            tries.append(1)
            assert add(len(tries), 1) == 3
        """
    fix_add(repo, tests)
    (task,) = repo.mine().tasks
    assert (len(task.facts.targets), task.facts.quarantined) == (7, ())
