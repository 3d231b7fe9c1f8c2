"""Download, into the cache that is named, the Python that tasks with their own images need."""

import sys
from pathlib import Path

from fairtrial.environments.conda import CHANNEL, Downloader
from fairtrial.files.cache import Cache
from fairtrial.languages.python.interpreters import OUR_SERIES
from fairtrial.output.progress import Progress

Downloader(Cache(Path(sys.argv[1])), CHANNEL, Progress(), None).provide("python", OUR_SERIES)
