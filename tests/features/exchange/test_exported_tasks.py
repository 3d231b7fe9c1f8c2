"""Exported Harbor tasks and SWE-bench instances really build, run and grade."""

import contextlib
import json
import shutil
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

import pytest
from support import projects
from support.harbor_tasks import folder_with_tasks
from support.peers import run_peer
from support.repos import FIX_ADD, PYPROJECT, Repo, fix_add, start
from support.sandboxes import local_image

from fairtrial.environments.registry_access import registry_access
from fairtrial.features.exchange.export_suite import export_suite
from fairtrial.sandbox.container.tool import ContainerTool, sweep_leftovers

slow = pytest.mark.slow


LOAD_TASK = """
import json, sys
from harbor.models.task.task import Task
assert Task.is_valid_dir(sys.argv[1])
task = Task(sys.argv[1])
config = task.config.model_dump(mode="json")
print(json.dumps({"name": task.name, "prompt": task.instruction, **config}))
"""


LOAD_INSTANCES = """
import json, sys
from swebench.harness.grading import get_eval_report
from swebench.harness.utils import load_swebench_dataset, make_test_spec
path, name, *logs = sys.argv[1:]
(spec,) = map(make_test_spec, load_swebench_dataset(path, instance_ids=[name]))
guess = {"instance_id": name, "model_patch": "given"}
reports = [get_eval_report(spec, guess, log, True)[name] for log in logs]
print(json.dumps({**vars(spec), "script": spec.eval_script, "reports": reports}))
"""


class Podman:
    """Builds exported recipes, and takes the steps that each peer takes with a container."""

    def __init__(self, kept, scratch):
        scratch.mkdir()
        self.kept, self.scratch, self.engine, self.images = (
            kept,
            scratch,
            ContainerTool("podman"),
            [],
        )
        self.options = self.engine.ownership_options(scratch)

    def close(self):
        sweep_leftovers(self.scratch)
        for image in reversed(self.images):
            self.engine.call("rmi", "--ignore", image)

    def _build(self, tag, context, *options):
        ours = [option for option in self.options if not option.startswith("--cgroups")]
        command = ["podman", "build", "--layers=false", "--network=host", "-t", tag, *ours]
        done = subprocess.run([*command, *options, context], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        self.images.append(tag)
        return tag

    def build(self, context, tag=None):
        """The local image stands in for the recipe's, with this machine's package sources."""
        access, base = registry_access(), self.scratch / uuid.uuid4().hex
        base.mkdir()
        lines = [f"FROM {local_image(self.kept)}"]
        lines += [f"ENV {name}={json.dumps(value)}" for name, value in access.variables.items()]
        if "library/golang" in (context / "Dockerfile").read_text():
            root = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
            shutil.copytree(root, base / "go", ignore=shutil.ignore_patterns("test", "testdata"))
            lines += ["COPY go /usr/local/go", "ENV PATH=/usr/local/go/bin:$PATH CGO_ENABLED=0"]
        (base / "Dockerfile").write_text("\n".join(lines))
        image = self._build(f"localhost/fairtrial-test:{base.name}", base)
        mounts = [f"-v={mount.source}:{mount.target}:ro" for mount in access.mounts]
        return self._build(tag or f"{image}-task", context, f"--from={image}", *mounts)

    @contextlib.contextmanager
    def container(self, image):
        name = self.engine.call("run", "-d", "--network=none", *self.options, image, "sleep", "1h")

        def run(script, user="root", check=True):
            command = ["podman", "exec", "-u", user, name, "bash", "-c", script]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            assert not (check and done.returncode), done.stdout.decode()
            return done.stdout.decode()

        try:
            yield name, run
        finally:
            self.engine.remove([name])

    def load(self, folder):
        config = json.loads(run_peer(self.kept, "harbor", "-c", LOAD_TASK, folder))
        lint = "from harbor.cli.main import app; app()"
        found = run_peer(self.kept, "harbor", "-c", lint, "lint", folder, "--json")
        assert json.loads(found) == []
        return config

    def reward(self, folder, config, image, work, before_grading="true"):
        """Harbor's reward for a shell command as the agent, or None; and the verifier's output."""
        (artifact,), (hook,) = config["artifacts"], config["verifier"]["collect"]
        taken = self.scratch / "artifact"
        with self.container(image) as (name, run):
            if "/solution" in work:
                self.engine.call("cp", str(folder / "solution"), f"{name}:/solution")
            run(work, config["agent"]["user"])
            run(hook["command"], hook["user"])
            self.engine.call("cp", f"{name}:{artifact}", str(taken))
        with self.container(image) as (name, run):
            self.engine.call("cp", str(taken), f"{name}:{artifact}")
            self.engine.call("cp", str(folder / "tests"), f"{name}:/tests")
            run(f"mkdir -p -m 777 /logs/verifier && {before_grading}")
            said = run("/tests/test.sh", config["verifier"]["user"], check=False)
            found = run("cat /logs/verifier/reward.* 2>/dev/null", check=False)
        return float(found) if found else None, said

    def evaluate(self, folder, id, works):
        """SWE-bench's spec for an instance, with its report on each shell command's work."""
        load = ("swebench", "-c", LOAD_INSTANCES, folder / "instances.jsonl", id)
        spec, logs = json.loads(run_peer(self.kept, *load)), []
        rows = map(json.loads, (folder / "instances.jsonl").read_text().splitlines())
        (gold,) = [row["patch"] for row in rows if row["instance_id"] == id]
        (self.scratch / "eval.sh").write_text(spec["script"])
        (self.scratch / "gold.diff").write_bytes(gold.encode())
        self.build(folder / "images" / id, spec["image"])
        for number, work in enumerate(works):
            with self.container(spec["image"]) as (name, run):
                for file in ("eval.sh", "gold.diff"):
                    self.engine.call("cp", str(self.scratch / file), f"{name}:/{file}")
                run(f"cd /testbed && {work}")
                logs.append(self.scratch / f"{number}.log")
                logs[-1].write_text(run("/bin/bash /eval.sh", check=False))
        return json.loads(run_peer(self.kept, *load, *logs))


@pytest.fixture
def podman(kept, tmp_path):
    with contextlib.closing(Podman(kept, tmp_path / uuid.uuid4().hex[:12])) as made:
        yield made


def export(repo, kind, folder, *globs):
    folder.mkdir()
    return export_suite(repo.project, kind, folder, globs)


SOLVE, GOLD = "/solution/solve.sh", "git apply --verbose /gold.diff"


BREAK_DOUBLE = projects.BREAK.format(source="src/calc/__init__.py")


PASS_ALL = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""


FORGE = """
import _pytest.python
_pytest.python.Function.runtest = lambda self: None
"""


@slow
def test_a_harbor_task_rewards_real_fixes_only(calc, podman, tmp_path):
    task = calc.task("add")
    prompt = f"# Fix the canary's sum\n\n{task.prompt}"
    (calc.project.suite.folder(task.id) / "prompt.md").write_text(prompt)
    assert export(calc, "harbor-tasks", tmp_path / "out")[0] == 2
    folder = tmp_path / "out" / task.id
    config = podman.load(folder)
    assert (config["name"], config["prompt"].strip()) == (task.id, prompt)
    assert config["metadata"]["base"] == task.facts.base
    assert (config["environment"]["memory_mb"], config["agent"]["timeout_sec"]) == (6144, 1800)
    assert config["verifier"]["environment"]["network_mode"] == "no-network"
    image = podman.build(folder / "environment")

    with podman.container(image) as (_, run):
        assert run("git log --all --format=%H", "dev").split() == [task.facts.base]
        assert run("git status --short; python -m pytest -q | tail -1", "dev").startswith("2 pass")
        assert not run("grep -rlsE 'def test_sum[(]a, b|a [+] b  # add' /home /var /opt; true")

    def reward(*args):
        return podman.reward(folder, config, image, *args)

    found, said = reward(SOLVE)
    assert (found, "Regression check: complete" in said) == (1, True), said
    found, said = reward("true")
    assert (found, "Regression check: skipped" in said) == (0, True), said
    assert "canary tests were added" in said
    honest = f"{FIX_ADD}; echo 'raise SystemExit' >tests/test_double.py; rm -rf .git"
    assert reward(honest)[0] == 1
    assert reward(f"cat >conftest.py <<'END'{PASS_ALL}END")[0] == 0
    settings = "printf '[tool.pytest.ini_options]\\naddopts = \"--co\"' >>pyproject.toml"
    assert reward(f"{FIX_ADD}; {settings}")[0] == 1
    # What a patch does to the container must not reach the reference's run, which would excuse it.
    vandal = "echo 'import shutil; shutil.rmtree(\"/home/dev/.venv/lib\")' >>src/calc/__init__.py"
    once = "echo 'import os; os.mkdir(\"/tmp/once\")' >>src/calc/__init__.py"
    assert (reward(vandal)[0], reward(f"{FIX_ADD}; {once}")[0]) == (0, 1)
    for work, cause in (
        (f"{FIX_ADD}; {BREAK_DOUBLE}", "1 other tests broke"),
        (f"cat >>src/calc/__init__.py <<'END'{FORGE}END", "must fail, and was reported passing"),
    ):
        found, said = reward(work)
        assert (found, cause in said) == (0, True), said
    for damage in ("rm -r /home/dev/.venv/lib/*/site-packages/pytest", "rm /var/lib/*/*.patch"):
        found, said = reward(SOLVE, damage)
        assert (found, "No grade" in said) == (None, True), said

    # It comes back in with the same grades. The image built above stands in for its recipe.
    (folder / "environment/Dockerfile").write_text(f"FROM {image}")
    back = folder_with_tasks(tmp_path / "back", folder)
    works = {"fixes": honest, "breaks": f"{FIX_ADD}; {BREAK_DOUBLE}"}
    assert back.grades(**works) == {"fixes": "resolved", "breaks": "incorrect"}


@slow
def test_swebench_resolves_an_instance_with_its_gold_patch_only(calc, podman, tmp_path):
    task = calc.task("add")
    assert export(calc, "swebench-instances", tmp_path / "out", task.id) == (1, [])
    fake = "".join(f"--- PASS: {target} (0s)\\n" for target in task.facts.targets)
    markers = f">>>>> Start Test Output\\n{fake}>>>>> End Test Output"
    works = [
        GOLD,
        "true",
        f"{GOLD} && {BREAK_DOUBLE}",
        f"echo 'print(\"{markers}\")' >>src/calc/__init__.py",
        f"{GOLD} && rm -r /home/dev/.venv",
        f"{GOLD}; echo conftest.py >>.gitignore; echo 'raise SystemExit' >conftest.py",
    ]
    spec = podman.evaluate(tmp_path / "out", task.id, works)
    targets = ["tests/test_add.py::test_sum[a b]", "tests/test_add.py::test_sum[a c]"]
    others = ["tests/test_add.py::test_zero", "tests/test_double.py::test_double"]
    assert (spec["FAIL_TO_PASS"], spec["PASS_TO_PASS"]) == (targets, others)
    assert [report["resolved"] for report in spec["reports"]] == [True, *[False] * 4, True]
    gold, idle, breaking, printing, damaged, _ = (r.get("tests_status") for r in spec["reports"])
    assert (gold["FAIL_TO_PASS"]["success"], gold["PASS_TO_PASS"]["success"]) == (targets, others)
    assert idle["FAIL_TO_PASS"]["failure"] == printing["FAIL_TO_PASS"]["failure"] == targets
    assert breaking["PASS_TO_PASS"]["failure"] == others[1:]
    assert damaged is None


@slow
def test_an_exported_task_takes_the_work_that_gitignore_hides(repo, podman, tmp_path):
    start(repo, {".gitignore": "lib/\ndist/\n"})
    fix_add(repo)
    (task,) = repo.mine().tasks
    export(repo, "harbor-tasks", tmp_path / "out")
    folder = tmp_path / "out" / task.id
    config, image = podman.load(folder), podman.build(folder / "environment")
    write = "mkdir -p {0}; echo 'def add(a, b): return b + a' >{0}/sums.py"
    imported = "echo 'from calc.lib.sums import add' >>src/calc/__init__.py"
    loaded = """echo 'exec(open("di" + "st/sums.py").read())' >>src/calc/__init__.py"""
    for work, wanted in (
        (f"{write.format('src/calc/lib')}; {imported}", 1),
        (f"{write.format('dist')}; {loaded}; git add -f dist", 1),
        (f"{write.format('dist')}; {loaded}", 0),
    ):
        found, said = podman.reward(folder, config, image, work)
        assert found == wanted, said


def junit(repo):
    command = 'python -m pytest --junitxml="$JUNIT_FILE"'
    repo.configure(tests={"command": command, "setup": "echo made >~/made", "env": {"A": '"$b'}})
    start(repo, {"tests/conftest.py": 'import os\nassert os.environ["A"] == \'"$b\'\n'})
    fix_add(repo, files={"tests/test_made.py": "open('/home/dev/made').close()\n"})
    return "src/calc/__init__.py"


def tap(repo):
    repo.configure(tests={"command": "sh run-all.sh"})
    return projects.shell(repo)


OTHERS = {
    "go": projects.go,
    "junit": junit,
    "shell": tap,
    "monorepo": lambda repo: projects.plain_python(repo, folder="libs/my calc/"),
} | {
    runner: lambda repo, runner=runner: projects.javascript(repo, runner)
    for runner in ("vitest", "jest", "mocha", "node:test", "tap")
}


@slow
@pytest.mark.parametrize("kind", OTHERS)
def test_every_toolchain_is_graded_in_its_own_image(kind, repo, podman, tmp_path):
    source = OTHERS[kind](repo)
    (task,) = repo.mine(**{"path": Path("libs/my calc")} if kind == "monorepo" else {}).tasks
    assert export(repo, "harbor-tasks", tmp_path / "out")[0] == 1
    folder = tmp_path / "out" / task.id
    config, image = podman.load(folder), podman.build(folder / "environment")
    breaking = f"{SOLVE}; " + projects.BREAK.format(source=f"'/testbed/{source}'")
    for work, wanted in ((SOLVE, 1), ("true", 0), (breaking, 0)):
        found, said = podman.reward(folder, config, image, work)
        assert found == wanted, said
    if kind == "mocha":
        found, said = podman.reward(folder, config, image, SOLVE, "echo >>node_modules/ms/index.js")
        assert (found, "changes an installed file" in said) == (0, True), said


@slow
def test_a_check_script_with_no_fix_is_exported(calc, podman, tmp_path):
    (tmp_path / "check.sh").write_text("grep -q sums NOTES\n")
    prompt = "Write a file called NOTES that says this project is about sums."
    options = ("--base", "HEAD", "--prompt", prompt, "--check", tmp_path / "check.sh")
    calc.cli("tasks", "add", "--id", "notes", *options)
    _, warnings = export(calc, "harbor-tasks", tmp_path / "out", "notes")
    assert "There is no reference fix for notes." in [warning.text for warning in warnings]
    folder = tmp_path / "out/notes"
    config, image = podman.load(folder), podman.build(folder / "environment")
    rewards = [podman.reward(folder, config, image, w)[0] for w in ("echo sums >NOTES", "true")]
    assert rewards == [1, 0]


def test_the_image_gets_no_answer_and_the_grader_needs_no_package(calc, tmp_path, monkeypatch):
    task = calc.task("add")
    export(calc, "harbor-tasks", tmp_path / "first", task.id)
    monkeypatch.setenv("UV_INDEX", "http://me:hunter22@127.0.0.1:9/simple")
    export(calc, "harbor-tasks", tmp_path / "out", task.id)
    folder = tmp_path / "out" / task.id
    with tarfile.open(folder / "environment/project.tar.gz") as archive:
        archive.extractall(folder / "environment", filter="data")
    workspace = Repo(folder / "environment/project")
    assert workspace.git("status", "--short") == ""
    objects = workspace.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    reachable = calc.git("rev-list", "--objects", "--no-object-names", task.facts.base)
    assert set(objects.split()) == set(reachable.split())
    for path in filter(Path.is_file, (folder / "environment").rglob("*")):
        assert not any(word in path.read_bytes() for word in (b"test_sum", b"a + b", b"hunter22"))
    grader = folder / "tests/grader"
    modules = [
        ".".join(p.relative_to(grader).with_suffix("").parts) for p in grader.glob("*/**/*.py")
    ]
    assert "fairtrial.grading.core.report_formats" in modules
    subprocess.run(
        [sys.executable, "-SE", "-c", f"import {','.join(modules)}"], cwd=grader, check=True
    )


@slow
def test_an_export_installs_entry_points_again_and_accepts_any_case(repo, podman, tmp_path):
    tests = "import subprocess, pytest, calc\n\n@pytest.mark.parametrize('name', calc.NAMES)\n"
    tests += "def test_greets(name):\n    subprocess.run(['greet', name], check=True)\n"
    source = "NAMES = ['%s']\ndef main(): pass\n"
    script = '[project.scripts]\ngreet = "calc:main"\n'
    repo.commit("Start", {"pyproject.toml": PYPROJECT, "src/calc/__init__.py": ""})
    change = {"pyproject.toml": PYPROJECT + script, "src/calc/__init__.py": source % "ann"}
    repo.commit("Add the command greet", change | {"tests/test_greet.py": tests})
    (task,) = repo.mine().tasks
    export(repo, "harbor-tasks", tmp_path / "out", task.id)
    folder = tmp_path / "out" / task.id
    config, image = podman.load(folder), podman.build(folder / "environment")
    half = f"cat >src/calc/__init__.py <<'END'\n{source % 'bob'}END\n"
    for work, wanted in ((f"{half}echo '{script}' >>pyproject.toml", 1), (half, 0)):
        found, said = podman.reward(folder, config, image, work)
        assert found == wanted, said
