"""The languages that we know, and which one a project or a file is in."""

import dataclasses
import functools

from pathspec import GitIgnoreSpec

from fairtrial.entry_points import load_plugins
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.languages.base import Language
from fairtrial.languages.generic.core import ConfiguredRules
from fairtrial.languages.generic.language import GENERIC
from fairtrial.languages.generic.runner import CheckScriptRunner, CommandRunner
from fairtrial.languages.go.language import GO
from fairtrial.languages.java.language import JAVA
from fairtrial.languages.node.language import NODE
from fairtrial.languages.python.language import PYTHON
from fairtrial.languages.rust.language import RUST
from fairtrial.records.task import Environment

BUILT_IN = (PYTHON, NODE, GO, JAVA, RUST, GENERIC)
ENTRY_POINT_GROUP = "fairtrial.toolchains"


@functools.cache
def languages() -> dict[str, Language]:
    """Return every language by name: ours, and those that other packages add."""
    added = [language for _, language in load_plugins(ENTRY_POINT_GROUP)]
    return {language.name: language for language in (*BUILT_IN, *added)}


def language_named(name: str) -> Language:
    """Return the language that a task's environment names as its `toolchain`."""
    if name not in languages():
        raise FairtrialError(f"no toolchain is called '{name}'", did_you_mean(name, languages()))
    return languages()[name]


def language_of(environment: Environment) -> Language:
    """Return an environment's language, with the user's own test command and patterns applied."""
    language = language_named(environment.toolchain)
    runner = language.runner
    if environment.runner == "command":
        runner = CommandRunner(canary_writer=lambda path: language_of_file(path).write_canaries)
    elif environment.runner == "script":
        runner = CheckScriptRunner()
    patterns = GitIgnoreSpec.from_lines(environment.test_patterns).patterns
    rules = ConfiguredRules(
        language.rules,
        environment.runner,
        environment.path,
        environment.command or "",
        [(pattern.regex.pattern, bool(pattern.include)) for pattern in patterns if pattern.regex],
    )
    return dataclasses.replace(language, rules=rules, runner=runner)


def language_of_file(path: str) -> Language:
    """Return the language that a file's extension belongs to, or else the generic one."""
    for language in languages().values():
        if path.endswith(tuple(language.extensions)):
            return language
    return GENERIC


def language_of_runners() -> dict[str, str]:
    """Return the language's name for each value that `tests.runner` can have."""
    return {runner: name for name, item in languages().items() for runner in item.runner.names}


def ignored_output() -> list[str]:
    """Return .gitignore patterns for what the tools of any language write into a project."""
    return [pattern for language in languages().values() for pattern in language.ignored_output]
