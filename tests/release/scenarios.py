"""Sessions at the command line, which between them print or write every kind of public JSON.

A scenario is a function that takes a `Session`. Each of its steps has a name, under which the
exit code and the document are kept. The tests and the recorder play the same scenarios.
"""

import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from ruamel.yaml import YAML

from release import project
from release.project import SHELL_TESTS, SMALL, write

RECORDED = Path(__file__).with_name("recorded") / "157d941"
FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1.zip"


class Session:
    """A folder in which to run commands, and what each step gave."""

    def __init__(self, scratch, recorded=RECORDED):
        self.scratch, self.recorded = scratch, recorded
        self.folder = scratch / "words"  # Task ids start with the repository's name.
        self.folder.mkdir(parents=True)
        self.env = {
            "FAIRTRIAL_CACHE": str(scratch / "cache"),
            "SCRIPTED_KEY": "not-a-real-key",
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would slow every command.
        }
        self.steps = {}

    def command(self, *args, stdin="", cwd=None):
        return subprocess.run(
            [sys.executable, "-m", "fairtrial", *map(str, args)],
            cwd=cwd or self.folder,
            env=os.environ | self.env,
            input=stdin,
            capture_output=True,
            text=True,
        )

    def step(self, name, *args, **options):
        """Run a command with `--json`, and keep and return what it printed."""
        done = self.command(*args, "--json", **options)
        document = json.loads(done.stdout) if done.stdout else None
        self.steps[name] = {"exit": done.returncode, "document": document, "stderr": done.stderr}
        return document

    def keep(self, name, document):
        """Keep the content of a file that a command wrote."""
        self.steps[name] = {"document": json.loads(json.dumps(document, default=str))}

    def read(self, pattern):
        """Return the parsed content of each file that matches."""
        return [_parse(path) for path in sorted(self.folder.glob(pattern))]

    def configure(self, **settings):
        write(self.folder, {"fairtrial.yaml": settings})


def _parse(path):
    text = path.read_text()
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines()]
    if path.suffix == ".csv":
        return list(csv.DictReader(text.splitlines()))
    return {".json": json.loads, ".toml": tomllib.loads, ".yaml": YAML(typ="safe").load}[
        path.suffix
    ](text)


def _json_in(archive, pattern):
    with zipfile.ZipFile(archive) as members:
        names = [name for name in members.namelist() if Path(name).match(pattern)]
        return [json.loads(members.read(name)) for name in names]


EVERY_CRITERION = {
    "require": "no_worse",
    "margin": "5%",
    "min_rate": "40%",
    "min_pass_hat_k": {"k": 2, "rate": "25%"},
    "max_regression_rate": "15%",
    "max_cost_per_solve_usd": 4,
    "max_tail_time": "20m",
    "max_infrastructure_rate": "10%",
    "min_acceptance_rate": "70%",
    "max_review_time": "10m",
    "must_not_regress": {"tasks": ["*"], "categories": ["bugfix"]},
}
LEADERBOARD = """\
benchmark,model,harness,effort,score,margin,tasks,publisher,trials,metric,tools,domain,colour
SWE-bench Verified,model-a,Codex,high,81.5%,3.1,500,Example Labs,1,pass@1,bash,,red
SWE-bench Verified,model-a,Aider,high,70.0%,,500,Example Labs,1,pass@1,bash,,red
SWE-bench Verified,model-b,Codex,high,80.1%,,500,Example Labs,1,pass@1,bash,,red
SWE-bench Verified,model-c,,,60.0%,,,,,,,,red
tau2-bench,model-a,Codex,high,61.0%,,50,Example Labs,1,pass^1,bash,airline,red
"""


def tables(session):
    """Decisions from a table of results and a leaderboard. Every number is repeatable."""
    table = project.results_table()
    uneven = [line for line in table.splitlines() if not line.startswith(("b,t5,", "b,t6,"))]
    files = {
        "results.csv": table,
        "uneven.csv": "\n".join([*uneven, "b,extra,1,true,m2,h1,bugfix,1,9,9,9,finished\n"]),
        "board.csv": LEADERBOARD,
        "every.yaml": EVERY_CRITERION,
        "better.yaml": {"require": "better"},
    }
    write(session.folder, files)
    session.configure(
        arms={"ours": {"harness": "codex", "model": "gpt-5"}}, weights={"bugfix": 3, "feature": 1}
    )
    a_to_b = ("--baseline", "a", "--candidate", "b")
    b_to_a = ("--baseline", "b", "--candidate", "a")
    session.step("report", "report", "uneven.csv")
    session.step("compare", "compare", "uneven.csv", *a_to_b, "--margin", "5%")
    session.step("gate passes", "gate", "results.csv", "--bar", "better.yaml", *a_to_b)
    session.step("gate fails", "gate", "results.csv", "--bar", "every.yaml", *b_to_a)
    session.step("leaderboard", "leaderboard", "board.csv")
    session.step("bad input", "report", "absent.csv")


def stored(session):
    """A bundle of format 1, as an earlier build wrote it. Every number is repeatable."""
    session.step("report", "report", FORMAT_1)
    arms = ("--baseline", "old", "--candidate", "new")
    session.step("compare", "compare", FORMAT_1, *arms)
    write(session.folder, {"better.yaml": {"require": "better"}})
    session.step("gate", "gate", FORMAT_1, "--bar", "better.yaml", *arms)
    session.step("trials list", "trials", FORMAT_1)
    session.step("replay --verify-only", "replay", FORMAT_1, "--verify-only")
    with zipfile.ZipFile(FORMAT_1) as bundle:
        bundle.extractall(session.scratch / "bundle")
    project.commit(session.folder, "Start", {"README": "A repository to hold the suite."})
    suite = session.folder / ".fairtrial/suite/tasks"
    shutil.copytree(session.scratch / "bundle/run/tasks", suite)
    shutil.copytree(session.recorded / "task", suite / "by-hand")
    session.step("tasks", "tasks")

    # A plan offers a best design only for a suite that is large enough to tell something.
    for number in range(40):
        copy = shutil.copytree(suite / "calc-3a499fee", suite / f"copy-{number}")
        facts = (copy / "task.yaml").read_text().replace("calc-3a499fee", copy.name)
        # Tasks that share a commit count as one.
        facts = facts.replace("commit: 3a499fee", f"commit: f{number:07}")
        prompt = f"{(copy / 'prompt.md').read_text()} This is copy {number}."
        write(copy, {"task.yaml": facts, "prompt.md": prompt})
    session.step("plan", "plan", "reference", "noop", "--budget", 50, "--jobs", 1)

    altered = shutil.copy(FORMAT_1, session.scratch / "altered.zip")
    with zipfile.ZipFile(altered, "a") as bundle:
        bundle.writestr("run/added.txt", "This was not packed.")
    session.step("replay altered", "replay", altered, "--verify-only")


def whole_flow(session):
    """Every command in turn on one project, with agents that talk to a scripted model."""
    project.shell_repository(session.folder)
    session.step("init", "init")
    with project.scripted_model() as model:
        agent = {"command": "python3 agent.py", "provider": "anthropic", "effort": "high"}
        settings = {
            **model,
            "arms": {
                "old": {**agent, "model": "careful", "training_cutoff": "2025-12"},
                "new": {**agent, "model": "careless"},
                "slow": {"command": "sleep 9", "envelope": {"timeout": "1s"}},
            },
            "tests": SHELL_TESTS,
            "envelope": SMALL,
            "budget": {"cost_usd": 1},
            "trials": 1,
            "seed": 1,
            "weights": {"bugfix": 1, "feature": 1},
            "manual_fix_time": "30m",
            "gate": {"baseline": "old", "candidate": "new", **EVERY_CRITERION},
            "judge": {"model": "judge", "provider": "anthropic"},
        }
        session.configure(**settings)
        task = _make_tasks(session)
        _run_and_examine(session, task)
        _export(session, task)
        _keep_the_suite(session, task)
    session.step("cache", "cache")
    session.step("cache prune", "cache", "prune", "--all")


def _make_tasks(session):
    session.step("doctor", "doctor")
    mined = session.step("mine", "mine")
    task = next(task["id"] for task in mined["tasks"] if "called one" in task["title"])
    edited = "Make the script that is called one print the word right when it is run."
    write(session.folder, {f".fairtrial/suite/tasks/{task}/prompt.md": edited})
    session.step("check", "check", "--tasks", task)
    session.step("plan with no history", "plan", "old", "new", "--budget", 50)
    return task


def _run_and_examine(session, task):
    session.step("run with a timeout", "run", "old", "new", "slow", "--tasks", task, "-y")
    session.step("run", "run", "old", "new", "--new", "-y")
    flags = session.step("audit", "audit")["flags"]
    flag = next(flag["id"] for flag in flags if flag["task"] == task)
    session.step("audit --uphold", "audit", "--uphold", flag, "--reason", "It looked.")
    session.step("judge", "judge", "-y")
    session.step("review", "review", stdin="a\nFine.\n" * 6)
    session.step("review --failures", "review", "--failures", stdin="1\n" * 6)
    session.step("gate", "gate", "--no-confirm")
    session.step("report", "report")
    session.step("trials list", "trials", "list", 1)

    # With no regression scope, the careless agent's patches pass, so its grades change.
    config = session.read("fairtrial.yaml")[0]
    session.configure(**config | {"tests": SHELL_TESTS | {"regression_scope": ["tests/test_one*"]}})
    session.step("regrade", "regrade", "--reason", "The scope was too wide.")
    session.step("trials show regraded", "trials", "show", "new", task, 1)
    session.step("trials show reviewed", "trials", "show", "old", task, 1)
    session.keep("manifest.yaml", session.read(".fairtrial/runs/*/manifest.yaml"))


def _export(session, task):
    for kind in ("csv", "jsonl"):
        session.step(f"export {kind}", "export", kind, "-o", f"trials.{kind}")
        session.keep(f"trials.{kind}", session.read(f"trials.{kind}"))
    for kind in ("harbor-job", "inspect", "predictions"):
        session.step(f"export {kind}", "export", kind, 1, "-o", kind)
    for kind in ("harbor-tasks", "swebench-instances"):
        session.step(f"export {kind}", "export", kind, "-o", kind, "--tasks", task)
    for pattern in (
        "harbor-job/config.json",
        "harbor-job/result.json",
        "harbor-job/*/config.json",
        "harbor-job/*/result.json",
        "harbor-job/*/agent/trajectory.json",
        "predictions/*.jsonl",
        "harbor-tasks/*/task.toml",
        "swebench-instances/instances.jsonl",
    ):
        session.keep(pattern, session.read(pattern))
    for pattern in ("header.json", "samples/*.json"):
        logs = sorted(session.folder.glob("inspect/*.eval"))
        session.keep(f"inspect {pattern}", [_json_in(log, pattern) for log in logs])

    bundle = session.scratch / "run.zip"
    session.step("export bundle", "export", "bundle", "-o", bundle)
    session.keep("fairtrial-bundle.json", _json_in(bundle, "fairtrial-bundle.json"))
    (empty := session.scratch / "empty").mkdir()
    changed = _without_a_patch(bundle, f"run/attempts/old/{task}/1.1/patch.diff")
    session.step("replay with a grade that differs", "replay", changed, cwd=empty)


def _without_a_patch(bundle, patch):
    """Return a copy of a bundle in which one patch is empty, and the hashes still agree."""
    with zipfile.ZipFile(bundle) as original:
        members = {name: original.read(name) for name in original.namelist()}
    index = json.loads(members["fairtrial-bundle.json"])
    index["files"][patch] = hashlib.sha256(b"").hexdigest()
    members |= {patch: b"", "fairtrial-bundle.json": json.dumps(index)}
    with zipfile.ZipFile(changed := bundle.with_name("changed.zip"), "w") as copy:
        for name, content in members.items():
            copy.writestr(name, content)
    return changed


def _keep_the_suite(session, task):
    instance = session.read("swebench-instances/instances.jsonl")[0][0]
    other_fix = instance["patch"].replace("right  # one", "right  # another way")
    files = {
        "instances.json": [
            instance | {"instance_id": "imported", "patch": other_fix},
            instance | {"instance_id": "elsewhere", "base_commit": "1" * 40},
        ],
        "incidents.csv": "id,description,base,check\n"
        "whole,Make a file called done.txt at the top of the project,HEAD,test -f done.txt\n"
        "partial,Something went wrong,,\n",
    }
    write(session.folder, files)
    session.step("tasks add --swebench", "tasks", "add", "--swebench", "instances.json")
    session.step("tasks add --from", "tasks", "add", "--from", "incidents.csv")
    session.step("tasks health", "tasks", "health")
    session.step("tasks accept", "tasks", "accept", task)
    session.step("tasks hold-out", "tasks", "hold-out", task)
    session.step("tasks retire", "tasks", "retire", task, "--reason", "Too easy.")
    writer = ("--model", "writer", "--provider", "anthropic", "-y")
    session.step("tasks rewrite", "tasks", "rewrite", task, *writer)
    session.step("tasks show", "tasks", "show", task)
    session.step("tasks", "tasks")


def start_unfinished_run(session):
    """Mine, pause a run after two rounds of three, and return the state for the recorder."""
    project.shell_repository(session.folder)
    _configure_free_arms(session)
    session.step("mine", "mine")
    session.step("run", "run", "--rounds", 2, "-y")
    return session.folder / ".fairtrial"


def _configure_free_arms(session, **more):
    """Set up two arms that need no model. Between them they state what a run's identity covers."""
    session.configure(
        arms={
            "old": {"harness": "simulated", "solve_rate": 0.5, "envelope": SMALL},
            "new": {
                "command": "sed -i s/wrong/$WORD/ src/one.sh",
                "env": {"WORD": "right"},
                "files": {"notes.txt": "run-tests.sh"},
                "declared": {"retries": "none"},
                "budget": {"turns": 5, "tokens": 1000, "cost_usd": 1},
                "envelope": SMALL,
            },
        },
        tests=SHELL_TESTS,
        sandbox="bubblewrap",
        seed=1,
        gate={"require": "better"},
        **more,
    )


def resumed(session):
    """A run that the release left unfinished, which goes on; then another, which stops early."""
    project.shell_repository(session.folder)
    _configure_free_arms(session)
    shutil.unpack_archive(session.recorded / "unfinished.zip", session.folder / ".fairtrial")
    session.step("mine again", "mine")
    session.step("run with another seed", "run", "--seed", 2, "-y")
    session.step("run", "run", "-y")
    _configure_free_arms(session, stop_early=True)
    session.step("run that stops early", "run", "--new", "-y")
    session.command("export", "harbor-job", "-o", "job")
    session.keep("harbor-job/*/result.json", session.read("job/*/result.json"))
    session.keep("manifest.yaml", session.read(".fairtrial/runs/*/manifest.yaml"))
    session.step("compare", "compare")
    session.step("calibrate", "calibrate", "old", "--trials", 1, "--sample", 1, "-y")


def python_project(session):
    """Mining with pytest. Its hashes depend on the machine's Python, but its ids do not."""
    del session.env["FAIRTRIAL_CACHE"]  # Other tests install the same packages.
    project.python_repository(session.folder)
    session.configure(tests={"envelope": SMALL})
    session.step("mine", "mine")


def demo(session):
    """The demo, which mines and runs a generated Python project."""
    del session.env["FAIRTRIAL_CACHE"]
    session.step("demo", "demo", "--keep", "kept")


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (tables, stored, whole_flow, resumed, python_project, demo)
}


def recorded(name):
    """Return one of the release's records, such as `commands` or a scenario's."""
    return json.loads((RECORDED / f"{name}.json").read_text())
