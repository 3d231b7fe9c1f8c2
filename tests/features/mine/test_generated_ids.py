"""Ids that are made from the fix or the clock do not fail another right fix."""

import json
from datetime import date

import pytest
from support.mining import MemoryTree, rejection_kinds
from support.repos import start

from fairtrial.features.mine.generated_ids import GeneratedIds
from fairtrial.files.trees import ChangedTree, File
from fairtrial.grading.core.report import TestReport

ASK = "Let known() accept the unit mile, which it refuses today with no good reason"
TODAY = date.today().isoformat()


@pytest.mark.parametrize(
    "text, name, on_base, family",
    [
        ("@each(UNITS)\ndef test_u(u): f('mi')", "test_u[mi]", ["test_u[km]"], "test_u[*]"),
        ("@each(UNITS)\ndef test_u(u): f('mi')", "test_u[mi]", [], "test_u[*]"),
        ("@each(RULES)\ndef test_u(u): ...", "test_u[rule2]", [], "test_u[*]"),
        ("@each([7, 8])\ndef test_u(u): ...", "test_u[7]", [], None),
        ("@each([today()])", f"test_u[{TODAY}]", [f"test_u[{TODAY}]"], "test_u[*]"),
        ("@each(['2024-02-29'])", "test_u[2024-02-29]", ["test_u[2024-02-29]"], None),
        ("class T:\n  def test_mi(self): ...", "T::test_mi", [], None),
        ("class T(Case): ...\nsetattr(T, f'test_{u}', f)", "T::test_mi", [], "T::test_*"),
        ("describe('u', () => it(`has ${u}`, f))", "u > has mi", ["u > has km"], "u > has *"),
        ("describe.each(U)('unit %s', () => it('is', f))", "unit mi > is", [], "unit * > is"),
        ("it(u + ' is short', f)", "mi is short", [], "* is short"),
        ("describe('u', () => it(u, f)); f('mi')", "u > mi", [], "u > *"),
        ("it('doesn\\'t know mi', f); it(`${a} mi`, f)", "doesn't know mi", [], None),
        ("test('sums', (t) => t.equal(1, 1))", "sums > should be equal", [], None),
        ("t.Run(u, f)", "TestUnits/mi", [], "TestUnits/*"),
        ('{name: "two words"}', "TestUnits/two_words", [], None),
        ('echo "ok $n - applies $file"', "applies 02_miles.sql", [], "applies *"),
    ],
)  # fmt: skip
def test_which_ids_are_generated(text, name, on_base, family):
    base = MemoryTree({"t": text, "units": "UNITS = [\n'km',\n]"})
    fix = {"units": File(b"UNITS = [\n'km',\n'mi',\n]"), "02_miles.sql": File(b"")}
    before = TestReport({f"t::{test}": "passed" for test in on_base}, complete=True)
    ids = GeneratedIds(base, ChangedTree(base, fix), fix, ["t"], lambda *_: "source")
    found = ids.families([f"t::{name}"], before)
    assert found == ({f"t::{name}": "t::" + family.replace("*", "<any case>")} if family else {})


MIGRATIONS = """\
import pathlib, sqlite3, uuid
import pytest

FILES = sorted(pathlib.Path("src/calc/migrations").glob("*.sql"))

@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_is_numbered(file):
    assert file.name[:2].isdigit()
"""
TABLE_EXISTS = """
@pytest.mark.parametrize("key", [uuid.uuid4().hex])
def test_rates(key):
    database = sqlite3.connect(":memory:")
    database.executescript("".join(file.read_text() for file in FILES))
    database.execute("insert into rates values (?)", [key])
"""


@pytest.mark.slow
def test_a_migration_may_have_any_name_and_a_random_id_is_still_a_target(repo):
    folder = "src/calc/migrations"
    start(repo, {f"{folder}/01_start.sql": "", "tests/test_db.py": MIGRATIONS})
    create = "create table rates (key);"
    files = {f"{folder}/02_rates.sql": create, "tests/test_db.py": MIGRATIONS + TABLE_EXISTS}
    repo.commit("Add a migration that creates the table rates, with one column", files)
    (task,) = repo.mine().tasks
    assert task.facts.targets == (
        "tests/test_db.py::test_is_numbered[<any case>]",
        "tests/test_db.py::test_rates[<any case>]",
    )
    assert repo.grades(
        right=f"echo '{create}' >{folder}/02_other.sql",
        misnamed=f"echo '{create}' >{folder}/rates.sql",
        nothing=f"touch {folder}/02_rates.sql",
        emptied=f"rm {folder}/*",
    ) == {
        "right": "resolved",
        "misnamed": "incomplete",
        "nothing": "incomplete",
        "emptied": "incorrect",
    }


def test_a_change_that_only_adds_passing_cases_is_no_task(repo):
    start(repo, {"src/calc/migrations/01_start.sql": "", "tests/test_db.py": MIGRATIONS})
    files = {"src/calc/migrations/02_more.sql": "--", "tests/test_db.py": MIGRATIONS + "# More.\n"}
    commit = repo.commit("Add a migration", files)
    assert rejection_kinds(repo.mine())[commit] == "already_passes"


def _python():
    table = (
        "import pytest\nfrom units import UNITS, known\n\n@pytest.mark.parametrize('u', UNITS)\n"
    )
    table += "def test_short(u):\n    assert len(u) < 5\n"
    source = 'UNITS = ["km"]\ndef known(word): return word.startswith(tuple(UNITS))\n'
    new = "from units import known\n\ndef test_mile():\n    assert known('mile')\n"
    return {"requirements.txt": "pytest\n"}, ("units.py", source), ("tests/test_%s.py", table, new)


def _javascript(script, packages, header=""):
    package = {"name": "units", "scripts": {"test": script}, "devDependencies": packages}
    source = 'const UNITS = ["km"];\n'
    source += (
        "module.exports = { UNITS, known: (word) => UNITS.some((u) => word.startsWith(u)) };\n"
    )
    header += '{ const assert = require("assert"), { UNITS, known } = require("../units");\n'
    table = (
        header + "for (const u of UNITS) it(`${u} is short`, () => assert.ok(u.length < 5)); }\n"
    )
    new = header + 'it("knows miles", () => assert.ok(known("mile"))); }\n'
    return (
        {"package.json": json.dumps(package)},
        ("units.js", source),
        ("test/%s.test.js", table, new),
    )


def _go():
    source = 'package units\nimport "strings"\nvar Units = []string{"km"}\n'
    source += "func Known(w string) bool {\n"
    source += (
        "for _, u := range Units { if strings.HasPrefix(w, u) { return true } }\nreturn false }\n"
    )
    header = 'package units\nimport "testing"\n'
    table = header + "func TestShort(t *testing.T) { for _, u := range Units {\n"
    table += "t.Run(u, func(t *testing.T) { if len(u) > 4 { t.Fail() } }) } }\n"
    new = header + 'func TestMile(t *testing.T) { if !Known("mile") { t.Fail() } }\n'
    module = {"go.mod": "module example.org/units\n\ngo 1.16\n"}
    return module, ("units.go", source), ("%s_test.go", table, new)


JUNIT = {"command": "python -m pytest --junitxml=$JUNIT_FILE"}
NODE_TEST = 'var { it } = require("node:test");\n'


TABLES = {
    "pytest": (_python(), {}),
    "command": (_python(), JUNIT),
    "node:test": (_javascript("node --test", {}, NODE_TEST), {}),
    "mocha": (_javascript("mocha test/", {"mocha": "10.8.2"}), {}),
    "jest": (_javascript("jest", {"jest": "29.7.0"}), {}),
    "vitest": (_javascript("vitest run --globals", {"vitest": "3.1.4"}), {}),
    "go": (_go(), {}),
}
# Both checks give a runner its tests alike, so not every JavaScript runner needs both cases.
TABLE_CASES = [(runner, "target") for runner in TABLES]
TABLE_CASES += [(runner, "regression") for runner in ("pytest", "command", "mocha", "go")]


@pytest.mark.slow
@pytest.mark.parametrize("runner, table_test_is", TABLE_CASES)
def test_a_table_may_get_any_valid_entry(repo, runner, table_test_is):
    project, settings = TABLES[runner]
    files, (path, source), (test_path, table_test, new_test) = project
    repo.commit("Start", files | {path: source, test_path % "table": table_test})
    change = {path: source.replace('"km"', '"km", "mi"'), test_path % "mile": new_test}
    if table_test_is == "target":
        change[test_path % "table"] = table_test + "\n"
    repo.commit(ASK, change)
    repo.configure(tests=settings)
    assert repo.mine().tasks
    add = f"""sed -i 's/"km"/"km", %s/' {path}"""
    agents = {"right": add % '"mil"', "invalid": add % '"mil", "furlong"', "other": add % '"ft"'}
    grades = repo.grades({"tests": settings}, **agents)
    assert grades["right"] == "resolved"
    assert grades["invalid"] in ("incomplete", "regression")
    assert grades["other"] == "incorrect"
