"""How long jobs speak while they work. The default says nothing."""


class Progress:
    def stage(self, title: str, total: int) -> None:
        """Begin a stage of `total` steps."""

    def step(self, status: str = "") -> None:
        """One step of the current stage is done."""

    def note(self, text: str) -> None:
        """Something that the user should read now."""
