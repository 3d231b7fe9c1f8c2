"""Read a repository's YAML and `.env` files. One that cannot be read gives no hints."""

import functools
from pathlib import Path

from fairtrial.environments.env_files import MAX_FILE_LENGTH, read_dotenv
from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json, get_dict
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text
from fairtrial.files.yaml import parse_document

# Those meant for tests come last, so that their values win.
_EXAMPLE_NAMES = (
    *(f".env.{ending}" for ending in ("example", "sample", "template", "dist", "defaults")),
    *(".env-example", ".env_example", "env.example", "env.sample", "example.env", "sample.env"),
    *(".env.local.example", ".env.development.example", ".env.test.example", ".env.test.sample"),
    *(".env.ci", ".env.testing", ".env.test"),
)


def read_yaml(tree: Tree, path: str) -> Json:
    """Return the block of keys in a YAML file. All of its scalars are text."""
    return _parse_yaml(read_text(tree, path))


# Neighbouring commits share these files, and the parser is slow.
@functools.lru_cache(maxsize=512)
def _parse_yaml(text: str) -> Json:
    if len(text) > MAX_FILE_LENGTH:
        return {}
    try:
        return get_dict(parse_document(text, Path()).data)
    except FairtrialError:
        return {}


def example_variables(tree: Tree, folder: str) -> tuple[dict[str, str], list[str]]:
    """Return the variables in a project's examples of `.env`, and the paths of those files."""
    folders = reversed(folder_and_parents(folder))
    paths = [in_folder(parent, name) for parent in folders for name in _EXAMPLE_NAMES]
    paths = [path for path in paths if tree.get(path)]
    variables = {name: value for path in paths for name, value in read_dotenv(tree, path).items()}
    # An example is written for development, and test runners set this themselves.
    variables.pop("NODE_ENV", None)
    return variables, paths


def as_list(value: object) -> list[object]:
    """Return the items of a value that may be written as a list, as one item or as nothing."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def as_texts(value: object) -> list[str]:
    """Return the texts among the items of a value."""
    return [item for item in as_list(value) if isinstance(item, str)]


def as_variables(value: object) -> dict[str, str]:
    """Return variables that are written as a block, or as a list of `NAME=value`."""
    if isinstance(value, dict):
        return {name: text for name, text in value.items() if isinstance(text, str)}
    pairs = (item.partition("=") for item in as_texts(value))
    return {name.strip(): text.strip("\"'") for name, equals, text in pairs if equals}
