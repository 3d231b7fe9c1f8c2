"""How Cargo is called. Builds and test runs must agree on it, or each compiles all anew."""

import posixpath
from collections.abc import Collection
from urllib.parse import quote

from fairtrial.files.sandbox_paths import HOME, WORKSPACE
from fairtrial.languages.rust.core.packages import MANIFEST, Package
from fairtrial.records.task import Environment

SHELL = "$(command -v bash || echo /bin/sh)"
"""The shell for scripts that Cargo starts. Dash drops variables such as CARGO_BIN_EXE_my-tool."""
STAMP = ".stamp"
"""A file in the target folder that is written last when the base is compiled."""
CARGO_HOME = ".cache/cargo"
"""Cargo's own folder. It is not ~/.cargo, where steps with a network find the user's settings."""
SOURCES = f"{CARGO_HOME}/vendor"
"""The source code of the dependencies. It is dated long ago, or build scripts would run again."""
BACKDATE_FOLDERS = f"""\
if [ {HOME}/{SOURCES} -nt {HOME}/{CARGO_HOME}/dated ]; then
    find {HOME}/{SOURCES} -type d -exec touch -t 200001010000 {{}} +
fi
"""
"""A command for sandboxes that copy their layers, and so give each folder a new date."""


def package_options(
    package: Package, environment: Environment, known: Collection[str], place: str = WORKSPACE
) -> list[str]:
    """Return the options that choose a package, and its task's features that are `known`."""
    folder = posixpath.join(place, package.folder).rstrip("/")
    # A name alone is ambiguous if a dependency needs a published version of the same package.
    options = ["--manifest-path", f"{folder}/{MANIFEST}"]
    options += ["--package", f"file://{quote(folder)}#{package.name}"]
    features = [name for name in sorted(known) if f"{package.name}/{name}" in environment.packages]
    return [*options, "--features", ",".join(features)] if features else options
