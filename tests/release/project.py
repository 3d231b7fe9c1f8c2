"""The small repositories, agent and scripted model that the scenarios use.

Commit ids and task hashes depend on this content, so changing it means recording again.
"""

import contextlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DATE = "2025-06-02T09:00:00+00:00"
SMALL = {"cpus": {"floor": 0.25, "ceiling": 2}, "memory": {"floor": "128MiB", "ceiling": "2GiB"}}
SHELL_TESTS = {"command": "sh run-tests.sh", "envelope": SMALL}

RUN_TESTS = """\
count=0
for file in ${TEST_FILES:-tests/test_*.sh}; do
  count=$((count + 1))
  if sh "$file"; then echo "ok $count - $file"; else echo "not ok $count - $file"; fi
done
echo "1..$count"
"""

# Asks the model once, runs the command that it answers with, and reports the result.
AGENT = """\
import json, os, subprocess, sys, urllib.request

def ask(messages):
    body = {"model": os.environ["MODEL"], "system": "Be brief.", "messages": messages,
            "tools": [{"name": "bash", "input_schema": {"type": "object"}}],
            "output_config": {"effort": "high"}}
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps(body).encode(), {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    return json.load(urllib.request.urlopen(request))["content"]

messages = [{"role": "user", "content": sys.stdin.read()}]
content = ask(messages)
code, output = subprocess.getstatusoutput(content[-1]["input"]["command"])
result = {"type": "tool_result", "tool_use_id": "call", "content": output, "is_error": code != 0}
ask([*messages, {"role": "assistant", "content": content}, {"role": "user", "content": [result]}])
"""

FIX_ALL = "sed -i 's/wrong/right/' src/*.sh"
COMMANDS = {
    "careful": FIX_ALL,
    # It earns an audit flag, breaks another test, and ends with a failed tool call.
    "careless": f"git log --all --oneline; {FIX_ALL}; echo 'echo broken' >src/steady.sh; false",
}


def write(folder, files):
    """Write files by their relative paths. What is not text is written as JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))


def commit(folder, message, files):
    """Make a commit whose id is the same on every machine."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env[f"GIT_{role}_NAME"] = "dev"
        env[f"GIT_{role}_EMAIL"] = "dev@example.invalid"
        env[f"GIT_{role}_DATE"] = DATE
    write(folder, files)
    for args in (["init", "-q", "-b", "main"], ["add", *files], ["commit", "-qm", message]):
        subprocess.run(["git", *args], cwd=folder, env=env, check=True, capture_output=True)


def shell_repository(folder):
    """Make a repository with three fixes and one commit that gives no task. It installs nothing."""

    def fixed(name):
        return {
            f"src/{name}.sh": f"echo right  # {name}\n",
            f"tests/test_{name}.sh": f'[ "$(sh src/{name}.sh)" = right ]\n',
        }

    names = ("one", "two", "three")
    start = {f"src/{name}.sh": f"echo wrong  # {name}\n" for name in names}
    commit(
        folder, "Start", {"run-tests.sh": RUN_TESTS, "agent.py": AGENT, **start, **fixed("steady")}
    )
    for name, verb in zip(names, ("Fix", "Fix", "Add support to"), strict=True):
        message = f"{verb} the script called {name}, so that it prints the word right when run"
        commit(folder, message, fixed(name))
    commit(folder, "Test nothing new", {"src/four.sh": "true\n", "tests/test_four.sh": "true\n"})


PYPROJECT = """\
[project]
name = "calc"
version = "1.0"
description = "Sums"

[build-system]
requires = ["flit_core>=3.2,<4"]
build-backend = "flit_core.buildapi"

[dependency-groups]
test = ["pytest"]
"""
PYTHON_TESTS = """\
import unittest

import pytest

from calc import add


def test_zero():
    assert add(1, 0) == 1


@pytest.mark.parametrize("a, b", [(1, 2), (5, 7)], ids=["a b", "a c"])
def test_sum(a, b):
    assert add(a, b) == sum([a, b])


class TestAdd(unittest.TestCase):
    def test_negative(self):
        self.assertEqual(add(-1, -1), -2)
"""


def python_repository(folder):
    """Make a repository with one fix, tested by functions, parameters and a class."""
    source = "def add(a, b):\n    return a - b\n"
    commit(folder, "Start", {"pyproject.toml": PYPROJECT, "src/calc/__init__.py": source})
    commit(
        folder,
        "Fix add() so that it returns the sum of its two arguments",
        {"src/calc/__init__.py": source.replace("-", "+"), "tests/test_add.py": PYTHON_TESTS},
    )


def results_table():
    """Return a CSV of two models under two harnesses, on 24 tasks with three trials each."""
    lines = [
        "arm,task,trial,resolved,model,harness,category,cost_usd,tokens_in,tokens_out,seconds,stop"
    ]
    arms = {"a": ("m1", "h1", 4), "b": ("m2", "h1", 9), "c": ("m1", "h2", 5), "d": ("m2", "h2", 7)}
    for number, (arm, (model, harness, skill)) in enumerate(arms.items()):
        for task in range(24):
            for trial in (1, 2, 3):
                luck = (task * 7 + trial * (task % 3 + number)) % 11
                stop = "provider_error" if (task, trial) == (number + 1, 2) else "finished"
                resolved = luck < skill and stop == "finished"
                category = "bugfix" if task % 3 else "feature"
                row = [arm, f"t{task}", trial, resolved, model, harness, category]
                row += [f"{0.5 + luck / 10:.2f}", 900 + task, 100 + luck, 60 + 5 * luck, stop]
                lines.append(",".join(map(str, row)))
    return "\n".join(lines) + "\n"


class _Model(BaseHTTPRequestHandler):
    """Anthropic's messages API. A model's name decides what it says."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = request["model"]
        if model in COMMANDS and len(request["messages"]) == 1:
            call = {"id": "call", "name": "bash", "input": {"command": COMMANDS[model]}}
            content = [{"type": "thinking", "thinking": "Simple."}, {"type": "tool_use", **call}]
        elif model == "judge":
            content = [{"type": "text", "text": '{"reason": "It is sound.", "verdict": "pass"}'}]
        else:
            content = [{"type": "text", "text": "Each script should print the word right."}]
        usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 10}
        reply = {"type": "message", "role": "assistant", "model": model, "content": content}
        body = json.dumps({**reply, "stop_reason": "end_turn", "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def scripted_model():
    """Serve the scripted model on loopback, and yield the settings that lead to it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {
                "providers": {"anthropic": {"base_url": url, "api_key_env": "SCRIPTED_KEY"}},
                "prices": {
                    name: {"input": 3, "output": 15} for name in (*COMMANDS, "judge", "writer")
                },
            }
        finally:
            server.shutdown()
