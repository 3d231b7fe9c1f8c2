"""Take keys and passwords out of what a person typed."""

import os
import re
from collections.abc import Iterable

from fairtrial.files.redaction import (
    REDACTED,
    Redactor,
    is_secret_name,
    url_passwords,
    without_url_passwords,
)

_KNOWN_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]*?(-----END [A-Z ]*-----|\Z)"
    r"|\b(?:[sprw]k[-_](?:live|test|ant|proj)|sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_"
    r"|npm_|pypi-|whsec_|AIza|A[KS]IA|SG\.|eyJ)[\w./+=-]{13,}[\w=-]"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
)
_ASSIGNMENT = re.compile(
    r"""([A-Za-z][\w.-]{0,80})\\?["']?\s*(?:=|:|\bis\b:?)\s*(\\?["'`]?)([^\s"'`\\,;]{4,})"""
)
_AFTER_ITS_NAME = re.compile(
    r"(?i)(?:\b(?:bearer|basic|token|password|passphrase|secret|api[ -]key)\s+|\s-u\s+[^\s:]+:"
    r"""|--password[ =])["'`]?([^\s"'`,;]{6,})"""
)
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+_=-]{24,}")
_CODE = re.compile(r"[A-Za-z_.]+([(\[].*)?[.:)]?|\$.*|<.*")
_SHORTEST_SECRET = 4


def secrets_in(texts: Iterable[str]) -> Redactor:
    """Return a redactor for what some texts, or the user's variables, call a secret."""
    secrets = [value for name, value in os.environ.items() if is_secret_name(name)]
    secrets = [value for value in secrets if len(value) >= 8 and not os.path.isabs(value)]
    for text in texts:
        secrets += url_passwords(text)
        for name, quote, value in _ASSIGNMENT.findall(text):
            # A bare word is more likely a variable or prose, except in a line of a .env file.
            is_literal = quote or name.isupper() or not _CODE.fullmatch(value)
            if is_secret_name(name.replace("-", "_")) and is_literal and not value.startswith("$"):
                secrets.append(value.rstrip("."))
        secrets += [v.rstrip(".") for v in _AFTER_ITS_NAME.findall(text) if re.search(r"\d", v)]
    return Redactor(secrets, shortest=_SHORTEST_SECRET)


def without_secrets(text: str, known: Redactor) -> str:
    """Return a text without the known secrets, or anything that has the shape of one."""
    text = _KNOWN_SHAPES.sub(REDACTED, without_url_passwords(text))
    return _LONG_TOKEN.sub(
        lambda word: REDACTED if _is_random(word[0]) else word[0], known.text(text)
    )


def _is_random(word: str) -> bool:
    """Return whether letters and digits alternate more often than they do in any name."""
    return (
        len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", word)) >= 5
        or len(re.findall(r"[a-z][A-Z]", word)) > len(word) / 5
    )
