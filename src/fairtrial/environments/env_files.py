"""Read the `.env` files that are part of a commit. No value comes from this process."""

import io
import re
from collections.abc import Mapping, Sequence

from dotenv.parser import parse_stream

from fairtrial.files.trees import Tree, read_text

MAX_FILE_LENGTH = 200_000
# These belong to the CI service, or to tools that we run in our own way.
_NOT_FOR_TESTS = re.compile(
    r"PATH|HOME|USER|SHELL|PWD|TMPDIR|CI|LD_\w+|(FORCE|PY|NO)_COLORS?|\w*(?i:_proxy)|TOX\w*"
    r"|PYTEST_ADDOPTS|PYTHON(WARNINGS|HOME|UNBUFFERED|DONTWRITEBYTECODE)|VIRTUAL_ENV|RUST\w*FLAGS"
    r"|GO(PATH|ROOT|FLAGS|PROXY|CACHE|TOOLCHAIN|OS|ARCH|111MODULE)|JAVA_HOME|\w+_VERSION"
    r"|(GH|CODECOV|COVERALLS|COVERAGE|UV|PIP|POETRY|(?i:npm)|YARN|CARGO|MAVEN|GRADLE|DOCKER)_\w+"
    r"|GITHUB_TOKEN"
)
# A patch can edit these files, and must not choose through them how its tests are run.
_STEERS_RUNNER = re.compile(r"(PYTHON|PYTEST_|NODE_|JAVA_|JDK_|_JAVA_|RUSTC|CGO_)\w*|BASH_ENV")
_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'")
_REFERENCE = re.compile(r"\$\{(\w+)(?::?-([^}]*)|:?\?[^}]*)?\}|\$([A-Za-z_]\w*)")


def read_dotenv(tree: Tree, path: str) -> dict[str, str]:
    """Return the variables that a `.env` file gives a value."""
    variables: dict[str, str] = {}
    for line in parse_stream(io.StringIO(read_text(tree, path)[:MAX_FILE_LENGTH])):
        if line.key and line.value:
            is_literal = _SINGLE_QUOTED.match(line.original.string)
            variables[line.key] = line.value if is_literal else substitute(line.value, variables)
    return variables


def read_env_files(tree: Tree, paths: Sequence[str]) -> dict[str, str]:
    """Return the variables for tests that some files set. A later file wins."""
    variables = {name: value for path in paths for name, value in read_dotenv(tree, path).items()}
    return {
        name: value
        for name, value in variables.items()
        if is_for_tests(name) and not _STEERS_RUNNER.fullmatch(name)
        if "${" not in value and "\0" not in value
    }


def is_for_tests(name: str) -> bool:
    """Return whether a variable in a repository's files is one that its tests may need."""
    return name.isascii() and name.isidentifier() and not _NOT_FOR_TESTS.fullmatch(name)


def substitute(text: str, variables: Mapping[str, str]) -> str:
    """Replace `$NAME` and `${NAME:-default}`. A name with no value and no default stays."""

    def value_of(match: re.Match[str]) -> str:
        default = match[0] if match[2] is None else match[2]
        return variables.get(match[1] or match[3]) or default

    return _REFERENCE.sub(value_of, text)
