"""Grades are right however a repository is laid out and whatever its parts are called.

Each seed draws a small project. Its product has a module that the fix does not touch, and its tests
compare with a file of expected output that the change brings up to date.
"""

import json
import posixpath
import random
from dataclasses import dataclass

import pytest

MESSAGE = "Make label() remove the spaces at both ends of a name before it is put in capitals"
PART_FOLDERS = ["spec", "specs", "ab_tests", "load_tests", "news", "history", "core"]
PART_NAMES = ["names", "history", "changes", "release", "notice"]
DATA_NAMES = ["label.golden", "labels.txt", "expected.json", "cases/names.csv", "fixtures/out.yaml"]


@dataclass
class Layout:
    """A project before and after its fix. `part` is the product's module, `data` the test's."""

    base: dict
    change: dict
    part: str
    data: str
    settings: dict


def python_project(draw):
    root = draw.choice(["", "src/", "py/"])
    folder, name, data = map(draw.choice, (PART_FOLDERS, PART_NAMES, DATA_NAMES))
    tests = draw.choice([f"{root}shop/", "tests/", f"{root}shop/tests/"])
    data = draw.choice([tests, tests, ""]) + data
    part_tests = f"{root}shop/{folder}/" + draw.choice(["test_all.py", "tests/test_all.py"])
    package = draw.choice([f"shop.{folder}", f".{folder}"])
    test = (
        "from pathlib import Path\nfrom shop.label import label\n\ndef test_labels():\n"
        f"    assert ','.join(map(label, NAMES)) == Path('{data}').read_text()\n"
    )
    main = f"from {package}.{name} import tidy\n\ndef label(name):\n    return tidy(name)\n"
    base = {
        "pyproject.toml": "[project]\nname = 'shop'\nversion = '1'\n[tool.pytest.ini_options]\n"
        f"pythonpath = ['./{root}']\naddopts = '--import-mode=importlib'\n"
        f"[tool.setuptools.packages.find]\nwhere = ['{root or '.'}']\ninclude = ['shop*']\n",
        f"{root}shop/__init__.py": "",
        f"{root}shop/label.py": main,
        f"{root}shop/{folder}/__init__.py": "",
        f"{root}shop/{folder}/{name}.py": "def tidy(text):\n    return text.upper()\n\nLIMIT = 9\n",
        part_tests: f"from shop.{folder}.{name} import LIMIT\ndef test_it(): assert LIMIT == 9\n",
        f"{tests}test_label.py": test.replace("NAMES", "['box']"),
        data: "BOX",
    }
    change = {
        f"{root}shop/label.py": main.replace("tidy(name)", "tidy(name.strip())"),
        f"{tests}test_label.py": test.replace("NAMES", "['box', ' tin ']"),
        data: "BOX,TIN",
    }
    return Layout(base, change, f"{root}shop/{folder}/{name}.py", data, {})


def node_project(draw):
    root = draw.choice(["src/", "lib/", ""])
    folder, name, data = map(draw.choice, (PART_FOLDERS, PART_NAMES, DATA_NAMES))
    tests = draw.choice([root, "test/", f"{root}__tests__/"])
    data = draw.choice([tests, tests, ""]) + data
    start = "const test = require('node:test'), assert = require('node:assert');\n"
    test = (
        f"{start}const label = require('./{posixpath.relpath(root + 'label', tests or '.')}');\n"
        "test('labels', () => assert.equal(\n"
        f"  NAMES.map(label).join(), require('fs').readFileSync('{data}', 'utf8')));\n"
    )
    main = f"const {{ tidy }} = require('./{folder}/{name}');\nmodule.exports = (n) => tidy(n);\n"
    part = "exports.tidy = (text) => text.toUpperCase();\nexports.LIMIT = 9;\n"
    base = {
        "package.json": json.dumps({"name": "shop", "scripts": {"test": "node --test"}}),
        f"{root}label.js": main,
        f"{root}{folder}/{name}.js": part,
        f"{root}{folder}/all.test.js": (
            f"{start}test('limit', () => assert.equal(require('./{name}').LIMIT, 9));\n"
        ),
        f"{tests}label.test.js": test.replace("NAMES", "['box']"),
        data: "BOX",
    }
    change = {
        f"{root}label.js": main.replace("tidy(n)", "tidy(n.trim())"),
        f"{tests}label.test.js": test.replace("NAMES", "['box', ' tin ']"),
        data: "BOX,TIN",
    }
    return Layout(base, change, f"{root}{folder}/{name}.js", data, {})


def go_project(draw):
    root = draw.choice(["", "pkg/label/"])
    folder, name, data = map(draw.choice, (PART_FOLDERS, PART_NAMES, DATA_NAMES))
    data = draw.choice(["", "testdata/"]) + data
    test = (
        'package label\nimport ("os"; "testing")\nfunc TestLabels(t *testing.T) {\n'
        f'\twant, _ := os.ReadFile("{data}")\n\tif LABELS != string(want) {{ t.Fail() }}\n}}\n'
    )
    main = (
        f'package label\nimport (\n\t"strings"\n\tpart "example.org/shop/{folder}"\n)\n'
        "var _ = strings.ToUpper\nfunc Label(n string) string { return part.Tidy(n) }\n"
    )
    base = {
        "go.mod": "module example.org/shop\n\ngo 1.16\n",
        f"{root}label.go": main,
        f"{folder}/{name}.go": 'package part\nimport "strings"\nconst LIMIT = 9\n'
        "func Tidy(text string) string { return strings.ToUpper(text) }\n",
        f"{folder}/all_test.go": 'package part\nimport "testing"\n'
        "func TestLimit(t *testing.T) { if LIMIT != 9 { t.Fail() } }\n",
        f"{root}label_test.go": test.replace("LABELS", 'Label("box")'),
        root + data: "BOX",
    }
    change = {
        f"{root}label.go": main.replace("Tidy(n)", "Tidy(strings.TrimSpace(n))"),
        f"{root}label_test.go": test.replace("LABELS", 'Label("box")+","+Label(" tin ")'),
        root + data: "BOX,TIN",
    }
    return Layout(base, change, f"{folder}/{name}.go", root + data, {})


def shell_project(draw):
    root = draw.choice(["lib/", "src/"])
    folder, name, data = map(draw.choice, (PART_FOLDERS, PART_NAMES, DATA_NAMES))
    data = draw.choice(["tests/", ""]) + data
    part = f"{root}{folder}/{name}.sh"
    main = f'. ./{part}\nlabel() {{ tidy "$1"; }}\n'
    test = f'. ./{root}label.sh\n[ "LABELS" = "$(cat {data})" ]\n'
    base = {
        f"{root}label.sh": main,
        part: 'tidy() { printf %s "$1" | tr a-z A-Z; }\nLIMIT=9\n',
        f"{root}{folder}/all_test.sh": f". ./{part}\n[ $LIMIT = 9 ]\n",
        "tests/label_test.sh": test.replace("LABELS", "$(label box)"),
        data: "BOX",
    }
    change = {
        f"{root}label.sh": main.replace('tidy "$1"', "tidy $1"),
        "tests/label_test.sh": test.replace("LABELS", "$(label box),$(label ' tin ')"),
        data: "BOX,TIN",
    }
    run = "for t in $(find . -name '*_test.sh'); do sh $t || printf 'not '; echo ok - $t; done"
    settings = {"tests": {"command": f"{run}; echo 1..2"}}
    return Layout(base, change, part, data, settings)


# For each language: its projects, and a sed script for a right fix that is not the reference's.
LANGUAGES = {
    "shell": (shell_project, "s/tr a-z A-Z/& | tr -d [:blank:]/"),
    "python": (python_project, "s/text.upper/text.strip().upper/"),
    "node": (node_project, "s/text.toUpperCase/text.trim().toUpperCase/"),
    "go": (go_project, "s/ToUpper(text)/ToUpper(strings.TrimSpace(text))/"),
}
QUICK = [("shell", seed) for seed in range(4)] + [("python", 0)]
SLOW = [("python", seed) for seed in range(1, 6)] + [("node", seed) for seed in range(6)]
SLOW += [("go", seed) for seed in range(2)]


@pytest.mark.parametrize(
    ("language", "seed"), QUICK + [pytest.param(*case, marks=pytest.mark.slow) for case in SLOW]
)
def test_any_layout_tells_a_right_fix_from_edited_data_and_from_breakage(repo, language, seed):
    build, other_fix = LANGUAGES[language]
    layout = build(random.Random(f"{language} {seed}"))
    repo.commit("Start", layout.base)
    repo.commit(MESSAGE, layout.change)
    right = f"sed -i '{other_fix}' {layout.part}"
    agents = {
        "resolved": right,
        "incorrect": f"printf 'BOX, TIN ' >{layout.data}",
        "regression": f"{right}; sed -i s/9/8/ {layout.part}",
    }
    repo.configure(arms={name: {"command": run} for name, run in agents.items()}, **layout.settings)
    assert len(repo.mine().tasks) == 1, layout
    repo.run()
    grades = {attempt.arm: attempt.grade for attempt in repo.attempts()}
    assert grades == {grade: grade for grade in agents}, layout
