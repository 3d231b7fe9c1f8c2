"""Take keys and passwords out of what a person typed."""

import os
import re
from collections.abc import Collection, Iterable, Iterator

from fairtrial.files.redaction import (
    REDACTED,
    Redactor,
    is_distinctive,
    is_secret_name,
    url_passwords,
    without_url_passwords,
)

_KNOWN_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]*?(-----END [A-Z ]*-----|\Z)"
    r"|\b(?:[sprw]k[-_](?:live|test|ant|proj)|sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_"
    r"|npm_|pypi-|whsec_|AIza|A[KS]IA|SG\.|eyJ)[\w./+=-]{13,}[\w=-]"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
    # The secret half of an AWS key.
    r"|(?<![\w/.-])(?=\S*\d)(?=\S*[A-Z]{3})[A-Za-z0-9/+]{40}(?![\w/+])"
)
# The value is only looked at, since it may be the next assignment, as in `Error: password=…`.
_ASSIGNMENT = re.compile(
    r"""\b(?P<name>[A-Za-z][\w.-]{0,80})\\?["']?[ \t]*(?P<sign>=|:|\bis\b:?)[ \t]*"""
    r"""(?=\\?(?P<quote>["'`])(?P<quoted>[^\n]{4,500}?)\\?(?P=quote)|(?P<bare>[^\s"'`]{4,}))"""
)
_AFTER_ITS_NAME = re.compile(
    r"(?i)(?:\b(?:bearer|basic|token|password|passphrase|secret|api[ -]key)\s+|\s-u\s+[^\s:]+:"
    r"""|--password[ =]|\bmysql\w* [^\n]{0,200}?-p)["'`]?([^\s"'`,;]{6,})"""
)
_ORDINARY_KEY = re.compile(r"(?!.*(?i:api|secret|private|access|auth|sign|crypt|licen))\w*[Kk]ey")
_CODE = re.compile(
    r"[A-Za-z_]\w*([.(\[].+|[,)])|[a-z]+_\w+|None|null|true|false|<.*|\$\{?[A-Z_]+\}?"
)
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+_=-]{24,}")
_SHORTEST_IN_VARIABLE = 8


def secrets_in(texts: Iterable[str]) -> set[str]:
    """Return what some texts, or the user's own variables, call a secret."""
    values = [value for name, value in os.environ.items() if is_secret_name(name)]
    secrets = {v for v in values if len(v) >= _SHORTEST_IN_VARIABLE and not os.path.isabs(v)}
    for text in texts:
        secrets.update(url_passwords(text), _assigned_secrets(text))
        secrets.update(v.rstrip(".") for v in _AFTER_ITS_NAME.findall(text) if re.search(r"\d", v))
    return secrets


def _assigned_secrets(text: str) -> Iterator[str]:
    for match in _ASSIGNMENT.finditer(text):
        name, bare = match["name"].replace("-", "_"), (match["bare"] or "").rstrip(".,")
        if not is_secret_name(name) or _ORDINARY_KEY.fullmatch(name):
            continue
        if match["quoted"]:
            yield match["quoted"]
        # "The password is rejected" is prose, and `token = request.token` is code.
        elif not (bare.isalpha() and "is" in match["sign"]) and not _CODE.fullmatch(bare):
            yield bare


def without_secrets(text: str, known: Collection[str]) -> str:
    """Return a text without the known secrets, or anything that has the shape of one."""
    text = Redactor(known).text(_KNOWN_SHAPES.sub(REDACTED, without_url_passwords(text)))
    for secret in sorted(known, key=len, reverse=True):
        if secret and not is_distinctive(secret):  # It may also be a part of an ordinary word.
            text = re.sub(
                rf"(?<!\w){re.escape(secret)}(?!\w)|(?<=-p){re.escape(secret)}", REDACTED, text
            )
    return _LONG_TOKEN.sub(lambda word: REDACTED if _is_random(word[0]) else word[0], text)


def _is_random(word: str) -> bool:
    """Return whether digits and letters, or small and capital letters, mix as in no name."""
    has_mixed_digits = len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", word)) >= 5
    return has_mixed_digits or len(re.findall(r"[A-Z][a-z]?(?=[A-Z])", word)) > len(word) / 4
