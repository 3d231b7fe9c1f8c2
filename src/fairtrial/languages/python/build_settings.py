"""Settings for every step that builds a Python project, to pin its packages or to install it."""

import os
import posixpath
import re

from fairtrial.files.trees import File, Tree, read_text
from fairtrial.languages.python import uv
from fairtrial.records.task import Environment

ADVICE = (
    "In fairtrial.yaml, leave a package out or name another Python: "
    '`tests: {skip_packages: [NAME], python: "3.12"}`.'
)
# Every project sits at the same path, and uv would reuse a build unless these look new.
TOUCH_BUILD_FILES = "touch -c pyproject.toml setup.py setup.cfg"
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PBR_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)
REQUIRED_UV = re.compile(r"(?m)^[ \t]*(?:tool\.)?(?:uv\.)?required-version\b.*")


def version_variables(environment: Environment) -> dict[str, str]:
    """Return the variables that tell a build the project's version, since it sees no tags."""
    return dict.fromkeys(_VERSION_VARIABLES, environment.version) if environment.version else {}


def build_variables(environment: Environment) -> dict[str, str]:
    """Return the variables of a build step: uv's own, the project's version and its indexes."""
    variables = uv.BUILD_VARIABLES | version_variables(environment)
    if indexes := [*os.environ.get("UV_INDEX", "").split(), *environment.indexes]:
        variables["UV_INDEX"] = " ".join(indexes)
    return variables


def without_required_uv(tree: Tree) -> dict[str, File]:
    """Return the files that require a version of uv, without that line, as ours may be another."""
    paths = [p for p in tree.paths if posixpath.basename(p) in ("pyproject.toml", "uv.toml")]
    texts = {path: read_text(tree, path) for path in paths}
    return {
        path: File(REQUIRED_UV.sub("", text).encode())
        for path, text in texts.items()
        if REQUIRED_UV.search(text)
    }
