"""Finding a set-up that works, and using it alike for mining, agents and grading."""

import pytest
from support import projects
from support.mining import feature
from support.repos import FIX_ADD, PYPROJECT, fix_add, start

from fairtrial.features.mine.failures import advice_for
from fairtrial.records.task import Environment

WORKFLOW = """\
jobs:
  test:
    steps:
      - run: sh scripts/migrate.sh
      - run: pytest
        env: {SUM: "3"}
"""
NEEDS_SETUP = """\
import os, pathlib, calc

def test_add():
    assert pathlib.Path("schema.txt").read_text() == "ready\\n"
    assert calc.add(1, 2) == int(os.environ["SUM"])
"""


def application(repo):
    files = {".github/workflows/ci.yml": WORKFLOW, "scripts/migrate.sh": "echo ready >schema.txt"}
    start(repo, files)
    fix_add(repo, NEEDS_SETUP)


def test_what_ci_does_is_done_for_mining_agent_and_grader_and_is_no_part_of_a_patch(repo):
    application(repo)
    repo.write({".env": "SUM=the-users-own\n"})
    mined = repo.json("mine")
    assert [(s["variables"], s["prepare"], s["passed"]) for s in mined["setups"]] == [
        (["SUM"], ["sh scripts/migrate.sh"], 2)
    ]
    agents = {"right": f'grep ready schema.txt && test "$SUM" = 3 && {FIX_ADD}', "idle": "true"}
    assert repo.grades(**agents) == {"right": "resolved", "idle": "no_change"}
    assert not any("schema.txt" in repo.stored(each, "patch.diff") for each in repo.attempts())


def test_init_writes_the_setup_that_it_tried_and_mining_accepts_it(repo):
    application(repo)
    assert "2 of 2 sampled tests pass" in " ".join(repo.cli("init").stdout.split())
    tests = repo.project.settings.tests
    assert (tests.env, tests.prepare) == ({"SUM": "3"}, ("sh scripts/migrate.sh",))
    (task,) = repo.mine().tasks
    assert task.facts.environment.prepare == ("sh scripts/migrate.sh",)


def test_mine_shows_that_its_search_for_a_setup_has_ended(repo):
    application(repo)
    assert "Finding a set-up that works: 1/1" in repo.cli("mine").stderr


def test_init_names_the_sampled_tests_that_fail(repo):
    start(repo, {"tests/test_online.py": "def test_download(): raise OSError('no network')\n"})
    said = " ".join(repo.cli("init").stdout.split())
    assert "1 of 2 sampled tests pass" in said
    assert "Not passing: tests/test_online.py::test_download. It fails with:" in said
    assert "OSError: no network" in said
    assert "services: {}" not in said


def test_init_gives_the_first_error_that_says_anything(repo):
    start(repo, {"tests/test_a.py": "def test_a(): assert 0\ndef test_b(): open('/absent')"})
    said = " ".join(repo.cli("init").stdout.split())
    assert "tests/test_a.py::test_b fails with: FileNotFoundError" in said


def test_init_tells_a_file_that_cannot_be_loaded_from_a_test_that_fails(repo):
    start(repo, {"tests/test_a.py": "import absent\n", "tests/test_b.py": "def test_b(): assert 0"})
    said = " ".join(repo.cli("init").stdout.split())
    assert (
        "Not passing: tests/test_b.py::test_b. Could not be loaded: tests/test_a.py. "
        "It fails with: ModuleNotFoundError: No module named 'absent'"
    ) in said


def test_a_failing_test_s_name_stays_a_comment_in_the_config(repo):
    test = 'globals()["test_a\\u2028trials: 9\\x1b"] = lambda: 1 / 0\n'
    start(repo, {"tests/test_odd.py": test})
    repo.cli("init")
    assert "trials: 9" in " ".join(repo.read("fairtrial.yaml").replace("#", "").split())
    assert repo.project.settings.trials == 3


@pytest.mark.slow
def test_a_server_that_only_ci_starts_can_be_turned_off(repo):
    job = "jobs: {test: {services: {cache: {image: redis}}, steps: [run: pytest]}}"
    start(repo, {".github/workflows/ci.yml": job})
    fix_add(repo)
    assert "write `services: {}` under `tests:`" in " ".join(repo.cli("init").stdout.split())
    assert list(repo.project.settings.tests.services) == ["redis"]
    repo.configure(tests={"services": {}})
    (task,) = repo.mine().tasks
    assert not task.facts.environment.services


def test_an_agent_finds_the_build_done_and_only_its_own_edits_are_taken(repo):
    start(repo, {"old.txt": ""})
    fix_add(repo)
    tests = {"setup": "mkdir -p uploads/new", "build": "echo 1 | tee a.out >b.out; rm old.txt"}
    repo.configure(tests=tests)
    repo.mine()
    attempt = repo.attempt("test -d uploads/new && cat a.out >>b.out", settings={"tests": tests})
    patch = repo.stored(attempt, "patch.diff")
    assert [line for line in patch.splitlines() if line.startswith("diff")] == [
        "diff --git a/b.out b/b.out"
    ]


def test_with_no_working_setup_mining_stops_with_the_error_its_log_and_the_line_to_write(repo):
    start(repo, {"tests/conftest.py": "import os\nos.environ['SHOP_MODE']\n"})
    for name in ("one", "two", "three", "four"):
        repo.commit(f"Add {name}(), which returns its own name", feature(name))
    done = repo.cli("mine", code=2)
    assert "no Python test passes" in done.stderr
    assert "KeyError: 'SHOP_MODE'" in done.stderr
    assert "`tests: {env: {SHOP_MODE: VALUE}}`" in done.stderr
    assert "Validating changes: 1/" not in done.stderr
    with open(done.stderr.split("The whole log is ")[-1].split()[0]) as log:
        assert "conftest.py" in log.read()


def test_a_new_test_that_fails_with_the_fix_too_is_not_said_to_pass_already(repo):
    start(repo)
    fix_add(repo, "def test_zero(): pass\ndef test_add(): raise OSError('no licence server')\n")
    assert "OSError: no licence server" in repo.cli("mine", code=2).stderr


def test_a_wrong_assertion_names_its_commit_and_is_not_blamed_on_the_setup_alone(repo):
    start(repo)
    commit = fix_add(repo, "def test_zero(): pass\ndef test_add(): assert 1 + 2 == 4\n")
    said = " ".join(repo.cli("mine", code=2).stdout.split())
    assert f"1 commit ({commit[:8]}): " in said
    assert "may simply have been wrong" in said


def test_projects_in_two_folders_make_one_suite_with_one_task_for_a_change(repo):
    projects.plain_python(repo, {"api/requirements.txt": ""}, "api/")
    source = projects.plain_python(repo, {"jobs/requirements.txt": ""}, "jobs/")
    both = {}
    for folder in ("api", "jobs"):
        both[f"{folder}/calc/one.py"] = "ONE = 1\n"
        both[f"{folder}/tests/test_one.py"] = "from calc import one\ndef test_one(): one.ONE\n"
    repo.commit("Add ONE to both", both)
    mined = repo.mine(last=2)
    assert sorted(task.facts.environment.path for task in mined.tasks) == ["api", "jobs"]
    assert source.encode() in repo.task("add").fix


@pytest.mark.parametrize(
    "errors, line",
    [
        ("connect ECONNREFUSED 127.0.0.1:27017", "services: [mongodb]"),
        ('Config validation error: "JWT_SECRET" is required', "env: {JWT_SECRET: VALUE}"),
        ("ImproperlyConfigured: Set the DATABASE_URL environment", "env: {DATABASE_URL: VALUE}"),
        ("ModuleNotFoundError: No module named 'yaml'", 'packages: ["yaml"]'),
        ('File "a.py", line 5432, in run', "another `python` than 3.12"),
    ],
)
def test_advice_names_the_line_of_the_config(errors, line):
    environment = Environment(toolchain="python", runner="pytest", runtime="3.12")
    assert line in advice_for(errors, environment)


@pytest.mark.slow
def test_a_package_that_cannot_be_built_is_left_out_and_one_that_the_fix_removes_is_kept(repo):
    def requiring(*names):
        return {"pyproject.toml": PYPROJECT.replace('["pytest"]', repr(["pytest", *names]))}

    # It has no wheel, and its set-up script is Python 2.
    start(repo, requiring("six", "tomli", "wsgiref"))
    fix_add(repo, files=requiring("tomli", "wsgiref"))
    repo.configure(tests={"skip_packages": "tomli"})
    (task,) = repo.mine().tasks
    environment = task.facts.environment
    assert environment.skipped_packages == ("tomli", "wsgiref")
    assert {pin.partition("=")[0] for pin in environment.packages} & {"six", "tomli"} == {"six"}


@pytest.mark.slow
def test_setuptools_is_added_for_a_project_that_takes_it_for_granted(repo):
    start(repo, {"tests/conftest.py": "import pkg_resources\n"})
    fix_add(repo)
    (task,) = repo.mine().tasks
    assert any(pin.startswith("setuptools==") for pin in task.facts.environment.packages)
    assert "setuptools<81. 2 of 2 sampled tests pass" in " ".join(repo.cli("init").stdout.split())


@pytest.mark.slow
def test_setuptools_is_added_even_if_few_tests_lack_it(repo):
    old = "import pytest\n@pytest.mark.parametrize('n', range(30))\ndef test_many(n): pass\n"
    start(repo, {"tests/test_old.py": f"{old}def test_one(): import pkg_resources\n"})
    test = "import calc\ndef test_add(): assert calc.add(1, 2) == 3\n"
    fix_add(repo, f"{test}def test_both(): import pkg_resources; test_add()\n")
    (task,) = repo.mine().tasks
    assert len(task.facts.targets) == 2
    assert "setuptools<81" in repo.cli("init").stdout


@pytest.mark.slow
def test_when_setuptools_cannot_be_added_the_error_is_the_one_that_the_tests_gave(repo):
    files = {"tests/conftest.py": "import pkg_resources\n", "requirements.txt": "setuptools>=82\n"}
    start(repo, files)
    fix_add(repo)
    for done in (repo.cli("mine", code=2), repo.cli("init")):
        said = " ".join((done.stdout + done.stderr).split())
        assert "No module named 'pkg_resources'" in said
        assert "Because you require" not in said


def test_examples_that_would_steer_an_agent_reach_only_the_tests(repo):
    start(repo, {".env.example": "ANTHROPIC_MODEL=small\nSUM=3\n"})
    test = "import os\ndef test_add(): assert os.environ['ANTHROPIC_MODEL'] and add(1, 2) == 3\n"
    fix_add(repo, f"from calc import add\n{test}")
    repo.mine()
    attempt = repo.attempt(f'echo "$SUM:$ANTHROPIC_MODEL"; {FIX_ADD}')
    assert (attempt.grade, repo.stored(attempt, "agent.log")) == ("resolved", "3:\n")


def test_a_step_that_works_only_with_the_fix_makes_no_targets(repo):
    start(repo)
    fix_add(repo, "def test_seeded(): open('seeded')\n")
    repo.configure(tests={"prepare": "grep 'a + b' src/calc/__init__.py && touch seeded"})
    mined = repo.mine()
    assert not mined.tasks
    assert any("prepares its tests needs the fix" in each.reason for each in mined.rejected)


@pytest.mark.slow
def test_a_container_s_env_file_is_read_as_each_patch_has_it_and_never_stored(repo):
    compose = "services:\n  app: {build: ., env_file: app.env}\n"
    secret = "PAY_TOKEN=made-up-token-5d1c9\n"
    start(repo, {"compose.yaml": compose, "app.env": secret})
    code = "import os\ndef vat(): return os.environ['%s']\n"
    test = "import calc.vat, os\ndef test_vat():\n"
    test += "    assert calc.vat.vat() == '23', os.environ['PAY_TOKEN']"
    files = {
        "app.env": secret + "VAT=23\n",
        "src/calc/vat.py": code % "VAT",
        "tests/test_vat.py": test,
    }
    repo.commit("Add calc.vat.vat(), which returns the rate of '23' from app.env", files)
    repo.write({"app.env": "VAT=the-users-own\n"})
    (task,) = repo.mine().tasks
    assert task.facts.environment.env_files == ("app.env",)
    assert "made-up" not in repr(task.facts)
    write = f'test -z "$VAT" && test -n "$PAY_TOKEN" && printf "{code % "RATE"}" >src/calc/vat.py'
    agents = {
        "right": f"{write}; echo RATE=23 >>app.env",
        "wrong": f"{write}; echo RATE=5 >>app.env",
    }
    assert repo.grades(**agents) == {"right": "resolved", "wrong": "incorrect"}
    assert "made-up" not in repr([attempt.grading for attempt in repo.attempts()])
