"""How this machine reaches its package sources: proxies, certificates, indexes and credentials."""

import contextlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fairtrial.files.trees import File, text_of
from fairtrial.sandbox.base import Mount

_PASSED = re.compile(
    r"(?i:(https?|all|no)_proxy)"
    r"|UV_(DEFAULT_INDEX|INDEX.*|EXTRA_INDEX_URL|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|HTTP_.*)"
    r"|PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST)"
    r"|(?i:npm_config_registry)|NPM_TOKEN|NODE_AUTH_TOKEN|YARN_NPM_(REGISTRY_SERVER|AUTH_TOKEN)"
    r"|GO(PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|INSECURE)"
)
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)
_HOME_FILES = (
    ".netrc",
    ".npmrc",
    ".yarnrc.yml",
    ".config/uv/uv.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
)
_PIP_FILES = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_MIN_SECRET_LENGTH = 6
_SECRET_NAME = re.compile(r"password|token|secret|_auth|key", re.I)
_SECRET_IN_FILE = re.compile(r"(?i)(?:password|token|_auth)\w*[\s=:>\"']+([^\s\"'<]+)")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")


@dataclass(frozen=True)
class RegistryAccess:
    """What a build step gets, and no other job does. `files` go in its home folder."""

    variables: dict[str, str]
    files: dict[str, File]
    mounts: list[Mount]
    secrets: list[str]

    def redact(self, text: str) -> str:
        """Return a log without the secrets and the passwords of URLs."""
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return _URL_PASSWORD.sub("[secret]", text)


def registry_access(secret_names: Collection[str] = ()) -> RegistryAccess:
    """Collect this machine's registry settings, and further variables that are all secret."""
    variables = _pip_settings()
    for name, value in os.environ.items():
        if _PASSED.fullmatch(name) or name in secret_names:
            variables[name] = value
    for name in ("INDEX_URL", "EXTRA_INDEX_URL"):
        if f"PIP_{name}" in variables:
            variables.setdefault(f"UV_{name}", variables[f"PIP_{name}"])
    mounts = []
    for name in _CERTIFICATES:
        value = os.environ.get(name, "")
        path = Path(value)
        if value and path.exists():
            variables[name] = f"/opt/certificates/{name.lower()}"
            if path.is_relative_to("/etc/ssl/certs") and path.is_dir():
                variables[name] = value
            else:
                mounts.append(Mount(path.resolve(), variables[name]))
    files = {name: File(data) for name in _HOME_FILES if (data := _read(f"~/{name}"))}
    secrets = [
        value
        for name, value in variables.items()
        if _SECRET_NAME.search(name) or name in secret_names
    ]
    for file in files.values():
        secrets += _SECRET_IN_FILE.findall(text_of(file.data))
    secrets = [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]
    return RegistryAccess(variables, files, mounts, secrets)


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError, RuntimeError):
        return Path(path).expanduser().read_bytes()
    return b""


def _pip_settings() -> dict[str, str]:
    """Return the indexes in pip's files, where companies name a mirror and uv does not look."""
    text = "\n".join(text_of(_read(path)) for path in _PIP_FILES)
    settings = re.findall(r"(?m)^((?:extra-)?index-url)\s*[=:]\s*(http.*\S)", text)
    return {f"PIP_{key.upper().replace('-', '_')}": value for key, value in settings}
