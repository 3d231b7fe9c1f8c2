"""Load what other packages add to fairtrial."""

from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import Any

from fairtrial.errors import FairtrialError


def load_plugins(group: str) -> Iterator[tuple[str, Any]]:
    """Yield the name and the object of each entry point in a group."""
    for entry in entry_points(group=group):
        try:
            plugin = entry.load()
        except Exception as error:  # It is another package's code, which may raise anything.
            cause = f"the plug-in {entry.name} ({entry.value}) cannot be loaded: {error}"
            raise FairtrialError(cause, "Upgrade its package, or uninstall it.") from error
        yield entry.name, plugin
