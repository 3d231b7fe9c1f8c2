"""How Cargo is called. Builds and test runs must agree on it, or each compiles all anew."""

import posixpath
from collections.abc import Collection
from urllib.parse import quote

from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.languages.rust.core.packages import MANIFEST, Package
from fairtrial.records.task import Environment

STAMP = ".stamp"
"""A file in the target folder that is written last when the base is compiled."""


def package_options(
    package: Package, environment: Environment, known: Collection[str]
) -> list[str]:
    """Return the options that choose a package, and its task's features that are `known`."""
    folder = posixpath.join(WORKSPACE, package.folder).rstrip("/")
    # A name alone is ambiguous if a dependency needs a published version of the same package.
    options = ["--manifest-path", f"{folder}/{MANIFEST}"]
    options += ["--package", f"file://{quote(folder)}#{package.name}"]
    features = [name for name in sorted(known) if f"{package.name}/{name}" in environment.packages]
    return [*options, "--features", ",".join(features)] if features else options
