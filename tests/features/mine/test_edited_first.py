"""Running the edited tests first, and still counting the others that the fix turns green."""

import json
import textwrap

import pytest
from support import projects
from support.mining import MemoryTree
from support.repos import FIX_ADD, SOURCE, fix_add, start

from fairtrial.features.mine.edited_first import edited_selection
from fairtrial.grading.core.test_ids import is_named_in
from fairtrial.grading.test_runner import TaskTestRunner

PYTHON = """\
import pytest
from calc import add

ROWS = [1]

@pytest.fixture
def test_client():
    return 1

class TestSum:
    def setup_method(self):
        self.n = 2

    @pytest.mark.parametrize("n", [3])
    def test_old(self, n):
        assert n == 4

def test_other():
    assert ROWS
"""
GO = """\
package calc
var rows = []int{1}
func TestMain(m *testing.M) { run(2) }
func TestOld(t *testing.T) { check(4) }
func TestOther(t *testing.T) {}
"""
JAVASCRIPT = """\
const { add } = require("../calc");
describe("sums", () => {
  beforeEach(() => reset(2));
  it("adds", () => check(4));
  it("subtracts", () => {});
});
"""


@pytest.mark.parametrize(
    ("text", "old", "new", "tried"),
    [
        (PYTHON, "n == 4", "n == 5", {"test_old"}),
        (PYTHON, "[3]", "[3, 4]", {"test_old"}),
        (PYTHON, "add\n", "add, sub\n# More.\nNEW = 1\ndef test_new(): ...\n", {"test_new"}),
        (PYTHON, "ROWS = [1]", "ROWS = [1, 2]\ndef test_new(): ...", None),
        (PYTHON, "return 1", "return 2", None),
        (PYTHON, "self.n = 2", "self.n = 3", None),
        (PYTHON, "class TestSum:", "def test_new(): ...\nclass TestSum(Base):", None),
        (GO, "check(4)", "check(5)", {"TestOld"}),
        (GO, "{1}", "{1, 2}\nfunc TestNew(t *testing.T) {}", None),
        (GO, "run(2)", "run(3)", None),
        (JAVASCRIPT, "check(4)", "check(5)", {"adds"}),
        (JAVASCRIPT, "add }", "add, sub }", None),
        (JAVASCRIPT, "reset(2));", "reset(3)); it('is new', () => {});", None),
    ],
)
def test_edited_functions_are_tried_alone_unless_shared_code_changed(text, old, new, tried):
    path = {GO: "calc_test.go", JAVASCRIPT: "calc.test.js", PYTHON: "test_calc.py"}[text]
    base, reference = MemoryTree({path: text}), MemoryTree({path: text.replace(old, new)})
    selection = edited_selection([path], base, reference)
    assert (selection and selection.functions) == tried


@pytest.mark.parametrize("path", ["tests/test_a.py", "conftest.py"])
@pytest.mark.parametrize(
    ("code", "rounds"),
    [
        ("N = 1", 3),
        ("@fixture\ndef n():\n    return random.random()", 3),
        ("@fixture(scope='session')\ndef n():\n    return random.random()", 1),
        ("N = random.random()", 1),
    ],
)
def test_chance_that_is_read_once_needs_a_process_for_each_repeat(path, code, rounds):
    files = {"tests/test_a.py": "def test_a(): ...\n"}
    files[path] = f"import random\n{code}\n{files.get(path, '')}"
    selection = edited_selection(["tests/test_a.py"], MemoryTree({}), MemoryTree(files))
    assert (selection.functions, selection.rounds) == (None, rounds)


@pytest.mark.parametrize(
    ("test", "name"),
    [
        ("a/test_b.py::Sum::test_c[x::y/z]", "test_c"),
        ("a/b_test.go::TestC/x::y", "TestC"),
        ("a/test_b.py::test1", "test1"),
        ("a/b.test.js::sums > GET /a [b] works", "GET /a [b] works"),
    ],
)
def test_the_function_of_an_id(test, name):
    assert is_named_in(test, [name])
    assert not is_named_in(test, [name[1:], "other"])


OLD_TESTS = """\
import calc

def test_red_until_the_fix():
    assert calc.ZERO == 0

def test_green():
    assert calc.double(2) == 4
"""
NEW_TEST = "\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
WHOLE_FIX = f"{FIX_ADD}; echo 'ZERO = 0' >>src/calc/__init__.py"


def change_with_an_unedited_red_test(repo, new_test, other_files=None):
    start(repo, {"tests/test_calc.py": OLD_TESTS, **(other_files or {})})
    source = SOURCE.replace("a - b", "a + b") + "\nZERO = 0\n"
    files = {"src/calc/__init__.py": source, "tests/test_calc.py": OLD_TESTS + new_test}
    repo.commit("Make add(a, b) return the sum of its arguments, and add ZERO", files)
    (task,) = repo.mine().tasks
    return task.facts


@pytest.mark.parametrize(
    ("tests", "of_breaking"), [({}, "regression"), ({"regression_scope": []}, "resolved")]
)
@pytest.mark.slow
def test_a_test_that_mining_left_out_counts_when_a_patch_is_graded(repo, tests, of_breaking):
    facts = change_with_an_unedited_red_test(repo, NEW_TEST)
    assert (facts.targets, facts.tests_tried) == (("tests/test_calc.py::test_add",), ("test_add",))
    breaking = f"{WHOLE_FIX}; echo 'double = abs' >>src/calc/__init__.py"
    grades = repo.grades(
        whole=WHOLE_FIX, half=FIX_ADD, breaking=breaking, settings={"tests": tests}
    )
    assert grades == {"whole": "resolved", "half": "incomplete", "breaking": of_breaking}


@pytest.mark.slow
def test_it_counts_in_a_file_that_the_whole_suite_leaves_out_and_in_an_export(repo, tmp_path):
    settings = {"pytest.ini": "[pytest]\naddopts = --ignore-glob=*/test_calc.py\n"}
    change_with_an_unedited_red_test(repo, NEW_TEST, settings)
    assert repo.grades(whole=WHOLE_FIX, half=FIX_ADD) == {"whole": "resolved", "half": "incomplete"}
    repo.cli("export", "swebench-instances", "-o", tmp_path / "out")
    (instances,) = (tmp_path / "out").glob("*.jsonl")
    assert "test_red_until_the_fix" in str(json.loads(instances.read_text())["FAIL_TO_PASS"])


def test_whole_files_are_run_when_the_edited_tests_give_no_target(repo):
    facts = change_with_an_unedited_red_test(repo, "\ndef test_new():\n    assert calc\n")
    assert facts.targets == ("tests/test_calc.py::test_red_until_the_fix",)
    assert not facts.tests_tried


@pytest.fixture
def runs(monkeypatch):
    """The rounds of each test run, in order."""
    seen = []
    run = TaskTestRunner.run

    def counted(self, patch, selection, *arguments, **options):
        seen.append(selection.rounds)
        return run(self, patch, selection, *arguments, **options)

    monkeypatch.setattr(TaskTestRunner, "run", counted)
    return seen


COUNTS_ITS_RUNS = """
RUNS = []

def test_add():
    RUNS.append(1)
    assert {}
"""


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("calc.add(1, 2) == 3", [3, 3, 1]),
        ("calc.add(1, 2) == 3 and len(RUNS) == 1", [3, 1, 1, 1, 1, 1, 1]),
        ("calc.add(1, 2) == 3 or len(RUNS) == 3", [3, 3, *[1] * 12]),
    ],
    ids=["steady", "needs a clean start", "passes once without the fix"],
)
def test_repeats_share_a_process_unless_their_results_differ(repo, runs, check, expected):
    facts = change_with_an_unedited_red_test(repo, COUNTS_ITS_RUNS.format(check))
    assert facts.targets == ("tests/test_calc.py::test_add",)
    assert runs == expected


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["jest", "mocha", "vitest"])
def test_only_the_edited_titles_of_a_javascript_file_are_run(repo, runner):
    source = projects.javascript(repo, runner)
    (path,) = repo.git("ls-files", "test/double*").split()
    head, _, test = repo.read(path).partition("\n" + ("it(" if runner == "mocha" else "test("))
    test = ("it(" if runner == "mocha" else "test(") + test
    red = test.replace("its result", "zero").replace("(2)", "(0)").replace("4)", "1)")
    repo.commit("Add a test that fails", {path: f"{head}\n{test}{red}"})
    new = (
        test.replace("gives its result", "of (a|b) [is] 5*")
        .replace("(2)", "(3)")
        .replace("4)", "7)")
    )
    fixed = repo.read(source).replace("a * 2", "a === 2 ? 4 : a * 2 + 1")
    message = "Make double() add one to its result, unless its argument is two"
    repo.commit(
        message, {source: fixed, path: repo.read(path) + new}, author="other@example.invalid"
    )
    (task,) = repo.mine(last=1).tasks
    assert task.facts.tests_tried == ("double of (a|b) [is] 5*",)
    assert [target.partition("::")[2] for target in task.facts.targets] == [*task.facts.tests_tried]
    assert not task.has_flag("no_canary")
    edit = "sed -i 's/a [*] 2/a === {} ? 7 : {}/' " + source
    whole, half = edit.format(3, "a ? 4 : 1"), edit.format(3, "a * 2")
    assert repo.grades(whole=whole, half=half) == {"whole": "resolved", "half": "incomplete"}


def test_targets_draw_the_same_random_numbers_for_every_patch(repo):
    start(repo)
    test = "import random\nfrom calc import add\n\ndef test_add():\n"
    fix_add(repo, test + "    assert add(1, 2) == 3, random.random()\n")
    repo.mine()
    arms = {name: {"command": f"echo '# {name}' >>src/calc/__init__.py"} for name in "ab"}
    repo.configure(arms=arms)
    repo.run()
    first, second = (attempt.grading.messages for attempt in repo.attempts())
    assert first == second
    assert "0." in str(first)


def test_an_edited_test_that_passes_only_sometimes_is_quarantined_without_a_wider_search(repo):
    start(repo, {"tests/test_add.py": "def test_old():\n    pass\n"})
    tests = """
        from calc import add
        CALLS = []

        def test_add():
            assert add(1, 2) == 3

        def test_sometimes():
            CALLS.append(1)
            assert len(CALLS) == 2 and add(1, 1) == 2
    """
    fix_add(repo, repo.read("tests/test_add.py") + textwrap.dedent(tests))
    (task,) = repo.mine().tasks
    assert task.facts.tests_tried == ("test_add", "test_sometimes")
    assert task.facts.targets == ("tests/test_add.py::test_add",)
    assert task.facts.quarantined == ("tests/test_add.py::test_sometimes",)
