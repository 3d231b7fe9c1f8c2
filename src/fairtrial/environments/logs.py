"""Find the lines of a log that say what went wrong, and keep the rest for the user."""

import re
from pathlib import Path

from fairtrial.files.cache import Cache
from fairtrial.output.format import shortened
from fairtrial.records.base import digest

_ERROR_LINE = re.compile(r"error|fatal|failed|not found|no such|cannot|unable|×|╰─▶", re.I)
# A runtime prints the code that raised an error, and the calls that led there, beside its message.
_NOT_A_MESSAGE = re.compile(
    r"(hint|help):|(throw|raise) |>? ?\d* ?\|( |$)|at \S.*(:\d+\)?|<anonymous>\)?)( \{)?$|[~^ ]+$"
    r"|\? [-+^ ]+$"
    r"|Traceback\b|During handling of|The above exception|● Test suite failed to run"
    r"|\(Background on this error|Hint: make sure your test|ImportError while importing test"
    r"|\[ERROR\]( (-> )?\[Help \d|$| To see the full| Re-run Maven| For more information)"
)
_PYTHON_FRAME = re.compile(r'(?m)^( *)File "[^\n]*", line \d+[^\n]*(\n\1 +\S[^\n]*)*')
_PYTEST_FRAME = re.compile(r"(?m)^\S+:\d+: in \S+(\n +\S[^\n]*)*")
_PYTEST_MARGIN = re.compile(r"(?m)^E {3,}")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def first_error(log: str) -> str:
    """Return the lines of a log that most likely say what went wrong, in about 400 characters."""
    text = _PYTEST_FRAME.sub("", _PYTHON_FRAME.sub("", _COLOUR.sub("", log)))
    text = _PYTEST_MARGIN.sub("", text)
    lines = [line for line in _lines(text) if not _NOT_A_MESSAGE.match(line)] or _lines(log)
    lines = list(dict.fromkeys(lines))  # A second try prints the same again.
    errors = [index for index, line in enumerate(lines) if _ERROR_LINE.search(line)]
    if not errors:
        return shortened(" ".join(lines[-2:]), 400)
    first, last = errors[0], errors[-1]
    is_one_message = last - first <= 3
    if is_one_message:
        return shortened(" ".join(lines[first : last + 3]), 400)
    return f"{lines[first][:160]} … {shortened(lines[last], 240)}"


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def keep_log(cache: Cache, log: str) -> Path:
    """Store a log in the cache, and return its path for a message to name."""
    data = log.encode(errors="replace")
    return cache.write("logs", digest(data), data)
