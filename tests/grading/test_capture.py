"""Taking an agent's work from its workspace."""

import pytest
from support import projects
from support.edits import SOURCE, append, flags
from support.repos import FIX_ADD, Repo, fix_add, start

from fairtrial.files.trees import File, FolderTree
from fairtrial.git import apply_patch
from fairtrial.grading import capture
from fairtrial.sandbox.disk import Disk


def test_strays_and_litter_do_not_spoil_a_right_fix(calc):
    strays = (
        "head -c 999 /dev/urandom >blob.bin; head -c 21M /dev/zero >huge; echo x >debug.log; "
        "mkfifo pipe"
    )
    attempt = calc.attempt(f"{FIX_ADD}; {strays}; pytest -q; git init -q nested")
    patch = calc.stored(attempt, "patch.diff")
    assert attempt.grade == "resolved"
    assert (flags(attempt)) == ["files_left_out"]
    assert [line.split()[2] for line in patch.splitlines() if line.startswith("diff")] == [
        "a/blob.bin",
        f"a/{SOURCE}",
    ]


def test_binary_files_and_missing_final_newlines_are_graded_byte_for_byte(repo):
    reader = "DATA_FILES = ['table.bin', 'word.txt']\n"
    start(repo, {".gitattributes": "* text=auto eol=crlf\n", "src/calc/files.py": reader})
    tests = """\
        import pathlib

        def test_bytes():
            assert pathlib.Path("src/calc/table.bin").read_bytes() == b"\\0\\xff\\r\\n"
            assert pathlib.Path("src/calc/word.txt").read_bytes() == b"a\\nb"
        """
    files = {
        "src/calc/table.bin": b"\0\xff\r\n",
        "src/calc/word.txt": b"a\nb",
        "tests/test_bytes.py": tests,
    }
    repo.commit(
        "Add the data files table.bin and word.txt, which the package reads at start", files
    )
    repo.mine()
    agent = r"printf '\0\377\r\n' >src/calc/table.bin; printf 'a\nb' >src/calc/word.txt; touch note"
    attempt = repo.attempt(agent, "data")
    assert attempt.grade == "resolved"
    stored = apply_patch(
        FolderTree(repo.root / "absent"), repo.stored(attempt, "patch.diff").encode()
    )
    assert stored["src/calc/word.txt"] == File(b"a\nb")


def test_untracked_staged_committed_and_branched_work_give_one_patch(calc):
    work = (
        f"echo 'def add(a, b): return a + b' >src/calc/new.py; {append('from calc.new import add')}"
    )
    endings = [
        "true",
        "git add -A",
        "git add -A; git commit -qm x",
        "git checkout -qb b; git add -A; git commit -qm x",
        "rm -rf .git",
    ]
    calc.configure(
        arms={f"a{n}": {"command": f"set -e; {work}; {end}"} for n, end in enumerate(endings)}
    )
    calc.run("add", jobs=1)
    attempts = calc.attempts()
    assert {(attempt.stop, attempt.grade) for attempt in attempts} == {("finished", "resolved")}
    assert len({calc.stored(attempt, "patch.diff") for attempt in attempts}) == 1
    assert sum(attempt.grading.cached for attempt in attempts) == 4


@pytest.mark.slow
def test_an_edit_inside_a_submodule_is_captured(repo, tmp_path):
    inner = Repo.new(tmp_path / "inner")
    inner.commit("Start", {"offset.txt": "0"})
    reader = "def offset():\n    return int(open('vendor/offset.txt').read())\n"
    start(repo, {"src/calc/offsets.py": reader})
    repo.git(
        "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(inner.root), "vendor"
    )
    repo.commit("Vendor it")
    fix_add(
        repo,
        (
            "from calc import add\nfrom calc.offsets import offset\n\n"
            "def test_add():\n    assert add(1, 2) == 3 + offset()\n"
        ),
    )
    repo.mine()
    attempt = repo.attempt("echo -4 >vendor/offset.txt")
    assert "vendor/offset.txt" in repo.stored(attempt, "patch.diff")
    assert attempt.grade == "resolved"


def test_what_set_up_changed_is_not_the_agents_work(repo):
    start(repo, {"VERSION": "unset\n"})
    fix_add(repo)
    settings = {"tests": {"setup": "echo built >VERSION; echo made >generated.txt"}}
    repo.configure(**settings)
    repo.mine()
    attempt = repo.attempt("cat VERSION generated.txt; touch VERSION", settings=settings)
    assert (repo.stored(attempt, "agent.log")) == "built\nmade\n"
    assert attempt.grade == "no_change"


@pytest.mark.parametrize(
    "build, tests, work",
    [
        pytest.param(
            projects.plain_python,
            {},
            "d=$(dirname $source); mkdir $d/build; echo 'def plus(a, b): return a + b' "
            ">$d/build/sums.py; sed -i 's/a - b/plus(a, b)/' $source; "
            "[ $(basename $source) = __init__.py ] && dot=.; "
            'echo "from ${dot}build.sums import plus" >>$source',
            id="python",
        ),
        pytest.param(
            projects.shell,
            {"command": "sh run-all.sh"},
            "mkdir build; sed 's/a - b/a + b/' $source >build/sums; echo '. build/sums' >$source",
            id="shell",
        ),
        pytest.param(
            lambda repo: projects.javascript(repo, "node:test"),
            {},
            "mkdir src/build; echo 'module.exports = (a, b) => a + b' >src/build/index.js; "
            """sed -i 's|a - b|require("./build")(a, b)|' $source""",
            id="javascript",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            projects.go,
            {},
            "mkdir build; echo 'package build; func Plus(a, b int) int { return a + b }' "
            """>build/sums.go; sed -i -e '1a import "example.org/team/calc/build"' """
            "-e 's/a - b/build.Plus(a, b)/' $source",
            id="go",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_fix_in_a_new_module_that_git_ignores_is_resolved(repo, build, tests, work):
    repo.commit("Ignore output", {".gitignore": "build/\n*.log\n"})
    source = build(repo)
    repo.configure(tests=tests)
    repo.mine()
    attempt = repo.attempt(f"source={source}; {work}; echo >run.log", settings={"tests": tests})
    assert (attempt.grade, flags(attempt)) == ("resolved", [])
    assert "run.log" not in repo.stored(attempt, "patch.diff")


def test_a_rename_that_changes_only_case_is_captured_on_a_disk_that_ignores_case(calc, monkeypatch):
    read, status = Disk.read_original, capture.lstat_beneath
    monkeypatch.setattr(Disk, "read_original", lambda disk, path: read(disk, path.lower()))
    monkeypatch.setattr(capture, "lstat_beneath", lambda root, path: status(root, path.lower()))
    attempt = calc.attempt("mv tests/test_double.py tests/test_Double.py")
    assert "b/tests/test_Double.py" in calc.stored(attempt, "patch.diff")
