"""A target that needs an earlier test is run with it, and is not taken for flaky."""

import json

import pytest
from support.projects import MESSAGE
from support.repos import FIX_ADD, fix_add, start

HALF_FIX = "sed -i 's/a - b/a + b + 1/' "
WEAK_TEST = "\ndef test_positive():\n    assert add(1, 2) > 0\n"


@pytest.mark.slow
def test_a_target_runs_after_the_test_in_an_untouched_file_that_it_needs(repo):
    first = "import os\n\ndef test_open():\n    os.environ['OPENED'] = '2'\n"
    start(repo, {"tests/test_account.py": first})
    tests = "import os\nfrom calc import add\n\ndef test_sum():\n"
    fix_add(repo, tests + "    assert add(1, int(os.environ['OPENED'])) == 3\n" + WEAK_TEST)
    (task,) = repo.mine().tasks
    assert task.facts.prerequisites == ("tests/test_account.py::test_open",)
    assert not task.facts.quarantined
    grades = repo.grades(right=FIX_ADD, half=HALF_FIX + "src/calc/__init__.py")
    assert grades == {"right": "resolved", "half": "incomplete"}


def test_a_target_that_shows_the_bug_only_after_another_test_is_kept(repo):
    source = "def collect(item, into=%s):\n    into = [] if into is None else into\n"
    source += "    into.append(item)\n    return into\n"
    start(repo, {"src/calc/bag.py": source % "[]"})
    test = "\ndef test_%s():\n    assert collect(1) == [1]\n"
    tests = "from calc.bag import collect\n" + test % "once" + test % "again"
    repo.commit("Start afresh", {"src/calc/bag.py": source % "None", "tests/test_bag.py": tests})
    (task,) = repo.mine().tasks
    assert task.facts.targets == ("tests/test_bag.py::test_again",)
    assert task.facts.prerequisites == ("tests/test_bag.py::test_once",)


GO = {
    "go.mod": "module example.org/calc\n\ngo 1.16\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n",
    "a_test.go": 'package calc\nimport "testing"\nvar two int\n'
    "func TestOpen(t *testing.T) { two = 2 }\n",
    "b_test.go": 'package calc\nimport "testing"\n'
    "func TestSum(t *testing.T) { if Add(1, two) != 3 { t.Fail() } }\n"
    "func TestPositive(t *testing.T) { if Add(1, 2) < 0 { t.Fail() } }\n",
}
MOCHA = {
    "package.json": json.dumps(
        {"scripts": {"test": "mocha test/"}, "devDependencies": {"mocha": "10.8.2"}}
    ),
    "calc.js": "exports.add = (a, b) => a - b;\n",
    "test/a.test.js": 'it("opens", () => { global.two = 2; });\n',
    "test/b.test.js": 'const assert = require("assert"), { add } = require("../calc");\n'
    'it("sums", () => assert.equal(add(1, global.two), 3));\n'
    'it("is positive", () => assert.ok(add(1, 2) > 0));\n',
}
COMMAND = {
    "requirements.txt": "pytest\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_a.py": "def test_open():\n    open('two', 'w').write('2')\n",
    "tests/test_b.py": "from calc import add\n\ndef test_sum():\n"
    "    assert add(1, int(open('two').read())) == 3\n" + WEAK_TEST,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "files, settings",
    [
        (GO, {}),
        (MOCHA, {}),
        (COMMAND, {"command": "python -m pytest --junitxml=r.xml $TEST_FILES"}),
    ],
    ids=["go", "mocha", "command"],
)
def test_every_runner_runs_what_a_target_needs(repo, files, settings):
    _, source, _, new_test = files
    repo.commit("Start", {path: text for path, text in files.items() if path != new_test})
    repo.commit(
        MESSAGE, {source: files[source].replace("a - b", "a + b"), new_test: files[new_test]}
    )
    repo.configure(tests=settings)
    assert repo.mine().tasks
    right = f"sed -i 's/a - b/b + a/' {source}"
    grades = repo.grades({"tests": settings}, right=right, half=HALF_FIX + source)
    assert grades == {"right": "resolved", "half": "incomplete"}


def test_an_old_test_that_only_a_failing_new_one_upsets_is_no_target(repo):
    header = "from calc import add\n\nopened = []\n\ndef test_open():\n    opened.append(1)\n"
    old = "\ndef test_close():\n    assert len(opened) != 2\n"
    new = "\ndef test_sum():\n    opened.append(1)\n    assert add(1, 2) == 3\n    opened.pop()\n"
    start(repo, {"tests/test_add.py": header + old})
    fix_add(repo, header + new + old)
    (task,) = repo.mine().tasks
    assert (task.facts.targets, task.facts.prerequisites) == (("tests/test_add.py::test_sum",), ())
