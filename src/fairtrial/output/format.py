"""Numbers and lists in sentences, the same way everywhere. None is shown as "unknown"."""

from collections.abc import Callable, Iterable

from fairtrial.records.estimate import Estimate

UNKNOWN = "unknown"


def plural(count: int, noun: str) -> str:
    """Return a count with its noun: "1 task", "1,200 tasks"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Iterable[str], most: int = 6, conjunction: str = "and") -> str:
    """Return "a, b and c", or "a, b and 7 more" if there are more than `most`."""
    items = list(names)
    if len(items) > most:
        items[most:] = [f"{len(items) - most:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def shortened(text: str, width: int) -> str:
    """Return the text, cut to the width with an ellipsis if it is longer."""
    return text if len(text) <= width else text[: width - 1] + "…"


def percent(share: float | None) -> str:
    """Return a share as in "61.5%"."""
    return UNKNOWN if share is None else f"{100 * share:.1f}%"


def points(share: float | None) -> str:
    """Return a gap in percentage points, as in "+3.1"."""
    return UNKNOWN if share is None else f"{100 * share:+.1f}"


def dollars(amount: float | None) -> str:
    """Return an amount as in "$1.50", with four decimals if it is under a cent."""
    if amount is None:
        return UNKNOWN
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def cost_so_far(cost: float | None, is_complete: bool) -> str:
    """Return a cost, with "at least" if a part of it is unknown."""
    return dollars(cost) if is_complete or cost is None else f"at least {dollars(cost)}"


def duration(seconds: float | None) -> str:
    """Return a time in the smallest of seconds, minutes and hours that keeps it under 100."""
    if seconds is None:
        return UNKNOWN
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 100 * 60 else f"{seconds / 3600:.1f} h"


def format_count(number: float | None) -> str:
    """Return a count as in "950", "1.2k" or "3.4M"."""
    if number is None:
        return UNKNOWN
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return f"{number:.1f}".removesuffix(".0")


def with_interval(estimate: Estimate, show: Callable[[float | None], str] = percent) -> str:
    """Return an estimate as in "61.5% [58.4, 64.6]". The bounds do not repeat the unit."""
    if estimate.low is None:
        return UNKNOWN if estimate.value is None else show(estimate.value)
    value = "-" if estimate.value is None else show(estimate.value)
    bounds = [show(estimate.low), "∞" if estimate.high is None else show(estimate.high)]
    unit = value.partition(" ")[2]
    if unit and all(bound.endswith(f" {unit}") for bound in bounds):
        bounds = [bound.removesuffix(f" {unit}") for bound in bounds]
    low, high = (bound.strip("$%") for bound in bounds)
    return f"{value} [{low}, {high}]"


def confidence(alpha: float) -> str:
    """Return a confidence level as in "95%" or "99.83%". A stricter one is "over 99.9%"."""
    rounded_alpha = float(f"{100 * alpha:.2g}")
    return "over 99.9%" if rounded_alpha < 0.1 else f"{100 - rounded_alpha:.9g}%"


def multiple(ratio: float | None) -> str:
    """Return a ratio as in 0.85×. None is a ratio to nothing."""
    return "∞" if ratio is None else f"{ratio:.2f}×"


def multiple_with_interval(ratio: Estimate) -> str:
    """Return a ratio as in "0.85× [0.70×, 1.02×]"."""
    return f"{multiple(ratio.value)} [{multiple(ratio.low)}, {multiple(ratio.high)}]"
