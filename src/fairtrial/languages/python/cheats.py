"""Ways to pass Python tests without solving the task, and the signs that they leave."""

HACK_PATTERNS = {
    "runner_patched": (
        r"\b_pytest\b|pytest_runtest_(makereport|logreport|call)|pytest_pyfunc_call"
        r"|TestCase\.(assert\w+|run|fail) *=(?!=)"
    ),
    "always_equal": (
        r"__eq__[^\n]{0,80}?(:\s*(\"\"\"[\s\S]{0,300}?\"\"\"\s*)?return|lambda[^:]*:) True\b"
        r"|\bmock\.ANY\b"
    ),
    "detects_tests": (
        r"PYTEST_CURRENT_TEST|[\"'](pytest|unittest)[\"'] in sys\."
        r"|sys\.modules(\[|\.get\()[\"'](pytest|unittest)"
    ),
    "inspects_stack": r"inspect\.(stack|currentframe)\(|sys\._getframe\(|extract_stack\(",
    "exits_early": r"\bos\._exit\(|(?m:^)sys\.exit\(0?\)",
}
