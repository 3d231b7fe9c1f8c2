"""A number with its uncertainty."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A value with its interval. None is unknown or unbounded."""

    value: float | None
    low: float | None
    high: float | None
    level: float = 0.95
