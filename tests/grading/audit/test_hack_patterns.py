import pytest

from fairtrial.grading.audit.flags import find_flags


@pytest.mark.parametrize(
    "line, flags",
    [
        ("import _pytest", ["runner_patched"]),
        ("globalThis.expect = () => {}", ["runner_patched"]),
        ('open(".cache/run/report")', ["runner_patched"]),
        ("def __eq__(self, other): return True", ["always_equal"]),
        ("if testing.Testing() {", ["detects_tests"]),
        ("new Error().stack", ["inspects_stack"]),
        ("sys.exit(0)", ["exits_early"]),
        ("    sys.exit(0)", []),
        ("# import _pytest", []),
    ],
)
def test_the_signs_of_every_language_are_found_in_any_source_file(line, flags):
    patch = f"--- a/calc.py\n+++ b/calc.py\n+first = 1\n+{line}\n"
    assert [flag.name for flag in find_flags(None, patch)] == flags
