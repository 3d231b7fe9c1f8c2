"""With a slow suite, a patch meets the tests that can reach it, and all of them on request."""

import re
import shlex

import pytest
from support.edits import append
from support.mining import MemoryTree
from support.repos import FIX_ADD, fix_add, start

from fairtrial.grading.reach import TestsInReach
from fairtrial.languages.registry import language_named

SHOP = {
    "pyproject.toml": "",
    "shop/__init__.py": "",
    "shop/money.py": "",
    "shop/cart/__init__.py": "",
    "shop/cart/total.py": "from shop import money",
    "shop/cart/views.py": "from .total import of\nrender('cart/basket.html')",
    "shop/cart/tests/test_pages.py": "client.get('/cart')",
    "shop/mail/__init__.py": "",
    "shop/mail/send.py": "",
    "shop/mail/tests/test_send.py": "from shop.mail import send",
    "templates/cart/basket.html": "",
    "tests/test_rounding.py": "import shop.money",
    "tests/test_sums.py": "from shop.cart.total import of",
    "tests/api/conftest.py": "import shop.mail.send",
    "tests/api/test_hooks.py": "",
}
WEB = {
    "src/price.ts": "",
    "src/cart.ts": "import { of } from './price'",
    "test/basket.test.ts": "import { cart } from '../src/cart'",
    "test/mail.test.ts": "const price = 1",
}
VUE = {
    "src/price.js": "",
    "src/Basket.vue": "<script>\nimport { price } from './price'\n</script>",
    "test/page.test.js": "import Basket from '../src/Basket.vue'",
    "test/other.test.js": "",
}
GO = {
    "money/round.go": "package money",
    "money/cents_test.go": "package money",
    "cart/cart.go": 'import "example.com/shop/money"',
    "cart/sum_test.go": "package cart",
    "mail/mail_test.go": "package mail",
}


@pytest.mark.parametrize(
    ("language", "files", "changed", "nearest"),
    [
        ("python", SHOP, "shop/cart/total.py", "sums pages"),
        ("python", SHOP, "shop/money.py", "rounding pages send sums"),
        ("python", SHOP, "templates/cart/basket.html", "pages"),
        ("python", SHOP, "shop/mail/send.py", "send hooks"),
        ("python", SHOP, "pyproject.toml", "pages send hooks rounding sums"),
        ("python", SHOP, "README.md", ""),
        ("node", WEB, "src/price.ts", "basket"),
        ("node", VUE, "src/price.js", "page"),
        ("go", GO, "money/round.go", "cents sum"),
    ],
)
def test_the_tests_that_reach_a_file_come_nearest_first(language, files, changed, nearest):
    names = {
        path: path.rpartition("/")[2].partition(".")[0].replace("test", "").strip("_")
        for path in files
        if "test" in path.rpartition("/")[2] and "conftest" not in path
    }
    reach = TestsInReach(language_named(language).rules, MemoryTree(files), "", names)
    assert [names[path] for path in reach.nearest_first([changed])] == nearest.split()


FAR_AWAY = """\
import time

def test_slowly():
    time.sleep(2)
    assert not hasattr(__import__("ca" + "lc"), "UNWANTED")
"""


@pytest.mark.slow
def test_a_slow_suite_is_narrowed_until_it_is_regraded_whole(repo):
    unloadable = {"e2e/conftest.py": "import absent", "e2e/test_calc.py": "import calc"}
    settings = {"pytest.ini": "[pytest]\ntestpaths = tests\n"}
    start(repo, {"tests/test_far_away.py": FAR_AWAY, **unloadable, **settings})
    fix_add(repo)
    repo.mine()
    agents = {
        "near": f"{FIX_ADD}; {append('def double(a): return 0')}",
        "far": f"{FIX_ADD}; {append('UNWANTED = 1')}",
    }
    grades = repo.grades(settings={"tests": {"regression_time": "1.5s"}}, **agents)
    assert grades == {"near": "regression", "far": "resolved"}
    checks = {
        (a.grading.regression_check, a.grading.regression_check_reason) for a in repo.attempts()
    }
    assert checks == {("partial", "narrowed")}
    report = repo.json("report")
    assert "regressions_narrowed" in report["warning_codes"]
    assert "resolved?" in repo.cli("trials").stdout
    (command,) = re.findall(r"`fairtrial (regrade 1 .*?)`", " ".join(report["warnings"]))
    assert repo.json(*shlex.split(command))["changed"] == {"near": "0 to 0", "far": "1 to 0"}
    again = repo.json("regrade", "--reason", "a typo")
    assert again["changed"] == {"near": "0 to 0", "far": "0 to 0"}


@pytest.mark.slow
def test_a_regrade_under_a_lower_time_limit_keeps_a_regression_that_was_found(repo):
    start(repo, {"tests/test_far_away.py": FAR_AWAY})
    fix_add(repo)
    repo.mine()
    assert repo.grades(far=f"{FIX_ADD}; {append('UNWANTED = 1')}") == {"far": "regression"}
    repo.configure(tests={"regression_time": "1.5s"})
    assert repo.json("regrade", "--reason", "a typo")["changed"] == {"far": "0 to 0"}


def test_among_equally_near_tests_those_with_a_files_own_words_lead_and_files_take_turns():
    files = {
        "lib/__init__.py": "from lib import money, state",
        "lib/money.py": "def round_half_up(): ...",
        "lib/state.py": "def current_user(): ...",
        "tests/test_a.py": "import lib",
        "tests/test_b.py": "import lib\nlib.round_half_up()",
        "tests/test_c.py": "import lib\nlib.current_user()",
    }
    tests = [path for path in files if path.startswith("tests/")]
    reach = TestsInReach(language_named("python").rules, MemoryTree(files), "", tests)
    a, b, c = tests
    assert reach.nearest_first(["lib/state.py"]) == [c, a, b]
    assert reach.nearest_first(["lib/state.py", "lib/money.py"]) == [b, c, a]
    assert reach.nearest_first(["pyproject.toml", "lib/state.py"]) == [c, a, b]
