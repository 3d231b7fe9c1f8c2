"""This machine's proxies, mirrors, certificates and credentials for package registries."""

import contextlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fairtrial.files.redaction import Redactor, is_secret_name
from fairtrial.files.text import with_home_expanded
from fairtrial.files.trees import File, text_of
from fairtrial.sandbox.base import Mount

_PASSED_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)"
    r"|UV_(DEFAULT_INDEX|INDEX.*|EXTRA_INDEX_URL|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|HTTP_.*)"
    r"|PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST)"
    r"|(?i:npm_config_registry)|NPM_TOKEN|NODE_AUTH_TOKEN|YARN_NPM_(REGISTRY_SERVER|AUTH_TOKEN)"
    r"|GO(PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|INSECURE)"
    r"|CARGO_(REGISTRIES_\w+|REGISTRY_TOKEN|HTTP_PROXY|NET_(RETRY|GIT_FETCH_WITH_CLI))"
)
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
)
_HOME_FILES = (
    ".netrc",
    ".npmrc",
    ".yarnrc.yml",
    ".config/uv/uv.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
)
_PIP_FILES = (
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
    "/Library/Application Support/pip/pip.conf",
    "~/.pip/pip.conf",
    "~/.config/pip/pip.conf",
    "~/Library/Application Support/pip/pip.conf",
)
_GO_FILES = ("~/.config/go/env", "~/Library/Application Support/go/env")
# A build log is only read by people, so even a short secret can be replaced in it.
_SHORTEST_SECRET = 6
_SECRET_IN_FILE = re.compile(r"(?i)(?:password|token|_auth)\w*[\s=:>\"']+([^\s\"'<]+)")


@dataclass(frozen=True)
class RegistryAccess:
    """The settings and credentials for reaching package registries.

    Only build steps are given them. `files` go in the step's home folder.
    """

    variables: dict[str, str]
    files: dict[str, File]
    mounts: list[Mount]
    redactor: Redactor


def registry_access(secret_names: Collection[str] = ()) -> RegistryAccess:
    """Collect this machine's registry settings, and further variables that are all secret."""
    variables = _pip_settings() | _go_settings()
    for name, value in os.environ.items():
        if _PASSED_VARIABLES.fullmatch(name) or name in secret_names:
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
    files = {name: File(data) for name in _HOME_FILES if (data := _read_if_present(f"~/{name}"))}
    files |= _cargo_files()
    secrets = [variables[n] for n in variables if is_secret_name(n) or n in secret_names]
    for file in files.values():
        secrets += _SECRET_IN_FILE.findall(text_of(file.data))
    return RegistryAccess(variables, files, mounts, Redactor(secrets, shortest=_SHORTEST_SECRET))


def _read_if_present(path: str) -> bytes:
    with contextlib.suppress(OSError, RuntimeError):
        return with_home_expanded(path).read_bytes()
    return b""


def _pip_settings() -> dict[str, str]:
    """Return the indexes in pip's files, where companies name a mirror and uv does not look."""
    paths = [*_PIP_FILES, os.environ.get("PIP_CONFIG_FILE", os.devnull)]
    text = "\n".join(text_of(_read_if_present(path)) for path in paths)
    settings = re.findall(r"(?m)^((?:extra-)?index-url)\s*[=:]\s*(http.*\S)", text)
    return {f"PIP_{key.upper().replace('-', '_')}": value for key, value in settings}


def _cargo_files() -> dict[str, File]:
    """Return Cargo's settings and credentials, under their newer names in the usual folder."""
    home = os.environ.get("CARGO_HOME") or "~/.cargo"
    files = {}
    for name in ("config", "credentials"):
        if data := _read_if_present(f"{home}/{name}") or _read_if_present(f"{home}/{name}.toml"):
            files[f".cargo/{name}.toml"] = File(data)
    return files


def _go_settings() -> dict[str, str]:
    """Return the mirrors that `go env -w` has saved."""
    paths = [os.environ["GOENV"]] if os.environ.get("GOENV") else _GO_FILES
    text = "\n".join(text_of(_read_if_present(path)) for path in paths)
    settings = re.findall(r"(?m)^(GO\w+)=(.*\S)", text)
    return {name: value for name, value in settings if _PASSED_VARIABLES.fullmatch(name)}
