"""A file's role follows from what imports or reads it, and not only from its name."""

import pytest
from support.trees import changes, tree

from fairtrial.grading.core.evidence import Roles
from fairtrial.grading.core.roles import is_prose
from fairtrial.grading.core.task_files import TaskFiles
from fairtrial.languages.registry import language_of
from fairtrial.records.task import Environment

PY_TEST = "def test_it(): ...\n"
JS_TEST = "test('it', () => {});\n"


def rules_of(language, **settings):
    runner = {"python": "pytest", "node": "jest"}.get(language, language)
    return language_of(Environment(toolchain=language, runner=runner, **settings)).rules


def case(name, language, role, files, doubt=False):
    """The first of the files is the one in question."""
    return pytest.param(language, files, role, doubt, id=f"{language}: {name}")


PRODUCT_NAMED_LIKE_TESTS = [
    case("imported package beside its tests", "python", "source", {
        "shop/ab_tests/split.py": "", "shop/ab_tests/test_all.py": PY_TEST,
        "shop/cart.py": "from shop.ab_tests.split import pick"}),
    case("sibling of an imported module", "python", "source", {
        "shop/spec/other.py": "", "shop/spec/units.py": "", "shop/spec/test_all.py": PY_TEST,
        "shop/cart.py": "from .spec import (\n    units,\n)"}),
    case("data in an imported package", "python", "source", {
        "src/shop/spec/v1.json": "{}", "src/shop/spec/__init__.py": "",
        "src/shop/spec/test_all.py": PY_TEST, "src/shop/cart.py": "import shop.spec"}),
    case("app that settings name", "python", "source", {
        "ab_tests/models.py": "", "ab_tests/__init__.py": "", "ab_tests/tests.py": PY_TEST,
        "site/settings.py": "INSTALLED_APPS = ['ab_tests']"}),
    case("public package with a tests folder", "python", "source", {
        "shop/specs/units.py": "", "shop/specs/tests/test_all.py": PY_TEST}),
    case("module with a test named after it", "python", "source", {
        "shop/ab_tests/split.py": "", "shop/ab_tests/test_split.py": PY_TEST}),
    case("imported module named like a test", "python", "source", {
        "lab/t_test.py": "def test_means(a, b): ...", "lab/api.py": "from lab import t_test"}),
    case("imported through another such file", "python", "source", {
        "lab/tests/units.py": "", "lab/tests/blood.py": "from . import units",
        "lab/api.py": "from lab.tests.blood import Panel"}),
    case("a client for tests", "python", "source", {
        "web/test_client.py": "class TestClient:\n    def __init__(self): ..."}),
    case("a top-level py folder", "python", "test", {"py/tests/test_add.py": PY_TEST}),
    case("source in a py folder", "python", "source", {"py/calc/add.py": ""}),
    case("an app called docs", "python", "source", {
        "docs/models.py": "", "site/urls.py": "from docs.models import Page"}),
    case("relative import", "node", "source", {
        "src/spec/parse.ts": "", "src/spec/all.test.ts": JS_TEST,
        "src/main.ts": "import { parse } from './spec/parse.js';"}),
    case("index through an alias", "node", "source", {
        "src/ab_tests/index.js": "", "src/ab_tests/all.test.js": JS_TEST,
        "src/main.js": "import pick from '@/ab_tests';"}),
    case("required module in a test folder", "node", "source", {
        "lib/test/client.js": "", "lib/test/all.js": JS_TEST,
        "lib/main.js": "const client = require('./test/client');"}),
    case("imported from testdata", "go", "source", {
        "cart/testdata/demo/demo.go": "", "main.go": 'import "example.org/x/cart/testdata/demo"'}),
    case("script named like prose", "command", "source", {"bin/release": "#!/bin/sh\n"}),
    case("tested code among the docs", "node", "source", {
        "docs/link.js": "", "test/link.test.js": "require('../docs/link');"}),
    case("untested code among the docs", "python", "other", {"docs/conf.py": ""}),
    case("Java's main tree", "command", "source", {"src/main/java/shop/spec/Rule.java": ""}),
    case("Rust module", "command", "source", {"src/spec/mod.rs": "", "src/lib.rs": "mod spec;"}),
    case("Ruby library", "command", "source", {
        "lib/shop/spec/units.rb": "", "lib/shop/spec/all_spec.rb": "",
        "lib/shop.rb": "require 'shop/spec/units'"}),
]  # fmt: skip

HELPERS_OF_TESTS = [
    case("helper that only tests import", "python", "support", {
        "shop/api_tests/helpers.py": "",
        "shop/api_tests/test_api.py": "from . import helpers\n" + PY_TEST}),
    case("helper that a script borrows", "python", "support", {
        "tests/factories.py": "", "scripts/seed.py": "from tests.factories import user"}),
    case("settings that a string names", "python", "support", {
        "tests/settings.py": "", "shop/cli.py": "DEFAULT = 'tests.settings'"}),
    case("namesake of a standard module", "python", "support", {
        "tests/json.py": "", "shop/cart.py": "import json"}),
    case("fixture with a name that the product uses", "python", "support", {
        "tests/data/config.json": "{}", "shop/cart.py": "open('config.json')"}),
    case("helper with a test of its own", "node", "support", {
        "spec/helpers.js": "", "spec/helpers.spec.js": JS_TEST}),
    case("helper in a comment", "node", "support", {
        "test/mock.js": "", "main.js": "// require('./test/mock')"}),
    case("package of helpers", "go", "support", {
        "internal/testutil/equal.go": "", "a_test.go": 'import "example.org/x/internal/testutil"'}),
    case("helper among the source", "node", "support", {
        "src/test-utils.ts": "", "src/ui/a.test.ts": "import { same } from '../test-utils';"}),
    case("cases as code", "python", "support", {
        "shop/testcases.py": "", "shop/test_cart.py": "from .testcases import ALL\n" + PY_TEST}),
    case("helpers that the product exports", "node", "source", {
        "src/testUtils.js": "", "src/index.js": "export * from './testUtils';",
        "src/a.test.js": "import { same } from './testUtils';"}),
    case("helpers that one product module imports", "go", "source", {
        "testutil/equal.go": "", "a_test.go": 'import "example.org/x/testutil"',
        "main.go": 'import "example.org/x/testutil"'}),
    case("expected output in a t folder", "command", "support", {"t/two.ok": "", "t/run.sh": ""}),
    case("translations in a t folder", "command", "source", {"t/de.po": ""}),
    case("helper in a .NET test project", "command", "test", {
        "src/Shop.Tests/Helper.cs": "", "src/Shop.Tests/CartTests.cs": ""}),
    case("a mock", "node", "support", {
        "src/api.mock.ts": "", "src/api.test.ts": "import api from './api.mock';"}),
    case("RSpec's helper", "command", "test", {"spec/spec_helper.rb": "", "lib/shop.rb": ""}),
]  # fmt: skip

DATA = [
    case("named by a test beside it", "python", "support", {
        "shop/prices.csv": "", "shop/test_cart.py": "open('prices.csv')\n" + PY_TEST}),
    case("in a folder that a test lists", "python", "support", {
        "shop/cases/one.json": "", "shop/test_cart.py": "(HERE / 'cases').glob('*')\n" + PY_TEST}),
    case("top-level fixtures", "python", "support", {
        "fixtures/orders/one.yaml": "", "tests/test_cart.py": "Path('fixtures/orders')"}),
    case("expected output as Markdown", "python", "support", {
        "shop/bill.expected.md": "", "shop/test_bill.py": "f'{name}.expected.md'\n" + PY_TEST}),
    case("a golden file that a comment names", "node", "support", {
        "src/label.golden": "", "src/label.js": "// See label.golden."}),
    case("required without its extension", "node", "support", {
        "src/answers.json": "", "src/a.test.js": "require('./answers');\n" + JS_TEST}),
    case("fixtures as code", "node", "support", {
        "src/cart.fixtures.ts": "", "src/cart.test.ts": "import x from './cart.fixtures';"}),
    case("built from an extension", "go", "support", {
        "fmt/small.out": "", "fmt/fmt_test.go": 'os.ReadFile(name + ".out")'}),
    case("named by a shell test", "command", "support", {
        "expected/sum.txt": "", "tests/sum.sh": "./calc 1 2 | diff - expected/sum.txt"}),
    case("namesake of a script that the product loads", "command", "support", {
        "label.golden": "", "main.sh": ". ./label.sh\nlabel x", "tests/a.sh": "cat label.golden"}),
    case("read by the product and a test", "python", "source", {
        "shop/prices.csv": "", "shop/cart.py": "open('prices.csv')",
        "shop/test_cart.py": "open('prices.csv')\n" + PY_TEST}),
    case("fixtures that the product loads", "python", "source", {
        "shop/fixtures/countries.json": "", "shop/seed.py": "load('countries.json')"}),
    case("a prompt that the product reads", "python", "source", {
        "bot/system.md": "", "bot/chat.py": "read('system.md')"}),
    case("read by nobody", "python", "source", {"shop/prices.csv": ""}),
    case("a README that a test checks", "python", "other", {
        "README.md": "", "tests/test_docs.py": "open('README.md')"}),
    case("embedded", "go", "source", {
        "web/pages/a.html": "", "web/web.go": "//go:embed pages/*.html",
        "web/web_test.go": 'render("a.html")'}),
    case("a program with no extension", "command", "source", {
        "bin/calc": "", "tests/sum.sh": "bin/calc 1 2"}),
    case("in a folder named after a test", "python", "support", {
        "shop/test_cart/test_total.yml": "", "shop/test_cart.py": PY_TEST}),
    case("named after a test", "go", "support", {"cart_test.hcl": "", "cart_test.go": ""}),
    case("named after the module of a test", "node", "source", {
        "src/cart.json": "", "src/cart.test.js": JS_TEST}),
    case("expected SQL", "node", "support", {
        "src/cases/limit.sql": "", "src/query.test.js": "read('cases', 'limit.sql')"}),
    case("archives of cases", "go", "support", {
        "cases/two.txtar": "", "run_test.go": 'filepath.Glob("cases/*.txtar")'}),
    case("a grammar that a test imports", "node", "source", {
        "src/sums.pegjs": "", "src/sums.test.js": "import parser from './sums.pegjs';"}),
    case("SQL that the product reads", "python", "source", {
        "shop/cases/all.sql": "", "shop/db.py": "read('all.sql')", "tests/test_a.py": "'all.sql'"}),
    case("a migration", "node", "source", {
        "migrations/1_users.sql": "", "test/db.test.js": "readdirSync('migrations')"}),
    case("SQL that only a test names", "go", "source", {
        "db/schema.sql": "", "db/db_test.go": 'os.ReadFile("schema.sql")'}, doubt=True),
    case("snapshottest", "python", "support", {
        "shop/snapshots/snap_test_cart.py": "", "shop/test_cart.py": PY_TEST}),
    case("VCR", "python", "support", {"shop/cassettes/test_total.yaml": ""}),
    case("ApprovalTests", "python", "support", {"shop/Cart.test_total.approved.txt": ""}),
    case("node:test's snapshot", "node", "support", {
        "src/a.test.js.snapshot": "", "src/a.test.js": JS_TEST}),
    case("Playwright", "node", "support", {
        "src/a.spec.ts-snapshots/home.png": "", "src/a.spec.ts": JS_TEST}),
    case("cupaloy", "go", "support", {"cart/.snapshots/TestTotal": ""}),
    case("a page about tests", "python", "source", {
        "lab/pages/tests.html": "", "lab/tests.py": PY_TEST}),
    case("a baseline that nothing names", "python", "source", {"shop/baseline/a.png": ""}, True),
    case("a framework's template", "python", "source", {
        "shop/templates/404.html": "", "tests/test_it.py": "used('404.html')"}, doubt=True),
    case("in a folder that the product lists", "python", "source", {
        "shop/rules/vat.json": "", "shop/cart.py": "HERE / 'rules'",
        "tests/test_it.py": "open('vat.json')"}, doubt=True),
    case("far from the only test that reads it", "python", "support", {
        "data/prices.csv": "", "tests/test_it.py": "open('data/prices.csv')"}, doubt=True),
]  # fmt: skip


@pytest.mark.parametrize(
    ("language", "files", "role", "doubt"), [*PRODUCT_NAMED_LIKE_TESTS, *HELPERS_OF_TESTS, *DATA]
)
def test_the_role_follows_the_evidence(language, files, role, doubt):
    finding = Roles(rules_of(language), tree(files)).finding(next(iter(files)))
    assert finding.role == role
    assert bool(finding.doubt) == doubt


@pytest.mark.parametrize(
    "path",
    ["History.cs", "news/Card.vue", "src/Release.kt", "history.zig", "changes/404.svelte",
     "Notice.tsx", "news/index.html", "changes/schema.sql", "release.sh", "authors.json"],
)  # fmt: skip
def test_source_is_not_prose_whatever_its_name(path):
    assert not is_prose(path)


@pytest.mark.parametrize(
    "path",
    ["CHANGES", "HISTORY.txt", "CHANGES.rst", "LICENSE-MIT", "NEWS-2.0", "news/123.bugfix",
     "changelog.d/fix-sum.feature", "releasenotes/notes/sum-1a2b.yaml", ".changeset/odd.md"],
)  # fmt: skip
def test_changelogs_and_their_fragments_are_prose(path):
    assert is_prose(path)


BASE = {"shop/cart.py": "", "tests/helpers.py": "", "tests/test_cart.py": PY_TEST}


def graded_part(patch, base=BASE, **settings):
    files = TaskFiles(rules_of("python", **settings), "", tree(base), {}, {})
    graded, flags = files.graded_part(changes(patch))
    return sorted(graded), flags


def test_a_patch_cannot_make_a_helper_editable_by_importing_it():
    graded, flags = graded_part({"shop/cart.py": "import tests.helpers", "tests/helpers.py": "x"})
    assert graded == ["shop/cart.py"]
    assert flags == [("product_edit_dropped", "tests/helpers.py")]


def test_an_ordinary_edit_to_a_helper_is_dropped_with_no_flag():
    assert graded_part({"tests/helpers.py": "x"}) == ([], [])


def test_new_files_that_a_patchs_source_needs_are_graded_whatever_their_names():
    patch = {
        "shop/cart.py": "from shop import test_a",
        "shop/test_a.py": "from shop import test_b\n" + PY_TEST,
        "shop/test_b.py": PY_TEST,
        "shop/test_mine.py": PY_TEST,
    }
    assert graded_part(patch) == (["shop/cart.py", "shop/test_a.py", "shop/test_b.py"], [])


def test_the_users_patterns_overrule_evidence_but_not_in_silence():
    base = {"shop/cart.py": "from shop import checks", "shop/checks.py": ""}
    graded, flags = graded_part({"shop/checks.py": "x"}, base, test_patterns=["checks.py"])
    assert graded == []
    assert flags == [("product_edit_dropped", "shop/checks.py")]
