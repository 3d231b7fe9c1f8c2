"""Plots as lists of SVG shapes. The page's style sheet colours them, for light and for dark."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.scorecard import ArmScore
from fairtrial.output.format import dollars, percent, points, with_interval

WIDTH, HEIGHT = 600, 340
LEFT, RIGHT, TOP, BOTTOM = 60, WIDTH - 24, 16, HEIGHT - 50
MAX_NAMED = 6
# A circle, a square, a triangle, a diamond, an inverted triangle and a cross.
_MARKS = (
    "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
    "m-4.5-4.5h9v9h-9z",
    "m0-6l6 10h-12z",
    "m0-6.5l6.5 6.5-6.5 6.5-6.5-6.5z",
    "m0 6l6-10h-12z",
    "m-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
)
_RING = "m-10 0a10 10 0 1 0 20 0a10 10 0 1 0-20 0"

Scale = Callable[[float], float]


@dataclass(frozen=True)
class Mark:
    """How an arm is drawn. Marks differ in shape as well as in colour."""

    shape: str
    colour: str


def marks_for(names: Sequence[str]) -> dict[str, Mark]:
    """Return a mark for each arm, to be used in every plot. The first 36 are all different."""
    count = len(_MARKS)
    return {
        name: Mark(_MARKS[index % count], f"s{(index + index // count) % count}")
        for index, name in enumerate(dict.fromkeys(names))
    }


@dataclass
class Plot:
    """A drawing, with a `label` that puts it in words. A shape is a tag, attributes and text.

    The page writes its `legend` as text, so that no name is cut: a mark, a name and a remark.
    """

    label: str
    height: int = HEIGHT
    width: int = WIDTH
    shapes: list[tuple[str, dict[str, str], str]] = field(default_factory=list)
    legend: list[tuple[Mark, str, str]] = field(default_factory=list)

    def line(self, x1: float, y1: float, x2: float, y2: float, style: str) -> None:
        self.path(f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", style)

    def path(self, steps: str, style: str, tooltip: str = "") -> None:
        self.shapes.append(("path", {"d": steps, "class": style}, tooltip))

    def mark(self, x: float, y: float, mark: Mark, tooltip: str, style: str = "mark") -> None:
        self.path(f"M{x:.1f} {y:.1f}{mark.shape}", f"{style} {mark.colour}", tooltip)

    def text(self, x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> None:
        attributes = {"x": f"{x:.1f}", "y": f"{y:.1f}", "text-anchor": anchor, "class": style}
        self.shapes.append(("text", attributes, text))


def difference(comparison: Comparison, margin: float | None) -> Plot:
    """Draw the gap between two arms with its interval, on an axis that is centred on zero."""
    left, right = 30, WIDTH - 30
    top, middle, bottom = 30, 62, 96
    gap = comparison.difference
    value, low, high = gap.value or 0, gap.low or 0, gap.high or 0
    extent = 100 * max(abs(low), abs(high), margin or 0, 0.02)
    step = _tick_step(extent, max_ticks=4)
    axis_end = min(100, step * math.ceil(extent * 1.05 / step))
    x = _linear_scale(-axis_end / 100, axis_end / 100, left, right)
    caption = f"{with_interval(gap, points)} points"
    plot = Plot(f"The gap is {caption}.", height=124)
    ticks_each_side = int(axis_end / step)
    for tick in range(-ticks_each_side, ticks_each_side + 1):
        tick_x = x(tick * step / 100)
        plot.line(tick_x, top, tick_x, bottom, "rule" if tick else "zero")
        plot.text(tick_x, bottom + 18, f"{tick * step:+g}" if tick else "0", style="tick")
    if margin:
        plot.line(x(-margin), top, x(-margin), bottom, "zero dashed")
        plot.text(x(-margin) - 5, bottom - 5, "margin", "end", "tick")
    plot.line(x(low), middle, x(high), middle, "interval")
    plot.mark(x(value), middle, Mark(_MARKS[0], ""), plot.label, "mark large")
    caption_x = min(max(x(value), 160), WIDTH - 160)  # Far enough from the edges to fit.
    plot.text(caption_x, top - 10, caption, style="strong")
    return plot


def unbeaten(arms: Sequence[ArmScore]) -> list[str]:
    """Return the arms that no other equals or beats on both cost per solve and rate."""
    points = {arm.name: (cost, -(arm.resolve_rate.value or 0)) for arm, cost in _priced(arms)}

    def is_beaten(own: tuple[float, float]) -> bool:
        return any(p != own and p[0] <= own[0] and p[1] <= own[1] for p in points.values())

    return [name for name, point in points.items() if not is_beaten(point)]


def _priced(arms: Sequence[ArmScore]) -> list[tuple[ArmScore, float]]:
    return [(arm, cost) for arm in arms if (cost := arm.cost_per_solve_usd.value)]


def cost_against_rate(
    arms: Sequence[ArmScore], pair: Sequence[str], marks: Mapping[str, Mark]
) -> Plot | None:
    """Draw arms by cost per solve and rate. Of many, the pair and the unbeaten ones are named."""
    priced = _priced(arms)
    if not priced:
        return None
    costs = [cost for _, cost in priced]
    best = unbeaten(arms)
    is_few = len(priced) <= MAX_NAMED
    named = [(arm, cost) for arm, cost in priced if is_few or arm.name in (*pair, *best)]
    # A whisker may stretch the axis to three times its cost, and no further.
    highs = (min(arm.cost_per_solve_usd.high or cost, 3 * cost) for arm, cost in named)
    plot, y = _plot_with_rate_axis("Each arm's cost per solve against its pass@1.")
    x = _draw_cost_axis(plot, min(costs), max(*costs, *highs))

    def tooltip(arm: ArmScore) -> str:
        cost = with_interval(arm.cost_per_solve_usd, dollars)
        return f"{arm.name}: {with_interval(arm.resolve_rate)}, {cost}"

    names = {arm.name for arm, _ in named}
    for arm, cost in priced:
        if arm.name not in names:
            dot = Mark(_MARKS[0], "faint")
            plot.mark(x(cost), y(arm.resolve_rate.value or 0), dot, tooltip(arm))
    for arm, cost in named:
        interval, rate, mark = arm.cost_per_solve_usd, arm.resolve_rate, marks[arm.name]
        low_x = max(x(interval.low or cost), LEFT)
        high_x = min(x(interval.high), RIGHT) if interval.high else RIGHT
        rate_y = y(rate.value or 0)
        plot.line(low_x, rate_y, high_x, rate_y, f"whisker {mark.colour}")
        plot.line(x(cost), y(rate.low or 0), x(cost), y(rate.high or 0), f"whisker {mark.colour}")
        is_unbeaten = arm.name in best and len(priced) > 1
        if is_unbeaten:
            plot.mark(x(cost), rate_y, Mark(_RING, mark.colour), tooltip(arm), "ring")
        plot.mark(x(cost), rate_y, mark, tooltip(arm))
        figures = f"{percent(rate.value)}, {dollars(cost)}"
        plot.legend.append((mark, arm.name, f"{figures}, unbeaten" if is_unbeaten else figures))
    return plot


def any_against_all(arms: Sequence[ArmScore], marks: Mapping[str, Mark]) -> Plot | None:
    """Draw pass@k and pass^k against k, for the first few arms that have repeated trials."""
    repeated = [arm for arm in arms if len(arm.pass_at_k) > 1][:MAX_NAMED]
    if not repeated:
        return None
    max_k = max(len(arm.pass_at_k) for arm in repeated)
    plot, y = _plot_with_rate_axis("pass@k rises with k, and pass^k falls.")
    x = _linear_scale(1, max_k, LEFT + 16, RIGHT - 16)
    for tick in range(1, max_k + 1, math.ceil(max_k / 15)):
        plot.text(x(tick), BOTTOM + 20, str(tick), style="tick")
    plot.text((LEFT + RIGHT) / 2, HEIGHT - 6, "k, the number of tries")
    for arm in repeated:
        mark = marks[arm.name]
        for rates, metric, line_style, mark_style in (
            (arm.pass_hat_k, "pass^", "curve dashed", "mark hollow"),
            (arm.pass_at_k, "pass@", "curve", "mark"),
        ):
            corners = (f"{x(int(k)):.1f} {y(rate):.1f}" for k, rate in rates.items())
            plot.path("M" + "L".join(corners), f"{line_style} {mark.colour}")
            for k, rate in rates.items():
                tooltip = f"{arm.name}: {metric}{k} {percent(rate)}"
                plot.mark(x(int(k)), y(rate), mark, tooltip, mark_style)
        plot.legend.append((mark, arm.name, ""))
    return plot


def _plot_with_rate_axis(label: str) -> tuple[Plot, Scale]:
    plot = Plot(label)
    y = _linear_scale(0, 1, BOTTOM, TOP)
    for share in (0, 0.25, 0.5, 0.75, 1):
        plot.line(LEFT, y(share), RIGHT, y(share), "rule")
        plot.text(LEFT - 8, y(share) + 4, f"{share:.0%}", "end", "tick")
    return plot, y


def _draw_cost_axis(plot: Plot, lowest: float, highest: float) -> Scale:
    """Draw the axis and return its scale, which is logarithmic if costs differ over twentyfold."""
    is_log = highest > 20 * lowest
    if is_log:
        start, end = math.log10(lowest / 1.5), math.log10(highest * 1.5)
        powers = range(math.floor(start), math.ceil(end))
        multiples = (1,) if len(powers) > 5 else (1, 3)
        ticks = [multiple * 10.0**power for power in powers for multiple in multiples]
    else:
        start, end = 0, highest * 1.08
        ticks = [_tick_step(highest, max_ticks=5) * index for index in range(8)]
    linear = _linear_scale(start, end, LEFT, RIGHT)

    def x(cost: float) -> float:
        return linear(math.log10(cost) if is_log else cost)

    for tick in ticks:
        if LEFT <= x(tick) <= RIGHT:
            plot.line(x(tick), TOP, x(tick), BOTTOM, "rule")
            label = dollars(tick) if 0.1 <= tick < 10 and tick % 1 else f"${tick:,g}"
            plot.text(x(tick), BOTTOM + 20, label, style="tick")
    title = "cost per solve, on a log scale" if is_log else "cost per solve"
    plot.text((LEFT + RIGHT) / 2, HEIGHT - 6, title)
    return x


def _linear_scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (end - start) * (value - low) / (high - low)


def _tick_step(span: float, max_ticks: int) -> float:
    """Return the smallest round step that crosses the span in no more than `max_ticks`."""
    power = 10.0 ** math.floor(math.log10(span / max_ticks))
    steps = [power * multiple for multiple in (1, 2, 2.5, 5, 10)]
    return min(step for step in steps if span / step <= max_ticks)
