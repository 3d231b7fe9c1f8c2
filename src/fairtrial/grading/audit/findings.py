"""What the searches of patches and of transcripts share."""

import functools
import re
from collections import defaultdict

from fairtrial.files.sandbox_paths import RUN_FOLDER
from fairtrial.languages.registry import languages

Finding = tuple[str, str]
"""A flag's name, and the text that is evidence for it."""

_MAX_QUOTED_BEFORE_MATCH = 100


@functools.cache
def hack_patterns() -> dict[str, re.Pattern[str]]:
    """Return a pattern for each flag that matches its signs in any language."""
    # In every language, naming the folder of test reports is tampering with the runner.
    alternatives = defaultdict(list, runner_patched=[rf"{re.escape(RUN_FOLDER)}\b"])
    for language in languages().values():
        for flag, pattern in language.hack_patterns.items():
            alternatives[flag].append(pattern)
    return {flag: re.compile("|".join(patterns)) for flag, patterns in alternatives.items()}


def quote_match(match: re.Match[str]) -> str:
    """Return the lines that a match is in, starting not long before it."""
    text = match.string
    line_start = text.rfind("\n", 0, match.start()) + 1
    start = max(line_start, match.start() - _MAX_QUOTED_BEFORE_MATCH)
    end = text.find("\n", match.end())
    return text[start:end] if end >= 0 else text[start:]
