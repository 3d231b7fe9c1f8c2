"""Find out which coding agent works on your repository, and whether the gap is real.

The names in `__all__`, and those of `fairtrial.plugins`, are the Python API. The rest is private.
"""

from fairtrial.errors import FairtrialError
from fairtrial.version import __version__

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
