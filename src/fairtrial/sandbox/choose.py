"""Pick a sandbox. Running without one is never chosen silently."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fairtrial.errors import SandboxError
from fairtrial.sandbox.base import Sandbox
from fairtrial.sandbox.bubblewrap import Bubblewrap
from fairtrial.sandbox.cache import Cache
from fairtrial.sandbox.unconfined import Unconfined


def open_sandbox(kind: str, cache: Cache, private: Sequence[Path] = ()) -> Sandbox:
    if kind == "none":
        return Unconfined(cache)
    try:
        return Bubblewrap(cache, private)
    except SandboxError as error:
        fix = f"{error.fix} Or pass `--sandbox none`, which lets agents reach all your files."
        raise SandboxError(error.cause, fix) from None
