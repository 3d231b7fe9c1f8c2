"""Read the `.env` files that are part of a commit. No value comes from this process."""

import io
import logging
import re
from collections.abc import Mapping

from dotenv import dotenv_values

from fairtrial.files.trees import Tree, read_text

MAX_FILE_LENGTH = 200_000
_REFERENCE = re.compile(r"\$\{(\w+)(?::?-([^}]*)|:?\?[^}]*)?\}|\$([A-Za-z_]\w*)")


def read_dotenv(tree: Tree, path: str) -> dict[str, str]:
    """Return the variables that a `.env` file gives a value."""
    logging.getLogger("dotenv.main").disabled = True  # It reports each line that it cannot parse.
    text = read_text(tree, path)[:MAX_FILE_LENGTH]
    variables: dict[str, str] = {}
    for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
        if value:
            variables[name] = substitute(value, variables)
    return variables


def read_from_files(tree: Tree, paths_by_name: Mapping[str, str]) -> dict[str, str]:
    """Return the value of each variable in the file that is given for it."""
    files = {path: read_dotenv(tree, path) for path in set(paths_by_name.values())}
    return {name: files[path][name] for name, path in paths_by_name.items() if name in files[path]}


def substitute(text: str, variables: Mapping[str, str]) -> str:
    """Replace `$NAME` and `${NAME:-default}`. A name with no value and no default stays."""

    def value_of(match: re.Match[str]) -> str:
        default = match[0] if match[2] is None else match[2]
        return variables.get(match[1] or match[3]) or default

    return _REFERENCE.sub(value_of, text)
