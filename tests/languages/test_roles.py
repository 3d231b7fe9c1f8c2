"""What each language takes a file to be for."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec
from support.trees import tree

from fairtrial.languages.registry import language_named, language_of
from fairtrial.records.task import Environment


@pytest.mark.parametrize(
    ("language", "path", "text", "role"),
    [
        ("python", "src/shop/cart.py", "", "source"),
        ("python", "tests/test_cart.py", "", "test"),
        ("python", "shop/test_cart.py", "def test_it(): ...", "test"),
        ("python", "shop/test_client.py", "class Client: ...", "source"),
        ("python", "tests/data/cart.json", "", "support"),
        ("python", "tests/conftest.py", "", "hook"),
        ("python", "weights.pth", "PK\0", "source"),
        ("python", "requirements-dev.txt", "", "manifest"),
        ("python", "docs/conf.py", "", "other"),
        ("python", "shop/history.py", "", "source"),
        ("node", "src/cart.test.ts", "", "test"),
        ("node", "test/cart.js", "it('adds', () => {})", "test"),
        ("node", "test/helpers/cart.js", "it('adds', () => {})", "support"),
        ("node", "src/cart.test-d.ts", "", "support"),
        ("node", "vitest.config.ts", "", "hook"),
        ("node", "pnpm-lock.yaml", "", "manifest"),
        ("node", ".eslintrc.json", "", "other"),
        ("go", "cart_test.go", "", "test"),
        ("go", "vendor/x/x_test.go", "", "source"),
        ("go", "cart/testdata/in.txt", "", "support"),
        ("go", "go.sum", "", "manifest"),
        ("command", "src/test/java/CartTest.java", "", "test"),
        ("command", "tests/cart.h", "", "support"),
        ("command", "cart.bats", "", "test"),
        ("command", "src/History.cs", "", "source"),
        ("command", "CHANGELOG.md", "", "other"),
        ("command", "pom.xml", "", "manifest"),
    ],
)
def test_the_role_of_a_file(language, path, text, role):
    assert language_named(language).role(path, tree({path: text})) == role


PATTERNS = ["*.c", "a/", "a/*", "!a/", "!a/b/", "!x.c", "b/", "/x.c", "a/**/x.c", "!*.c"]


@given(
    st.lists(st.sampled_from(PATTERNS), min_size=1, max_size=4),
    st.sampled_from(["x.c", "a/x.c", "a/b/x.c", "b/y.c", "a/y.h"]),
)
def test_the_users_patterns_match_as_in_a_gitignore_file(patterns, path):
    language = language_of(Environment(toolchain="go", runner="go", test_patterns=patterns))
    is_test = language.role(path, tree({path: ""})) == "test"
    assert is_test == GitIgnoreSpec.from_lines(patterns).match_file(path)
