"""Read the run in one of our own bundles."""

import atexit
import contextlib

from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.readers.base import InputFile
from fairtrial.features.results.source import Source
from fairtrial.store.bundle import is_bundle, open_bundle


def read(file: InputFile) -> list[Source]:
    """Read a bundle. It stays unpacked until we exit, since its patches may be read later."""
    if not is_bundle(file.path):
        return []
    unpacked = contextlib.ExitStack()
    atexit.register(unpacked.close)
    return [read_run(unpacked.enter_context(open_bundle(file.path)).run)]
