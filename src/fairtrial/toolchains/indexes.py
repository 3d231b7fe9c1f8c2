"""How this machine reaches its package sources: proxies, certificates, indexes and credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from fairtrial.sandbox.base import Mount

_PASSED = re.compile(
    r"(?i:(https?|all|no)_proxy)"
    r"|UV_(DEFAULT_INDEX|INDEX.*|EXTRA_INDEX_URL|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|HTTP_.*)"
    r"|PIP_(INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST)|(?i:npm_config_registry)"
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
_SECRET_NAME = re.compile(r"password|token|secret|_auth|key", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")


def network_access() -> tuple[dict[str, str], list[Mount]]:
    """The variables and mounts that a build step gets, and no other job does."""
    variables = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    for pip, uv in (
        ("PIP_INDEX_URL", "UV_INDEX_URL"),
        ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    ):
        if pip in variables:
            variables.setdefault(uv, variables[pip])
    mounts = []
    for name in _CERTIFICATES:
        if (value := os.environ.get(name)) and (path := Path(value)).exists():
            variables[name] = f"/opt/certificates/{name.lower()}"
            if path.is_relative_to("/etc/ssl/certs"):
                variables[name] = value
            else:
                mounts.append(Mount(path.resolve(), variables[name]))
    return variables, mounts


def redact(text: str, variables: Mapping[str, str]) -> str:
    for name, value in variables.items():
        if _SECRET_NAME.search(name) and len(value) >= 6:
            text = text.replace(value, "[secret]")
    return _URL_PASSWORD.sub("[secret]", text)
