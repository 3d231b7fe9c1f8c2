"""Find the installed versions of Rust, and choose one for a commit."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

from fairtrial.environments import runtimes
from fairtrial.environments.builder import StepExecutor
from fairtrial.environments.provide import RuntimeKind
from fairtrial.environments.runtimes import Runtime, RuntimeProbe, version_numbers
from fairtrial.errors import BuildError
from fairtrial.files.json_access import get_dict, get_str
from fairtrial.files.trees import Tree, in_folder
from fairtrial.languages.installer import EnvironmentRequest
from fairtrial.languages.rust.core import packages

_INSTALL_FOLDERS = (
    "~/.cargo/bin",
    "~/.rustup/toolchains/*/bin",
    "/usr/local/rustup/toolchains/*/bin",
    "~/.asdf/installs/rust/*/toolchains/*/bin",
)
_CHANNEL = r"(\d+\.\d+(?:\.\d+)?|stable|beta|nightly)"
_CHANNEL_IN_TOML = rf"""(?m)^\s*channel\s*=\s*["']{_CHANNEL}"""
_PINNING_FILES = {
    "rust-toolchain.toml": _CHANNEL_IN_TOML,
    "rust-toolchain": rf"""(?m)^\s*(?:channel\s*=\s*["'])?{_CHANNEL}""",
    ".tool-versions": rf"(?m)^rust\s+{_CHANNEL}",
}
# rustc prints its version, and then nothing else, if it is asked for both at once.
_DESCRIBE = 'version=$("$0" -V) && root=$("$0" --print sysroot) && echo "$version" && echo "$root"'
# An older version does not know all the options and settings that the steps and the runner use.
OLDEST = (1, 41)
_RELEASE_OF_1_1 = date(2015, 6, 25)
_DAYS_BETWEEN_RELEASES = 42
_RELEASES_IN_THREE_YEARS = 26


def installed_rusts(executor: StepExecutor) -> list[Runtime]:
    """Return the stable toolchains, each in its own folder and not behind rustup's proxies."""

    def parse(lines: Sequence[str]) -> Runtime | None:
        stable = re.match(r"rustc (\d+\.\d+\.\d+)( |$)", lines[0]) if len(lines) == 2 else None
        if not stable:
            return None
        root = Path(lines[1]) if executor.in_image else Path(lines[1]).resolve()
        has_cargo = executor.in_image or (root / "bin/cargo").exists()
        return Runtime(stable[1], root / "bin/cargo", root) if has_cargo else None

    found = []
    programs = ["rustc"] if executor.in_image else runtimes.find_programs("rustc", _INSTALL_FOLDERS)
    for program in programs:
        probe = RuntimeProbe([Path("/bin/sh")], ["sh"], ("-c", _DESCRIBE, str(program)), parse)
        found += executor.runtimes(probe)
    return list(dict.fromkeys(found))


RUST_KIND = RuntimeKind("Rust", "rust", "rust", "bin/cargo", installed_rusts)


def pinned_channel(tree: Tree, folder: str) -> str | None:
    """Return the version, or a word such as `nightly`, that a project's toolchain file names."""
    return runtimes.declared_version(tree, folder, _PINNING_FILES)


def minimum_version(tree: Tree, folder: str) -> str:
    """Return the highest `rust-version` in a project's manifests, or nothing if they have none."""
    root = packages.read_manifest(tree, packages.workspace_root(tree, folder))
    tables = [get_dict(p.manifest, "package") for p in packages.project_packages(tree, folder)]
    tables.append(get_dict(root, "workspace", "package"))
    return max((get_str(table, "rust-version") for table in tables), key=version_numbers)


def choose_rust(executor: StepExecutor, request: EnvironmentRequest) -> tuple[Runtime, str | None]:
    """Return the Rust for a change, and the one that the project asks for if that is another."""
    if request.settings.rust:
        return RUST_KIND.require(executor, request.settings.rust), None
    trees = (request.reference, request.base.tree)
    minimum = max((minimum_version(tree, request.path) for tree in trees), key=version_numbers)
    lowest = max(version_numbers(minimum), OLDEST)
    channel = pinned_channel(request.reference, request.path) or "stable"
    is_usable = version_numbers(channel) >= OLDEST and not request.installed_runtime
    if is_usable and (pinned := RUST_KIND.first_available(executor, [channel])):
        return pinned, None
    unmet = None if channel == "stable" else channel
    installed = installed_rusts(executor)
    if fitting := [rust for rust in installed if rust.numbers >= lowest]:
        tested = [rust for rust in fitting if any(map(rust.has_version, request.tested_versions))]
        return (tested or fitting)[0], unmet
    versions = [version for version in request.tested_versions if _reaches(version, lowest)]
    # Without a lock, the newest packages are used, and they need a newer Rust than the project.
    lock = in_folder(packages.workspace_root(request.reference, request.path), packages.LOCK)
    if request.reference.get(lock) and _reaches(minimum, lowest):
        versions.append(".".join(minimum.split(".")[:2]))
    if downloaded := RUST_KIND.first_available(executor, versions):
        return downloaded, unmet
    try:
        return RUST_KIND.download(executor), unmet
    except BuildError:
        if not installed:
            raise
    return runtimes.newest_runtime(installed), unmet or minimum or None


def rust_of_the_time(executor: StepExecutor, when: datetime) -> Runtime | None:
    """Return the Rust that was the newest on a date, if it can be had."""
    minor = max(_newest_minor(when), OLDEST[1])
    return RUST_KIND.first_available(executor, [f"1.{minor}", f"1.{minor + 1}"])


def is_much_newer(rust: Runtime, when: datetime) -> bool:
    """Return whether a toolchain came out years after a date. Old code can crash under it."""
    return rust.numbers[1] - _newest_minor(when) > _RELEASES_IN_THREE_YEARS


def _newest_minor(when: datetime) -> int:
    return 1 + (when.date() - _RELEASE_OF_1_1).days // _DAYS_BETWEEN_RELEASES


def _reaches(version: str, lowest: tuple[int, ...]) -> bool:
    """Return whether a version's newest release can be as high as `lowest`."""
    return version_numbers(version)[:2] >= lowest[:2]
