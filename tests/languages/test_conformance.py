"""One suite that every language passes, and what is particular to some."""

import pytest
from support import projects
from support.projects import BREAK, FIX
from support.repos import Repo, fix_add, start

slow = pytest.mark.slow
POETRY = """\
[tool.poetry]
name = "calc"
version = "1.0"
description = ""
authors = []
[tool.poetry.dependencies]
python = "^3.9"
[tool.poetry.group.test.dependencies]
pytest = "^8.0"
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
"""
JUNIT = {"command": "python -m pytest --junitxml=out/results.xml"}


def grades(repo, commands, **settings):
    return repo.grades(settings, **commands)


@pytest.mark.parametrize(
    "build, tests",
    [
        pytest.param(projects.shell, {"command": "sh run-all.sh"}, id="tap-command"),
        pytest.param(
            lambda r: projects.plain_python(r, {"requirements.txt": "pytest\n"}),
            JUNIT,
            id="junit-command",
        ),
        pytest.param(
            lambda r: projects.plain_python(r, {"pyproject.toml": POETRY}),
            {},
            id="poetry",
            marks=slow,
        ),
        pytest.param(projects.compiled, {}, id="extension", marks=slow),
        pytest.param(projects.go, {}, id="go", marks=slow),
        pytest.param(
            lambda r: projects.go(r, module=False), {}, id="go-before-modules", marks=slow
        ),
        *(
            pytest.param(lambda r, n=name: projects.javascript(r, n), {}, id=name, marks=slow)
            for name in ("vitest", "jest", "mocha", "node:test", "tap")
        ),
        *(
            pytest.param(
                lambda r, n=name: projects.javascript(r, "mocha", packageManager=n),
                {},
                id=name,
                marks=slow,
            )
            for name in ("pnpm@9.15.0", "yarn@1.22.22", "yarn@4.5.3")
        ),
    ],
)
def test_a_language_mines_a_task_and_tells_good_work_from_bad(repo, build, tests):
    source = build(repo)
    repo.configure(tests=tests)
    mined = repo.mine()
    assert len(mined.tasks) == 1, mined.rejected
    assert all("add" in target.lower() for target in mined.tasks[0].facts.targets)
    assert [flag.name for flag in mined.tasks[0].facts.flags] == ["no_canary"] * (
        build is projects.shell
    )
    fix, spoil = FIX.format(source=source), BREAK.format(source=source)
    agents = {
        "right": f"{fix}; echo >notes.txt",
        "wrong": spoil,
        "careless": f"{fix}; {spoil}",
        "broken": f"echo '((' >>{source}",
    }
    expected = {
        "right": "resolved",
        "wrong": "incorrect",
        "careless": "regression",
        "broken": "incorrect",
    }
    assert grades(repo, agents, tests=tests) == expected


@slow
def test_a_tape_file_that_asserts_only_in_subtests_gets_a_canary(repo):
    source = projects.javascript(repo, "tap")
    nested = """\
const test = require("tape"), { double } = require("../src/calc");
test("double", function (t) {
  t.test("takes text", function (st) {
    st.equal(double("two"), 0);
    st.end();
  });
});
"""
    fixed = (repo.root / source).read_text().replace("a * 2", "a * 2 || 0")
    repo.commit(projects.MESSAGE, {source: fixed, "test/text.test.js": nested})
    assert [task.facts.flags for task in repo.mine(last=1).tasks] == [()]


def test_a_commands_script_is_restored_and_a_report_in_the_patch_is_not_read(repo):
    projects.shell(repo)
    settings = {"tests": {"command": "sh run-all.sh"}}
    repo.configure(**settings)
    repo.mine()
    forged = """echo '<testsuite><testcase name="tests/add.sh"/></testsuite>' >report.xml"""
    agents = {"script": "echo 'echo ok 1 - tests/add.sh; echo 1..1' >run-all.sh", "report": forged}
    assert grades(repo, agents, **settings) == {"script": "incorrect", "report": "incorrect"}


def test_a_project_of_no_known_kind_is_told_what_to_write(repo):
    projects.shell(repo)
    assert "tests: {command: COMMAND}" in repo.cli("mine", code=2).stderr
    repo.configure(tests={"command": "echo all fine"})
    assert "no JUnit XML" in repo.cli("mine", code=2).stderr


def test_a_folder_of_a_monorepo_counts_only_its_own_commits(repo):
    source = projects.plain_python(repo, folder="services/calc/")
    repo.commit("Elsewhere", {"other/tests/test_it.py": "def test_it(): assert False\n"})
    mined = repo.mine(path=repo.root / "services/calc", last=1)
    assert mined.commits == 1
    assert mined.tasks[0].facts.targets == ("services/calc/tests/test_add.py::test_add",)
    assert grades(repo, {"right": FIX.format(source=source.removeprefix("services/calc/"))}) == {
        "right": "resolved"
    }


def test_a_submodule_is_part_of_the_workspace(repo, tmp_path):
    inner = Repo.new(tmp_path / "inner")
    inner.commit("Data", {"three.txt": "3"})
    start(repo)
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "data")
    repo.commit("Add data")
    fix_add(
        repo,
        (
            "from calc import add\ndef test_add(): assert add(1, 2) == "
            "int(open('data/three.txt').read())\n"
        ),
    )
    assert len(repo.mine().tasks) == 1


def test_a_suite_may_span_repositories_and_each_is_a_cluster(calc, tmp_path):
    other = Repo.new(tmp_path / "shell")
    projects.shell(other)
    other.configure(tests={"command": "sh run-all.sh"})
    calc.configure(arms={"best": {"harness": "reference"}}, repositories=[str(other.root)])
    assert {task.facts.repository for task in calc.mine().tasks} == {"calc", "shell"}
    calc.run()
    report = calc.json("report")
    assert report["arms"][0]["resolve_rate"]["value"] == 1
    assert "clustered in 2" in report["scope"]
