"""The scripts in the folder `inside`, which run under a project's own Python."""

import functools
from importlib import resources

from fairtrial.files.trees import File


@functools.cache
def inside_file(name: str) -> File:
    """Return the script that has this file name."""
    return File((resources.files("fairtrial.languages.python.inside") / name).read_bytes())
