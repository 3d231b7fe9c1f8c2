"""Work out how a repository's tests are run and where its tickets are."""

from pathlib import Path

from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.mine.candidates import CommitTree
from fairtrial.features.mine.tickets.base import Tracker
from fairtrial.features.mine.tickets.export import ExportedTickets
from fairtrial.features.mine.tickets.hosts import open_host
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, is_under
from fairtrial.git import Repository
from fairtrial.languages.generic.language import GENERIC
from fairtrial.languages.registry import (
    detect_language,
    language_named,
    language_of_runners,
    languages,
)
from fairtrial.records.task import Environment

_RUNNER_ALIASES = {"node": "node:test", "go test": "go"}
_EXAMPLE_SETTINGS = {
    "pom.xml": '{setup: "mvn -q test || true", command: "mvn -o -q test"}',
    "build.gradle": (
        '{setup: "./gradlew test || true", command: "./gradlew --offline cleanTest test"}'
    ),
    "Cargo.toml": '{setup: "cargo fetch", command: "cargo nextest run"}',
    "Makefile": "{command: make test}",
}


def require_history(repository: Repository) -> None:
    """Raise an error if the repository is a shallow clone or has no commits."""
    if repository.is_shallow:
        raise FairtrialError(
            f"{repository.root} is a shallow clone, and mining needs the history",
            "Run `git fetch --unshallow`. In GitHub Actions, check out with `fetch-depth: 0`.",
        )
    if not repository.resolve("HEAD"):
        raise FairtrialError("this repository has no commits", "Run fairtrial in one with history.")


def project_folder(repository: Repository, current_folder: Path, path: Path | None) -> str:
    """Return `--path` relative to the root. It may start from there or from the current folder."""
    if path is None:
        return ""
    root = repository.root.resolve()
    files = CommitTree(repository, "HEAD").paths
    for start in (current_folder, root):
        absolute = (start / path).resolve()
        if absolute.is_relative_to(root):
            folder = "/".join(absolute.relative_to(root).parts)
            if folder not in files and any(is_under(file, folder) for file in files):
                return folder
    raise FairtrialError(f"{path} is not a folder of this repository", "Check `--path`.")


def environment_template(
    repository: Repository, config: Config, folder: str, *, is_script: bool = False
) -> Environment:
    """Return the part of an environment that all of a project's tasks share.

    With `is_script`, the task is graded by a check script instead of the project's tests.
    """
    tests = config.settings.tests
    tree = CommitTree(repository, "HEAD")
    runner = _configured_runner(config)
    language = language_of_runners()[runner] if runner else detect_language(tree, folder)
    if not runner:
        # A test command gets a language's environment only if the project declares one.
        is_undeclared = tests.command and not (language and _declares(tree, folder, language))
        if is_undeclared or (is_script and not language):
            language = GENERIC.name
    if language is None:
        raise _no_tests_error(repository, tree, folder)
    if is_script:
        runner = "script"
    elif tests.command:
        runner = "command"
    return Environment(
        toolchain=language,
        runner=runner,
        path=folder,
        command=None if is_script else tests.command,
        reports=tests.reports,
        test_patterns=tests.files,
    )


def ticket_tracker(repository: Repository, config: Config, cache: Cache) -> Tracker | None:
    """Return the file of tickets that the config names, or else the repository's code host."""
    settings = config.settings.tickets
    if settings.file:
        return ExportedTickets(config.path(settings.file))
    return open_host(settings, repository.remote, cache)


def _configured_runner(config: Config) -> str:
    """Return the checked value of `tests.runner`, which is empty if the config has none."""
    name = config.settings.tests.runner or ""
    runner = _RUNNER_ALIASES.get(name, name)
    key = ("tests", "runner")
    if runner and runner not in language_of_runners():
        fix = did_you_mean(runner, language_of_runners())
        raise config.document.error(key, f"no test runner is called '{runner}'", fix)
    if runner in GENERIC.runner.names and not config.settings.tests.command:
        raise config.document.error(key, "there is no command to run", "Add `command:`.")
    return runner


def _declares(tree: Tree, folder: str, language: str) -> bool:
    """Whether a folder, or one above it, has one of a language's project files."""
    names = language_named(language).project_files
    parents = folder_and_parents(folder)
    return any(tree.get(in_folder(parent, name)) for parent in parents for name in names)


def _no_tests_error(repository: Repository, tree: Tree, folder: str) -> FairtrialError:
    *titles, last = [language.title for language in languages().values() if language is not GENERIC]
    examples = [
        text for name, text in _EXAMPLE_SETTINGS.items() if tree.get(in_folder(folder, name))
    ]
    example = examples[0] if examples else "{command: COMMAND}"
    return FairtrialError(
        f"no tests were found in {repository.root / folder} for {', '.join(titles)} or {last}",
        "Name a command that writes JUnit XML or prints TAP in fairtrial.yaml: "
        f"`tests: {example}`.",
    )
