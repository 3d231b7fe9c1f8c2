"""Do without Python packages that cannot be installed here. The tests show if they were needed."""

import re
from collections.abc import Collection, Iterable

from packaging.utils import canonicalize_name

from fairtrial.languages.python.requirements import requirement_name

# A failed download is not among these: it may well work the next time.
_FAILED = re.compile(
    r"Failed to (?:download and )?build `([\w.-]+)"
    r"|Because ([\w.-]+)(?:\[\S*\])? was not found in the package registry"
    r"|Because there is no version of ([\w.-]+)"
    r"|Distribution `([\w.-]+)==[^`]*` can't be installed"
)
_NEEDS_PYTHON = re.compile(r"(?:depends? on|requires) Python ?>= ?(3\.\d+)")
# The same code, published with its library compiled in.
_BINARY_FORMS = {"psycopg2": "psycopg2-binary", "psycopg-c": "psycopg-binary"}


def failed_package(log: str) -> str | None:
    """Return the package that uv could not find or build, unless it is the test runner."""
    match = _FAILED.search(" ".join(log.split()))
    name = canonicalize_name(match[match.lastindex or 0]) if match else None
    return None if name == "pytest" else name


def own_build_lacks_a_module(log: str) -> bool:
    """Return whether a project's setup.py imports something that only its packages provide."""
    return "build_editable" in log and "No module named" in log


def needed_python(log: str) -> str | None:
    """Return the series of Python that a package asked for, if that is why uv failed."""
    match = _NEEDS_PYTHON.search(" ".join(log.split()))
    return match[1] if match else None


def without_urls_of(lines: Iterable[str], packages: Collection[str]) -> list[str]:
    """Return requirements without those that give a URL for one of the user's own packages.

    We never make that swap ourselves: anyone can publish a package under a private one's name.
    """
    names = set(map(requirement_name, packages)) - {""}
    return [line for line in lines if "://" not in line or requirement_name(line) not in names]


def without(lines: Iterable[str], names: Collection[str]) -> list[str]:
    """Return requirements or pins without some packages. One that has a binary form gets that."""
    skipped = set(map(canonicalize_name, names))
    kept = []
    for line in lines:
        name = requirement_name(line)
        if name not in skipped:
            kept.append(line)
        elif name in _BINARY_FORMS:
            kept.append(re.sub(r"^[\w.-]+", _BINARY_FORMS[name], line))
    return list(dict.fromkeys(kept))
