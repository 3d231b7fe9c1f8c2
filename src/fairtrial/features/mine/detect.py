"""Decide how a repository's tests are run, from its files and its config."""

import contextlib
from pathlib import Path

from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.mine.candidates import CommitTree
from fairtrial.features.mine.tickets.base import Tracker
from fairtrial.features.mine.tickets.export import Export
from fairtrial.features.mine.tickets.hosts import open_host
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, is_under
from fairtrial.git import Repository
from fairtrial.languages.registry import detect_language, language_of_runners
from fairtrial.records.task import Environment

_MARKS = {
    "python": ("pyproject.toml", "setup.py", "requirements.txt"),
    "node": ("package.json",),
    "go": ("go.mod",),
}
_HOW = {
    "pom.xml": '{setup: "mvn -q test || true", command: "mvn -o -q test"}',
    "build.gradle": (
        '{setup: "./gradlew test || true", command: "./gradlew --offline cleanTest test"}'
    ),
    "Cargo.toml": '{setup: "cargo fetch", command: "cargo nextest run"}',
    "Makefile": "{command: make test}",
}


def require_history(repository: Repository) -> None:
    if repository.is_shallow:
        raise FairtrialError(
            f"{repository.root} is a shallow clone, and mining needs the history",
            "Run `git fetch --unshallow`. In GitHub Actions, check out with `fetch-depth: 0`.",
        )
    if not repository.resolve("HEAD"):
        raise FairtrialError("this repository has no commits", "Run fairtrial in one with history.")


def project_folder(repository: Repository, here: Path, path: Path | None) -> str:
    if path is None:
        return ""
    root, paths = repository.root.resolve(), CommitTree(repository, "HEAD").paths
    for start in (here, root):
        with contextlib.suppress(ValueError):
            folder = "/".join((start / path).resolve().relative_to(root).parts)
            if folder not in paths and any(is_under(found, folder) for found in paths):
                return folder
    raise FairtrialError(f"{path} is not a folder of this repository", "Check `--path`.")


def environment_template(
    repository: Repository, config: Config, folder: str, *, is_script: bool = False
) -> Environment:
    """A command gets a language's environment only if the project declares one."""
    tests, tree = config.settings.tests, CommitTree(repository, "HEAD")
    runner = {"node": "node:test", "go test": "go"}.get(tests.runner or "", tests.runner)
    if runner and runner not in language_of_runners():
        raise config.document.error(
            ("tests", "runner"),
            f"no test runner is called '{runner}'",
            did_you_mean(runner, language_of_runners()),
        )
    if runner == "command" and not tests.command:
        raise config.document.error(
            ("tests", "runner"), "there is no command to run", "Add `command:`."
        )
    toolchain = language_of_runners()[runner] if runner else detect_language(tree, folder)
    is_foreign = tests.command and not (toolchain and _is_declared(tree, folder, toolchain))
    if not runner and (is_foreign or (is_script and not toolchain)):
        toolchain = "command"
    if toolchain is None:
        raise _no_tests(repository, tree, folder)
    if is_script:
        runner = "script"
    elif tests.command:
        runner = "command"
    return Environment(
        toolchain=toolchain,
        runner=runner or "",
        path=folder,
        command=None if is_script else tests.command,
        reports=tests.reports,
        test_patterns=tests.files,
    )


def _is_declared(tree: Tree, folder: str, toolchain: str) -> bool:
    return any(
        tree.get(in_folder(up, name))
        for up in folder_and_parents(folder)
        for name in _MARKS.get(toolchain, ())
    )


def _no_tests(repository: Repository, tree: Tree, folder: str) -> FairtrialError:
    cause = f"no tests were found in {repository.root / folder} for Python, JavaScript or Go"
    example = next(
        (line for name, line in _HOW.items() if tree.get(in_folder(folder, name))),
        "{command: COMMAND}",
    )
    return FairtrialError(
        cause,
        "Name a command that writes JUnit XML or prints TAP in fairtrial.yaml: "
        f"`tests: {example}`.",
    )


def ticket_tracker(repository: Repository, config: Config, cache: Cache) -> Tracker | None:
    settings = config.settings.tickets
    return (
        Export(config.path(settings.file))
        if settings.file
        else open_host(settings, repository.remote, cache)
    )
