"""Plots as lists of SVG shapes. The page's style sheet colours them, for light and for dark."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.scorecard import ArmScore
from fairtrial.output.format import dollars, percent, points, with_interval

WIDTH, HEIGHT = 760, 340
LEFT, RIGHT, TOP, BOTTOM = 52, WIDTH - 260, 14, HEIGHT - 46
MOST_NAMED = 6
_MARKS = (
    "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
    "m-4.5-4.5h9v9h-9z",
    "m0-6l6 10h-12z",
    "m0-6.5l6.5 6.5-6.5 6.5-6.5-6.5z",
    "m0 6l6-10h-12z",
    "m-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
)

Scale = Callable[[float], float]


@dataclass
class Plot:
    """`label` says in words what it shows. A shape is a tag, its attributes and its text."""

    label: str
    height: int = HEIGHT
    width: int = WIDTH
    shapes: list[tuple[str, dict[str, object], str]] = field(default_factory=list)

    def line(self, x1: float, y1: float, x2: float, y2: float, style: str) -> None:
        self.path(f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}", style)

    def path(self, steps: str, style: str, hint: str = "") -> None:
        self.shapes.append(("path", {"d": steps, "class": style}, hint))

    def mark(self, x: float, y: float, series: int, hint: str, style: str = "mark") -> None:
        """Series differ in shape as well as in colour."""
        self.path(f"M{x:.1f} {y:.1f}{_MARKS[series]}", f"{style} s{series}", hint)

    def text(self, x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> None:
        place = {"x": f"{x:.1f}", "y": f"{y:.1f}", "text-anchor": anchor, "class": style}
        self.shapes.append(("text", dict(place), text))


def difference(found: Comparison, margin: float | None) -> Plot:
    gap = found.difference
    value, low, high = gap.value or 0, gap.low or 0, gap.high or 0
    reach = 100 * max(abs(low), abs(high), margin or 0, 0.02)
    step = _step(reach, 4)
    ends = min(100, step * math.ceil(reach * 1.05 / step))
    x = _linear(-ends / 100, ends / 100, 30, WIDTH - 30)
    plot = Plot(f"The gap is {with_interval(gap, points)} points.", 148)
    for tick in range(-int(ends / step), int(ends / step) + 1):
        plot.line(at := x(tick * step / 100), 30, at, 96, "rule" if tick else "zero")
        plot.text(at, 114, f"{tick * step:+g}" if tick else "0", style="tick")
    if margin:
        plot.line(x(-margin), 30, x(-margin), 96, "zero dashed")
        plot.text(x(-margin) - 5, 91, "margin", "end", "tick")
    plot.line(x(low), 62, x(high), 62, "interval s0")
    plot.mark(x(value), 62, 0, plot.label, "mark large")
    plot.text(
        min(max(x(value), 160), WIDTH - 160),
        20,
        f"{with_interval(gap, points)} points",
        style="strong",
    )
    plot.text(30, 140, f"← {_short(found.baseline.name, 22)} is better", "start")
    plot.text(WIDTH - 30, 140, f"{_short(found.candidate.name, 22)} is better →", "end")
    return plot


def cost_against_rate(arms: Sequence[ArmScore]) -> Plot | None:
    """Of many arms, only those that no other beats on both counts are named."""
    if not (priced := [(arm, cost) for arm in arms if (cost := arm.cost_per_solve_usd.value)]):
        return None
    plot, y = _frame("Each arm's cost per solve against its pass@1.")
    costs = [cost for _, cost in priced]
    named = [
        (arm, cost)
        for place, (arm, cost) in enumerate(priced)
        if len(priced) <= MOST_NAMED or cost < min(costs[:place], default=math.inf)
    ][:MOST_NAMED]
    highs = (min(arm.cost_per_solve_usd.high or cost, 3 * cost) for arm, cost in named)
    x = _cost_axis(plot, min(costs), max(*costs, *highs))

    def hint(arm: ArmScore) -> str:
        spent = with_interval(arm.cost_per_solve_usd, dollars)
        return f"{arm.name}: {with_interval(arm.resolve_rate)}, {spent}"

    for arm, cost in (point for point in priced if point not in named):
        plot.mark(x(cost), y(arm.resolve_rate.value or 0), 0, hint(arm), "mark faint")
    for series, (arm, cost) in enumerate(named):
        spent, rate = arm.cost_per_solve_usd, arm.resolve_rate
        at, up, far = (
            x(cost),
            y(rate.value or 0),
            min(x(spent.high), RIGHT) if spent.high else RIGHT,
        )
        plot.line(max(x(spent.low or cost), LEFT), up, far, up, f"whisker s{series}")
        plot.line(at, y(rate.low or 0), at, y(rate.high or 0), f"whisker s{series}")
        plot.mark(at, up, series, hint(arm))
        _name(plot, 26, series, arm.name)
    return plot


def any_against_all(arms: Sequence[ArmScore]) -> Plot | None:
    if not (shown := [arm for arm in arms if len(arm.pass_at_k) > 1][:MOST_NAMED]):
        return None
    most = max(len(arm.pass_at_k) for arm in shown)
    plot, y = _frame("pass@k rises with k, and pass^k falls.")
    x = _linear(1, most, LEFT + 16, RIGHT - 16)
    for k in range(1, most + 1):
        plot.text(x(k), BOTTOM + 18, str(k), style="tick")
    plot.text((LEFT + RIGHT) / 2, HEIGHT - 6, "k, the number of tries")
    for series, arm in enumerate(shown):
        for rates, name, style in ((arm.pass_hat_k, "^", " dashed"), (arm.pass_at_k, "@", "")):
            spots = [
                (x(int(k)), y(rate), f"pass{name}{k} {percent(rate)}") for k, rate in rates.items()
            ]
            plot.path(
                "M" + "L".join(f"{a:.1f} {b:.1f}" for a, b, _ in spots), f"curve s{series}{style}"
            )
            for across, up, hint in spots:
                plot.mark(
                    across, up, series, f"{arm.name}: {hint}", "mark hollow" if style else "mark"
                )
        _name(plot, 88, series, arm.name)
    for up, style, name in (
        (26, "", "pass@k: any try passes"),
        (50, " dashed", "pass^k: every try passes"),
    ):
        plot.line(RIGHT + 22, up, RIGHT + 50, up, f"curve{style}")
        plot.text(RIGHT + 58, up + 4, name, "start")
    return plot


def _frame(label: str) -> tuple[Plot, Scale]:
    plot, y = Plot(label), _linear(0, 1, BOTTOM, TOP)
    for share in (0, 0.25, 0.5, 0.75, 1):
        plot.line(LEFT, y(share), RIGHT, y(share), "rule")
        plot.text(LEFT - 8, y(share) + 4, f"{share:.0%}", "end", "tick")
    return plot, y


def _cost_axis(plot: Plot, least: float, most: float) -> Scale:
    is_log = most > 20 * least
    if is_log:
        ends = math.log10(least / 1.5), math.log10(most * 1.5)
        powers = range(math.floor(ends[0]), math.ceil(ends[1]))
        ticks = [n * 10.0**power for power in powers for n in (1, 3)[: 2 - (len(powers) > 5)]]
        spread = _linear(*ends, LEFT, RIGHT)
    else:
        ticks = [_step(most, 5) * number for number in range(8)]
        spread = _linear(0, most * 1.08, LEFT, RIGHT)

    def x(cost: float) -> float:
        return spread(math.log10(cost) if is_log else cost)

    for tick in (tick for tick in ticks if LEFT <= x(tick) <= RIGHT):
        plot.line(x(tick), TOP, x(tick), BOTTOM, "rule")
        plot.text(x(tick), BOTTOM + 18, f"${tick:,g}", style="tick")
    plot.text((LEFT + RIGHT) / 2, HEIGHT - 6, "cost per solve" + ", on a log scale" * is_log)
    return x


def _name(plot: Plot, top: float, series: int, name: str) -> None:
    plot.mark(RIGHT + 36, top + 24 * series, series, name)
    plot.text(RIGHT + 58, top + 4 + 24 * series, _short(name, 26), "start")


def _linear(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (end - start) * (value - low) / (high - low)


def _step(span: float, most: int) -> float:
    power = 10.0 ** math.floor(math.log10(span / most))
    return next(power * n for n in (1, 2, 2.5, 5, 10) if span / (power * n) <= most)


def _short(name: str, most: int) -> str:
    """Long names tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 3]}…{name[most // 3 + 1 - most :]}"
