"""Expected values that a prompt must show although they hold no new words."""

import pytest
from support.mining import MemoryTree

from fairtrial.features.mine.prompts.changed_files import ChangedFile
from fairtrial.features.mine.prompts.examples import changed_values, layout_examples, route_examples


def changed(path, old, new):
    return [ChangedFile(path, MemoryTree({path: old}), MemoryTree({path: new}))]


@pytest.mark.parametrize(
    "path, old, new, described",
    [
        (
            "t.py",
            'check(["Au", "x"])',
            '# Now.\ncheck(["au", "x"])',
            ['"au", where it used to be "Au"'],
        ),
        ("t.py", 'each("n")\n\ndef test_a(size): ...', 'each("size")\n\ndef test_a(size): ...', []),
        ("t.py", "sleep(1)", "sleep(2)", []),
        ("t.py", "check('a')", 'check("a")', []),
        ("t.py", "check('a')", "verify('b')", []),
        ("t.js", "it('adds', () => {});", "it('sums', () => {});", []),
        ("t.js", "expect(a).toBe('x')", "expect(a).toBe('y')", ["'y', where it used to be 'x'"]),
    ],
)
def test_a_replaced_value_is_shown_beside_the_old_one(path, old, new, described):
    assert changed_values([], changed(path, old, new)) == described


@pytest.mark.parametrize(
    "path, line, subject",
    [
        ("t.py", "assert code == {}, 'a wrong answer'", " for `code`"),
        ("t.py", 'self.assertEqual(data["total_replies"], {})', ' for `data["total_replies"]`'),
        ("t.py", "self.assertEqual({}, reply.status_code)", " for `reply.status_code`"),
        ("t.py", "assert {} == len(items), why", " for `len(items)`"),
        ("t.js", "expect(reply.status).toBe({})", " for `reply.status`"),
        ("t.js", "expect(reply.status).to.equal({})", " for `reply.status`"),
        ("t.go", "assert.Equal(t, {}, reply.Code)", " for `reply.Code`"),
        ("T.java", "assertThat(cart.size()).isEqualTo({});", " for `cart.size()`"),
        ("t.rs", "assert_eq!(items.len(), {});", " for `items.len()`"),
        ("t.go", "want := {}", ""),
        ("t.go", "assert.Equal(t, {}, got)", ""),
        ("t.py", "assert fee(amount, currency) == {}", ""),
        ("t.py", "assert total == {} + tax", ""),
        ("t.py", "assert code != {}", ""),
        ("t.py", "self.assertNotEqual(code, {})", ""),
        ("t.py", "with self.assertNumQueries({}):", ""),
        ("t.js", "expect(reply.status).not.toBe({})", ""),
    ],
)
def test_a_replaced_number_says_what_it_is(path, line, subject):
    tests = changed(path, line.format(403), line.format(401))
    assert changed_values([], tests) == [f"401{subject}, where it used to be 403"]


@pytest.mark.parametrize(
    "line, before, after, fix, is_shown",
    [
        ("backup = Backup(todos, {})", "'1970-01-01'", "'1'", "time = float(time) + 1", False),
        ("found = run({})", "'--all'", "'--every'", "add_option('--every')", True),
        ("found = run({})", "'all'", "'every'", "def every(): ...", True),
        ("found = parse({})", "'a,b'", "'a;b'", "parts = text.split(';')", True),
        ("found = parse({})", "'a,b'", "'a,c'", "parts = text.split(';')", False),
        ("expected = Path({})", "'a'", "'b'", "pass", True),
        ("name = {}", "'a'", "'b'", "pass", True),
    ],
)
def test_a_replaced_input_is_shown_only_if_the_fix_knows_it(line, before, after, fix, is_shown):
    tests = changed("test_a.py", line.format(before), line.format(after))
    assert bool(changed_values(changed("a.py", "", fix), tests)) == is_shown


@pytest.mark.parametrize(
    "code, expected, is_shown",
    [
        (r'x = f"{a}\n{b}\n{c}"', r"plain\nb\n_\n", True),
        (r'x = f"{a}\n{b}\n{c}"', r"plain\nb\n", False),
        ('x = "[%s|%s]" % pair', "[a|b]", True),
        ('x = "[%s|%s]" % pair', "a|b", False),
        ('x = f"{a} {b}"', "any two", False),
        ('x = f"<{a}>"', "<one>", False),
    ],
)
def test_a_string_that_a_new_format_would_produce_is_shown(code, expected, is_shown):
    tests = changed("test_a.py", "", f'assert show() == "{expected}"')
    examples = list(layout_examples(changed("a.py", "", code), tests))
    assert examples == ([f'"{expected}"'] if is_shown else [])


@pytest.mark.parametrize(
    "route, called, is_shown",
    [
        ("/verify-email", "/v1/auth/verify-email", True),
        ("/items/:id", "/api/items/7", True),
        ("/items", "/api/items-old", False),
        ("items", "/api/items", False),
    ],
)
def test_a_new_route_is_shown_as_a_test_calls_it(route, called, is_shown):
    sources = changed("a.js", "", f"router.post('{route}', handle);")
    examples = list(route_examples(sources, changed("t.js", "", f"app.post('{called}');")))
    assert examples == ([f'"{called}"'] if is_shown else [])
