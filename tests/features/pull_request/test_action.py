"""The GitHub Action and the GitLab job, run step by step against a code host on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support.arms import talker
from support.conda import conda_programs
from support.model import runs
from support.repos import FIX_ADD, Repo, calculator

from fairtrial.files.yaml import dump

ROOT = Path(__file__).parents[3]
ACTION = YAML(typ="safe").load(ROOT / "action.yml")
WORKFLOW, GITLAB_JOB = re.findall(
    r"(?ms)^```yaml\n(# \.git.*?)^```", (ROOT / "docs/instructions.md").read_text()
)
MARK = "<!-- fairtrial -->"
US = {"id": 7, "type": "Bot"}


@pytest.fixture
def host():
    """A code host with one pull request, on which a stranger has copied our mark."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path = self.path.partition("?")[0]
            server.requests.append((self.command, path, self.headers["authorization"]))
            status, answer = 200, []
            if self.command != "GET":
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                number = (
                    len(server.comments) if self.command == "POST" else int(path.split("/")[-1])
                )
                answer = server.comments[number] = {"id": number, "user": US, **body}
            elif path.endswith("/user"):
                status, answer = (200, US) if "/v4/" in path else (403, {})
            elif path.endswith(("/5/comments", "/5/notes")):
                answer = list(server.comments.values())
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_PATCH = do_PUT = answer

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    server.comments = {0: {"id": 0, "user": {"id": 1, "type": "User"}, "body": MARK}}
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def open_pull_request(repo, model, **settings):
    repo.configure(arms={"current": talker("rules")}, providers=model.providers, **settings)
    model.script = runs(FIX_ADD)
    base = repo.commit("Add rules", {"AGENTS.md": "Keep each change small.\n"})
    repo.commit("Change the rules", {"AGENTS.md": "Run the tests before you stop.\n"})
    return base


def shell(script, folder, variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-eo", "pipefail", "-c", script]
    variables = {**os.environ, "PATH": path, **variables}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


class Runner:
    """Does with the Action's steps what GitHub's runner would, and keeps its cache in a folder."""

    def __init__(self, folder, host):
        self.folder, self.host, self.cache = folder, host, folder / "cache"

    def run(self, repo, base, event="pull_request", source="team/calc"):
        shutil.rmtree(repo.root / ".fairtrial", ignore_errors=True)
        shutil.rmtree(temp := self.folder / "temp", ignore_errors=True)
        temp.mkdir()
        head = {"sha": repo.git("rev-parse", "HEAD"), "repo": {"full_name": source}}
        pull = {"number": 5, "base": {"sha": base}, "head": head}
        (temp / "EVENT_PATH").write_text(json.dumps({"pull_request": pull}))
        (temp / "OUTPUT").touch()
        variables = {f"GITHUB_{n}": str(temp / n) for n in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")}
        variables |= {"GITHUB_REPOSITORY": "team/calc", "GITHUB_API_URL": self.host.url}
        variables |= {"RUNNER_TEMP": str(temp), "RUNNER_ENVIRONMENT": "self-hosted"}
        context = {f"inputs.{key}": each.get("default") for key, each in ACTION["inputs"].items()}
        context |= {"inputs.budget": "5", "inputs.suite-password": "s3cret", "inputs.token": "job"}
        context |= {"github.event_name": event, "runner.temp": str(temp)}
        context["github.event.pull_request.head.repo.full_name"] = source

        def expand(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context[match[1]], text)

        log = ""
        for step in ACTION["runs"]["steps"]:
            context["steps.trust.outputs.ok"] = (temp / "OUTPUT").read_text()[3:].strip()
            conditions = re.findall(r"(\S+) == '(\w+)'", step.get("if", ""))
            if any(context[name] != value for name, value in conditions):
                continue
            if "run" in step:
                own = {name: expand(value) for name, value in step.get("env", {}).items()}
                done = shell(step["run"], repo.root, variables | own)
                log += done.stdout + done.stderr
                if done.returncode:
                    return done.returncode, log
            elif "/save@" in step["uses"]:
                shutil.copy(expand(step["with"]["path"]), self.cache)
            elif self.cache.exists():
                shutil.copy(self.cache, expand(step["with"]["path"]))
        return 0, log


@pytest.mark.slow
def test_the_action_keeps_its_suite_and_one_comment(tmp_path, host, model):
    calculator(repo := Repo.new(tmp_path / "calc"))
    tickets = {"host": "github", "api_url": host.url, "project": "team/calc"}
    tickets["token_env"] = "GITHUB_TOKEN"  # Only github.com is sent it unasked.
    base = open_pull_request(repo, model, tickets=tickets)
    runner = Runner(tmp_path, host)
    code, log = runner.run(repo, base)
    assert (code, "2 new" in log) == (0, True), log
    assert "INCONCLUSIVE" in host.comments[1]["body"]
    assert "sent in 2 of 2" in host.comments[1]["body"]
    assert "Should new-instructions replace" in (tmp_path / "temp/STEP_SUMMARY").read_text()
    assert repo.project.runs.find().manifest.cap.usd == 5
    assert any(path.endswith("/pulls") for _, path, _ in host.requests)
    assert {token for *_, token in host.requests} == {"Bearer job"}
    assert runner.cache.read_bytes().startswith(b"Salted__")

    repo.commit("Go back", {"AGENTS.md": "Keep each change small.\n"})
    code, log = runner.run(repo, base)
    assert (code, "0 new" in log) == (0, True), log
    no_longer = f"{MARK}\nThis pull request no longer changes the agents' set-up.\n"
    assert [comment["body"] for comment in host.comments.values()] == [MARK, no_longer]


@pytest.mark.parametrize("event, code", [("pull_request", 0), ("pull_request_target", 1)])
def test_a_fork_gets_nothing(repo, tmp_path, host, model, event, code):
    runner = Runner(tmp_path, host)
    runner.cache.write_text("the suite")
    base = open_pull_request(repo, model)
    assert runner.run(repo, base, event, source="stranger/calc")[0] == code
    assert not (host.requests or model.requests or list(tmp_path.glob("temp/*.enc")))


@pytest.mark.slow
def test_the_gitlab_job_comments_in_place_and_refuses_a_fork(calc, host, model):
    base = open_pull_request(calc, model)
    script = YAML(typ="safe").load(GITLAB_JOB)["instructions"]["script"][-1]
    names = {"IID": "5", "PROJECT_ID": "9", "SOURCE_PROJECT_ID": "9", "DIFF_BASE_SHA": base}
    variables = {f"CI_MERGE_REQUEST_{name}": value for name, value in names.items()}
    variables |= {"CI_API_V4_URL": f"{host.url}/api/v4", "GITLAB_TOKEN": "job"}
    fork = shell(script, calc.root, variables | {"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "10"})
    assert "comes from a fork" in fork.stderr and not (host.requests or model.requests)
    assert shell(script, calc.root, variables).returncode == 0
    assert "INCONCLUSIVE" in host.comments[1]["body"]
    assert shell(script, calc.root, variables | {"TEST_KEY": ""}).returncode == 2
    assert len(host.comments) == 2 and "could not test" in host.comments[1]["body"]


@pytest.mark.slow
def test_actionlint_passes_the_workflow_and_the_actions_steps(repo, kept):
    programs = [conda_programs(kept, name, name) for name in ("actionlint", "shellcheck")]
    # actionlint reads only workflows, so the steps are put in one with the same inputs.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}})
    workflow = re.sub(r"uses: \S+/fairtrial@\S+", "uses: ./", WORKFLOW)
    repo.write({".github/workflows/steps.yml": steps, ".github/workflows/shown.yml": workflow})
    shutil.copy(ROOT / "action.yml", repo.root)
    path = ":".join([*map(str, programs), os.environ["PATH"]])
    done = shell("actionlint -verbose", repo.root, {"PATH": path})
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Found 0 errors in 2 files" in done.stderr
