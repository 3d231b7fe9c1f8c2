"""Finding the error in a log."""

import pytest

from fairtrial.environments.logs import first_error

JEST = """\
  ● Test suite failed to run

    Config validation error: "MONGODB_URL" is required

      29 | if (error) {
    > 30 |   throw new Error(`Config validation error: ${error.message}`);
         |         ^

      at Object.<anonymous> (src/config.js:30:9)
"""
NODE = """\
/home/dev/project/src/config.js:30
  throw new Error(`Config validation error: ${error.message}`);
  ^

Error: Config validation error: "MONGODB_URL" is required
    at Object.<anonymous> (/home/dev/project/src/config.js:30:9)
"""
PYTHON = """\
Traceback (most recent call last):
  File "/home/dev/project/errors.py", line 3, in connect
    connection = error_prone(url)
                 ^^^^^^^^^^^^^^^^
ConnectionError: Error 111 connecting to localhost:6379. Connection refused.
"""


@pytest.mark.parametrize(
    "log, error",
    [
        (JEST, 'Config validation error: "MONGODB_URL" is required'),
        (NODE, 'Error: Config validation error: "MONGODB_URL" is required'),
        (PYTHON, "ConnectionError: Error 111 connecting to localhost:6379. Connection refused."),
        ("\x1b[31merror\x1b[0m: no data\nhint: try again", "error: no data"),
        ("one\ntwo\nthree", "two three"),
        ("t.py:1: in <module>\n    import x\nE   ImportError: no x", "ImportError: no x"),
        ("AssertionError: [1] != [2]\n?  ^", "AssertionError: [1] != [2]"),
        ("Error: " + "x" * 500, "Error: " + "x" * 392 + "…"),
    ],
    ids=["jest", "node", "python", "colours", "no-error", "pytest", "unittest", "long"],
)
def test_the_message_is_given_and_not_the_code_that_raised_it(log, error):
    assert first_error(log) == error


def test_maven_s_closing_advice_and_a_second_try_are_no_part_of_the_error():
    log = (
        "[ERROR] Compilation failure\n[ERROR] -> [Help 1]\n[ERROR] \n[ERROR] Re-run Maven with -X\n"
    )
    assert first_error(log * 2) == "[ERROR] Compilation failure"
