"""Recognise secrets, and remove them from text that is stored, shown or exported."""

import base64
import dataclasses
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar, cast

REDACTED = "REDACTED"
Value = TypeVar("Value")

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|(^|_)(PAT|AUTH|PASS|PWD|HEADERS?))(_?\d+)?$|(^|_)TOKEN_|(API|ACCESS|PRIVATE)_?KEY"
    r"|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTHORIZATION|COOKIE",
    re.I,
)
# Such a name describes a secret, and holds none: PASSWORD_HASHER, TOKEN_TYPE.
_SETTING_NAME = re.compile(
    r"_(ALGORITHM|BACKEND|CLASS|DIR|ENDPOINT|FIELD|FILE|HASHERS?|KDF|LENGTH|LIFETIME|MODE|NAME"
    r"|PATH|PROVIDER|SCHEME|TIMEOUT|TTL|TYPE|VALIDATORS?)$",
    re.I,
)
# In each, the first group leads up to the second, which is the password.
_URL_PASSWORDS = (
    # After `user:`. Digits and then a slash are a port.
    re.compile(r"""(://[^/\s:@"<>]*:)(?!\d+/)([^/\s"<>]+|[^@\s"<>]{1,200})(?=@)"""),
    # A user name so long that it must be a token.
    re.compile(r"(://)([\w%.~-]{20,})(?=@)"),
    re.compile(
        r"""([?&;](?:password|pwd|secret|sig|(?:access_|private_)?token|api_?key)=)"""
        r"""([^\s&;"'<>\\]+)""",
        re.I,
    ),
)
_LOCAL_URL = re.compile(r"://[^\s@]*@(localhost|127\.0\.0\.1)\b")
_SHORTEST_WORD = 12
_SHORTEST_WITH_DIGIT = 8
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
# Quotation marks as a shell, SQL or CSV writes them, and a space as a URL's query does.
_OTHER_ESCAPES = {"'": [r"'\\*\"'\\*\"'", r"'\\+''", "''"], '"': ['""'], " ": [r"\+"]}


def is_secret_name(name: str) -> bool:
    """Return whether a variable's name says that it holds a secret."""
    return bool(_SECRET_NAME.search(name)) and not _SETTING_NAME.search(name)


def is_distinctive(text: str) -> bool:
    """Return whether a text is unlikely to occur by chance, as "postgres" or "10000" might."""
    is_mixed = any(map(str.isdigit, text)) and not text.isdigit()
    return len(text) >= (_SHORTEST_WITH_DIGIT if is_mixed else _SHORTEST_WORD)


def url_passwords(text: str) -> list[str]:
    """Return the passwords of the URLs in a text."""
    return [match[2] for pattern in _URL_PASSWORDS for match in pattern.finditer(text)]


def without_url_passwords(text: str) -> str:
    """Return a text with the password of each URL replaced."""
    for pattern in _URL_PASSWORDS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def without_remote_passwords(text: str) -> str:
    """Return a command or a setting without the passwords of URLs that leave this machine."""
    return re.sub(
        r"\S+",
        lambda word: word[0] if _LOCAL_URL.search(word[0]) else without_url_passwords(word[0]),
        text,
    )


class Redactor:
    """Replaces some secrets, whether they are plain, escaped, or in base64 or hexadecimal.

    A secret that is not distinctive is left alone, since replacing it would damage other text,
    unless it has at least `shortest` characters.
    """

    def __init__(self, secrets: Iterable[str] = (), shortest: int = _SHORTEST_WORD) -> None:
        stripped = {secret.strip() for secret in secrets}
        kept = [secret for secret in stripped if len(secret) >= shortest or is_distinctive(secret)]
        self.secrets = sorted(kept, key=lambda secret: (-len(secret), secret))

    def __or__(self, other: "Redactor") -> "Redactor":
        return Redactor([*self.secrets, *other.secrets])

    def except_those_in(self, *public: bytes) -> "Redactor":
        """Return a redactor without the secrets that some public data shows anyway."""
        return Redactor(
            secret for secret in self.secrets if not any(_bytes(secret) in data for data in public)
        )

    def text(self, text: str) -> str:
        """Return a message or a log without the secrets, and without any URL's password."""
        return without_url_passwords(self._replace(text)).encode(errors="replace").decode()

    def log(self, data: bytes) -> bytes:
        """Return a program's output as `text` would."""
        return _bytes(without_url_passwords(self._replace(_text(data))))

    def file(self, data: bytes) -> bytes:
        """Return a file without the secrets. Other URLs are kept, since its code may need them."""
        return _bytes(self._replace(_text(data))) if self.secrets else data

    def patch(self, patch: bytes) -> bytes:
        """Return a patch without the secrets that it adds, so that it still applies."""
        if not self.secrets:
            return patch
        lines = patch.split(b"\n")
        redactor = self.except_those_in(*(line for line in lines if line[:1] in (b" ", b"-")))
        return b"\n".join(redactor.file(line) if line[:1] == b"+" else line for line in lines)

    def within(self, value: Value) -> Value:
        """Return JSON-like data or a dataclass, with `text` applied to every string within it."""
        part: Any = value
        if isinstance(part, str):
            part = self.text(part)
        elif type(part) in (list, tuple):
            part = type(part)(map(self.within, part))
        elif isinstance(part, dict):
            part = {self.within(key): self.within(item) for key, item in part.items()}
        elif dataclasses.is_dataclass(part):
            part = dataclasses.replace(cast(Any, part), **self.within(vars(part)))
        return cast(Value, part)

    def _replace(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(REDACTED, text)
        return text

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        return [re.compile(pattern) for secret in self.secrets for pattern in _patterns(secret)]


def _patterns(secret: str) -> Iterator[str]:
    """Yield a regular expression for each form that a secret may take."""
    # Line by line, since a patch or a log puts its own marks between the lines.
    lines = [line.strip() for line in secret.splitlines() if not line.startswith("-----")]
    for part in list(filter(is_distinctive, lines)) or [secret]:
        yield "".join(map(_escaped_forms, part))
    data = _bytes(secret)
    # In base64, the characters depend on where in a longer text the secret starts.
    whole_groups = [data[start:][: (len(data) - start) // 3 * 3] for start in range(3)]
    for encoded in (*map(base64.b64encode, whole_groups), data.hex().encode()):
        if len(encoded) < _SHORTEST_WITH_DIGIT:
            continue
        characters = [{"+": "[+-]", "/": "[/_]"}.get(each, each) for each in encoded.decode()]
        # Encoders wrap their lines.
        yield r"(?:\n|\\{1,4}n)?".join(characters)


def _escaped_forms(character: str) -> str:
    """Return a regular expression for a character in JSON, Python, a shell, a URL or HTML."""
    if character.isascii() and (character.isalnum() or character in "-_."):
        return re.escape(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    octets = _bytes(character).hex(" ").split()
    slashes = r"\\{1,8}"
    forms = [
        "".join(f"{slashes}u(?i:{unit})" for unit in units),
        "".join(f"(?:%|{slashes}x)(?i:{octet})" for octet in octets),
        f"{slashes}[xU]0*(?i:{ord(character):x})",
        r"&#?\w{2,8};",
    ]
    if character in _SHORT_ESCAPES:
        forms.append(slashes + _SHORT_ESCAPES[character])
    forms += _OTHER_ESCAPES.get(character, [])
    return "(?:" + "|".join([*forms, r"\\{0,8}" + re.escape(character)]) + ")"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
