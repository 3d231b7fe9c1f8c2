"""The few plain lines that open every comparison: in the terminal, the memo and the page."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairtrial.features.results.quality import QUALITY
from fairtrial.features.results.ratios import Ratio
from fairtrial.output.blocks import Block, Paragraph
from fairtrial.output.format import dollars, multiple, multiple_with_interval, plural
from fairtrial.output.json import json_keys

if TYPE_CHECKING:
    from fairtrial.features.results.comparison import Comparison

WHAT_TO_DO = "What to do"
_NEARLY_ALL = 0.9


@json_keys("established not_established what_to_do to_know_more")
@dataclass(frozen=True)
class Summary:
    """A comparison in sentences. Cost is its only ratio, as each further claim may be false."""

    established: list[str]
    not_established: list[str]
    what_to_do: str
    to_know_more: str | None


def summarise(comparison: Comparison) -> Summary:
    """Return what a comparison shows and does not, and what follows from that."""
    findings = [*_on_rates(comparison), *_on_costs(comparison)]
    return Summary(
        established=[text for is_shown, text in findings if is_shown],
        not_established=[text for is_shown, text in findings if not is_shown],
        what_to_do=_advice(comparison),
        to_know_more=_further_evidence(comparison),
    )


def summary_lines(summary: Summary, *, is_final: bool) -> dict[str, str]:
    """Return a summary's lines by their labels, without those that have nothing to say."""
    lines = {
        "Established" if is_final else "Seen so far": " ".join(summary.established),
        "Not established": " ".join(summary.not_established),
        WHAT_TO_DO: summary.what_to_do,
        "To know more": summary.to_know_more,
    }
    return {label: text for label, text in lines.items() if text}


def summary_blocks(summary: Summary, *, is_final: bool) -> list[Block]:
    """Return a paragraph for each of a summary's lines."""
    lines = summary_lines(summary, is_final=is_final)
    return [Paragraph(f"{label}: {text}") for label, text in lines.items()]


def is_doubtful(comparison: Comparison) -> bool:
    """Return whether the conditions, or the picking of the pair, could explain the gap."""
    return comparison.hypothesis or comparison.survives_holm is False or comparison.sent_the_same


def _on_rates(comparison: Comparison) -> Iterator[tuple[bool, str]]:
    """Yield sentences on the pass rates, each after whether it is established."""
    old, new = comparison.baseline.name, comparison.candidate.name
    more = "resolves more tasks"
    if comparison.metric != "pass@1":
        more += f" in every one of {comparison.metric.removeprefix('pass^')} trials"
    if comparison.verdict != "inconclusive" and not is_doubtful(comparison):
        yield True, f"{new if comparison.verdict == 'better' else old} {more}."
    elif comparison.survives_holm is False:
        reason = "this pair is one of several, and among so many the gap could be chance"
        yield False, f"Which of them {more} ({reason})."
    else:
        yield False, f"Which of them {more}."
    if "no_worse" in comparison.claims and comparison.verdict != "better":
        yield True, f"{new} is not worse by more than the margin."


def _on_costs(comparison: Comparison) -> Iterator[tuple[bool, str]]:
    old, new = comparison.baseline.name, comparison.candidate.name
    ratio = comparison.ratios["cost"]
    if ratio and ratio.is_established and not ratio.totals:
        yield True, _describe_free_arm(comparison, ratio)
    elif ratio and ratio.is_established:
        size = multiple_with_interval(ratio.typical)
        rest = f"over all tasks, {multiple(ratio.totals)}"
        if ratio.left_out:
            rest = f"that leaves out {plural(ratio.left_out, 'task')} of unknown cost"
        yield True, f"On a typical task {new} costs {size} what {old} does; {rest}."
    elif ratio and not ratio.is_empty:
        yield False, "Which costs less on a typical task."
    if comparison.cheaper:
        yield True, f"{comparison.cheaper} is cheaper for each solve."


def _describe_free_arm(comparison: Comparison, ratio: Ratio) -> str:
    """Say that one arm cost nothing, which a ratio of zero or infinity would not make clear."""
    arms = (comparison.baseline, comparison.candidate)
    free, paid = arms if ratio.totals is None else arms[::-1]
    if ratio.left_out or paid.cost_per_trial_usd is None:
        tasks = plural(ratio.tasks, "task")
        return f"{free.name} cost nothing, unlike {paid.name}, on the {tasks} of known cost."
    cost = dollars(paid.cost_per_trial_usd)
    return f"{free.name} cost nothing, and {paid.name} cost {cost} a trial."


def _advice(comparison: Comparison) -> str:
    old, new = comparison.baseline.name, comparison.candidate.name
    if comparison.sent_the_same:
        return (
            "Decide nothing from this run: what differs between the arms never reached the model."
        )
    if comparison.unfinished:
        return "Finish the run first. Acting on a part of one gives many more false verdicts."
    if comparison.is_for_suite_only:
        return "Leave out `--suite-only` before you decide anything."
    if comparison.verdict != "inconclusive" and is_doubtful(comparison):
        return f"Run {old} and {new} again, alone and under the same conditions, before you act."
    if "no_worse" in comparison.claims and comparison.cheaper == new:
        return f"Switch to {new}: it is within your margin, and cheaper for each solve."
    if comparison.verdict != "inconclusive":
        best, other = (new, old) if comparison.verdict == "better" else (old, new)
        step = f"{'Switch to' if best == new else 'Keep'} {best}"
        if comparison.cheaper == other:
            return f"{step}, unless the lower cost of {other} matters more."
        return f"{step}."
    advice = [describe_bet(comparison)] if comparison.bet else []
    if trade := _trade_off(comparison):
        advice.append(trade)
    return " ".join([*(advice or [_why_not_to_switch(comparison)]), *_on_patches(comparison)])


def _why_not_to_switch(comparison: Comparison) -> str:
    old, new = comparison.baseline.name, comparison.candidate.name
    ratio = comparison.ratios["cost"]
    is_dearer = ratio and (ratio.typical.low or 0) > 1 and not (ratio.disagrees or ratio.left_out)
    # An arm that leads may cost more for each trial and still less for each solve.
    if is_dearer and (comparison.difference.value or 0) <= 0:
        return f"Keep {old}: {new} costs more a trial, and is not shown to resolve more tasks."
    return f"Nothing here gives a reason to replace {old} for its pass rate."


def _on_patches(comparison: Comparison) -> Iterator[str]:
    """Point to the measures of the patches whose gap's interval excludes zero."""
    gaps = {name: rate.difference for name, rate in comparison.quality.items()}
    titles = [
        QUALITY[name].title
        for name, gap in gaps.items()
        if (gap.low or 0) > 0 or (gap.high or 0) < 0
    ]
    if titles:
        yield f"Look at their work too, as they seem to differ in {'; and in '.join(titles)}."


def _trade_off(comparison: Comparison) -> str | None:
    """Return what the cheaper arm may lose in pass rate, for the reader to weigh."""
    gap = comparison.difference
    if not comparison.cheaper or gap.low is None or gap.high is None:
        return None
    loss = -gap.low if comparison.cheaper == comparison.candidate.name else gap.high
    if loss <= 0:
        return None
    return (
        f"{comparison.cheaper} costs less, and may be up to {100 * loss:.1f} points worse: weigh "
        "that saving against what a solved task is worth to you."
    )


def describe_bet(comparison: Comparison) -> str:
    """Return the paragraph that begins "If you must choose"."""
    bet = comparison.bet
    assert bet
    reason = ", which leads"
    if not comparison.difference.value:
        is_baseline = bet.arm == comparison.baseline.name
        reason = f": the rates are equal, and it {'is in use' if is_baseline else 'cost less'}"
    text = (
        f"If you must choose, take {bet.arm}{reason}. Expect that to cost "
        f"{100 * bet.expected_loss:.1f} points against knowing the truth, and at worst "
        f"{100 * bet.worst_loss:.1f}."
    )
    if bet.extra_cost_usd:
        text += (
            f" {bet.arm} costs {dollars(bet.extra_cost_usd)} more a trial, so it pays only if a "
            f"solved task is worth more than {dollars(bet.break_even_usd)}."
        )
    return text


def _further_evidence(comparison: Comparison) -> str | None:
    run = comparison.larger_run
    if run is None or comparison.unfinished or comparison.sent_the_same:
        return None
    rates = [arm.resolve_rate.value or 0 for arm in (comparison.baseline, comparison.candidate)]
    if min(rates) >= _NEARLY_ALL:
        return "Both resolve nearly everything, so try harder tasks: `fairtrial mine --size large`."
    cost = f", for about {dollars(run.cost_usd)}" if run.cost_usd else ""
    size = f"{plural(run.tasks, 'task')} × {plural(run.trials, 'trial')}"
    gap = f"a gap of {100 * run.gap:g} points"
    return f"A new run of {size} would have an 80% chance to detect {gap}{cost}."
