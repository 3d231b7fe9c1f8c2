"""The interface through which long jobs report their progress."""

import contextlib
from collections.abc import Iterator


class Progress:
    """A receiver of progress reports. This base class ignores them."""

    def stage(self, title: str, total: int) -> None:
        """Begin a stage of `total` steps."""

    def step(self, status: str = "") -> None:
        """Count one more step of the current stage as done."""

    def note(self, text: str) -> None:
        """Show something that the user should read now."""

    @contextlib.contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        """Say what this thread is doing, in case it takes long. The first call names the job."""
        yield
