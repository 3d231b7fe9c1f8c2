"""Find out which coding agent works on your repository, and whether the gap is real.

The names in `__all__`, and those of `fairtrial.plugins`, are the Python API. The rest is private.
"""

import _signal  # type: ignore[import-not-found]  # Unlike `signal`, it is loaded already.
import os
import sys


def _exit_interrupted(*_: object) -> None:
    """Handle a signal while there is nothing to clean up."""
    os.write(2, b"\nInterrupted.\n")
    os._exit(130)


# This is the first code that the command runs, so Ctrl-C is handled here until `cli.main` takes
# over. A program that imports us keeps its own handlers.
_script_or_module = "".join(sys.orig_argv[-len(sys.argv) :][:1])
if os.path.basename(_script_or_module) == "fairtrial":
    _signal.signal(_signal.SIGINT, _exit_interrupted)
    _signal.signal(_signal.SIGTERM, _exit_interrupted)

from fairtrial.errors import FairtrialError  # noqa: E402
from fairtrial.version import __version__  # noqa: E402

# The command starts faster without `typing` and the features, so they load on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from fairtrial.api import Results, compare, load, mine, run, score

__all__ = ["FairtrialError", "Results", "__version__", "compare", "load", "mine", "run", "score"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'fairtrial' has no attribute {name!r}")
        from fairtrial import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
