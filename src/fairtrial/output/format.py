"""Numbers and lists in sentences, the same way everywhere."""

from collections.abc import Callable, Iterable

from fairtrial.records.estimate import Estimate

UNKNOWN = "unknown"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Iterable[str], most: int = 6) -> str:
    found = list(names)
    if len(found) > most:
        return f"{', '.join(found[:most])} and {len(found) - most:,} more"
    return " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{100 * share:.1f}%"


def points(share: float | None) -> str:
    return UNKNOWN if share is None else f"{100 * share:+.1f}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def cost_so_far(cost: float | None, is_complete: bool) -> str:
    return dollars(cost) if is_complete or cost is None else f"at least {dollars(cost)}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def format_count(number: float | None) -> str:
    if number is None:
        return UNKNOWN
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return f"{number:.1f}".removesuffix(".0")


def with_interval(estimate: Estimate, show: Callable[[float | None], str] = percent) -> str:
    value = "-" if estimate.value is None else show(estimate.value)
    if estimate.low is None:
        return UNKNOWN if estimate.value is None else value
    high = "∞" if estimate.high is None else show(estimate.high)
    low, unit = show(estimate.low), value.partition(" ")[2]
    if unit and low.endswith(f" {unit}") and high.endswith(f" {unit}"):
        low, high = low.partition(" ")[0], high.partition(" ")[0]
    return (
        f"{value} [{low}, {high}]".replace("%,", ",")
        .replace("%]", "]")
        .replace("[$", "[")
        .replace(", $", ", ")
    )


def confidence(alpha: float) -> str:
    """As in 95% or 99.8%, with two digits of what it lacks."""
    return f"{100 - float(f'{100 * alpha:.2g}'):.9g}%"
