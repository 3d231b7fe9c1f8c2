"""Warnings. Each gives what was seen and why it matters."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.source import ArmInfo, Trial
from fairtrial.features.results.table import ResultsTable
from fairtrial.gateway.prices import same_model
from fairtrial.output.format import format_list, percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.stats.core import Ints

SEVERAL_TIMES = 2
FEW = 10
MOST_UNEVEN, MOST_APART = 5, 3


def _is_unpriced(row: Trial) -> bool:
    return row.whole_cost is None


# What to count, and what to say of one arm and of many.
_TROUBLES: Sequence[tuple[Callable[[Trial], bool], str, str]] = (
    (
        lambda row: "answer_reachable" in row.flags,
        "{arm} could read a copy of the fix in {some} (answer_reachable), so its rate may be "
        "too high.",
        "Could read a copy of the fix (answer_reachable), so their rates may be too high",
    ),
    (
        lambda row: bool(row.flags) and row.resolved and row.is_suspect,
        "{arm} has flags on {n} of its passes; `fairtrial audit` shows the evidence.",
        "Passes with flags, whose evidence `fairtrial audit` shows",
    ),
    (
        lambda row: row.lost_to_infrastructure,
        "{arm} lost {n} of {all} to infrastructure; they count as unresolved.",
        "Trials lost to infrastructure, which count as unresolved",
    ),
    (
        lambda row: row.stop == "crashed" and not row.resolved,
        "{arm} crashed in {n} of {all}; `fairtrial trials show` says why.",
        "Trials that crashed, for reasons that `fairtrial trials show` gives",
    ),
    (
        lambda row: row.during == "model" and not (row.metering and row.metering.usage.requests),
        "{arm} timed out in {some} before its model had answered once.",
        "Trials that timed out before the model had answered once",
    ),
    (
        _is_unpriced,
        "The cost of {arm} is unknown or incomplete in {n} of {all}.",
        "Trials whose cost is unknown or incomplete",
    ),
)


def scope(table: ResultsTable, tasks: Ints | None = None) -> str:
    """What the intervals are about."""
    tasks = np.arange(len(table.tasks)) if tasks is None else tasks
    repositories = {table.source.tasks[table.tasks[place]].cluster for place in tasks}
    text = "Intervals are for tasks like these"
    if table.is_clustered and (groups := len(set(table.clusters[tasks].tolist()))) > 1:
        text += f", clustered in {groups} groups"
    elif len(repositories) == 1 and None not in repositories:
        text += ", within this repository only"
    if total := sum(table.weights.values()):
        text += ", weighted " + format_list(
            f"{name} {weight / total:.0%}" for name, weight in table.weights.items()
        )
    return text + "."


def about(table: ResultsTable, names: Sequence[str], tasks: Ints | None = None) -> Iterator[str]:
    yield from table.warnings
    if stop := table.source.stop:
        why = (
            "the result was clear"
            if stop.outcome == "clear"
            else "going on was unlikely to give a verdict"
        )
        yield (
            f"The run stopped early, as {why}. Intervals are at {100 * stop.difference.level:g}% "
            "to match, and evidence on single tasks is thin."
        )
    design = (
        table.design(np.arange(len(table.tasks)) if tasks is None else tasks)
        if table.tasks
        else None
    )
    if design and design.effective_clusters < FEW - 1e-9:
        units = "task{}" if design.groups is None else "group{} of tasks"
        amount = int(100 * design.effective_clusters + 1e-6) / 100
        result = "Intervals are wide" if design.gives_verdict else "A verdict needs at least 2"
        units = units.format("" if amount == 1 else "s")
        yield f"The evidence amounts to only {amount:g} independent {units}. {result}."
    each = {
        name: float(arm.counts.trials.mean()) for name in names if (arm := table.arms[name]).rows
    }
    if each and max(each.values()) > 1.1 * min(each.values()) and not table.source.unfinished:
        few, many = min(each, key=each.__getitem__), max(each, key=each.__getitem__)
        yield (
            f"{many} has {each[many]:.3g} trials a task and {few} has {each[few]:.3g}. That is "
            "fair only if no trial was left out for its result."
        )
    yield from _about_arms(table, names)


def about_coverage(table: ResultsTable) -> Iterator[str]:
    """No denominator shrinks in silence."""
    short = [name for name, arm in table.arms.items() if len(arm.counts.tasks) < len(table.tasks)]
    # An unfinished run of ours has said so already.
    if short and not (table.source.unfinished and table.source.manifest):
        yield from _uneven_tasks(table)
    for name in short:
        if table.weights and (absent := table.missing_categories(table.arms[name].counts.tasks)):
            yield (
                f"{name} has no result in the weighted category {absent[0]}, so its rate is not "
                "the workload's."
            )


def _uneven_tasks(table: ResultsTable) -> Iterator[str]:
    gaps = {name: table.uneven(name) for name in table.arms}
    sizes = {name: len(missing) + len(extra) for name, (missing, extra) in gaps.items()}
    uneven = sorted(filter(sizes.get, gaps), key=lambda name: -sizes[name])
    for name in uneven[:MOST_UNEVEN]:
        (missing, extra), counts, usual = gaps[name], table.arms[name].counts, len(table.usual)
        said = f"{name} has results for {usual - len(missing):,} of {plural(usual, 'task')}"
        if extra:
            said += f", and for {len(extra):,} that most arms lack"
        said += ". Its rate covers what it has"
        if 0 < 2 * len(missing) < usual and not table.weights:
            floor = counts.shares[np.isin(counts.tasks, table.usual)].sum() / usual
            said += f"; on the {usual:,}, with the missing as failures, it is {percent(floor)}"
        for title, tasks in (("Missing", missing), ("Extra", extra)):
            said += (
                f". {title}: {format_list(tasks, 3 if len(tasks[0]) < 40 else 1)}" if tasks else ""
            )
        yield f"{said}."
    if rest := uneven[MOST_UNEVEN:]:
        yield f"These have missing or extra tasks too, which `--json` names: {format_list(rest)}."


def about_tokens(higher: str, its: float | None, lower: str, others: float | None) -> str | None:
    if its and others and its >= SEVERAL_TIMES * others:
        return (
            f"{higher} scored above {lower} with {its / others:.1f} times the tokens; an equal "
            "budget may close the gap."
        )
    return None


def _about_arms(table: ResultsTable, names: Sequence[str]) -> Iterator[str]:
    infos = [table.source.arms[name] for name in names]
    if simulated := [info.name for info in infos if info.harness == "simulated"]:
        yield f"Simulated, not real agents: {format_list(sorted(simulated))}."
    rows = {name: table.arms[name].rows for name in names}
    for applies, one, several in _TROUBLES:
        counts = {name: count for name in names if (count := sum(map(applies, rows[name])))}
        if applies is _is_unpriced:
            counts = {
                n: c for n, c in counts.items() if any(r.cost_usd or r.metering for r in rows[n])
            }
        if len(counts) > MOST_APART:
            worst = sorted(counts, key=lambda name: -counts[name] / len(rows[name]))
            yield f"{several}: {format_list(f'{n} ({counts[n]} of {len(rows[n])})' for n in worst)}."
        else:
            for name, count in counts.items():
                yield one.format(
                    arm=name,
                    n=count,
                    some=plural(count, "trial"),
                    all=plural(len(rows[name]), "trial"),
                )
    for info in infos:
        if any(row.metering and row.metering.self_reported for row in rows[info.name]):
            yield f"{info.name} used a login: its usage and faults are self-reported, not metered."
        yield from setting_mismatches(info)


def setting_mismatches(info: ArmInfo) -> Iterator[str]:  # TEMPORARY
    return mismatch_warnings(info.name, info.conditions)


def mismatch_warnings(arm: str, conditions: Conditions) -> Iterator[CodedWarning]:
    """Warn where the gateway saw another model or effort than an arm asked for."""
    model = conditions.text_of("model")
    served = conditions.observed("models_served")
    others = [name for name in served if model and not same_model(model, name)]
    if others:
        also = "also " if len(others) < len(served) else ""
        text = f"{arm} asked for {model}, and was {also}served {format_list(others)}."
        yield CodedWarning(WarningCode.MODEL_MISMATCH, text)
    effort = conditions.text_of("effort")
    sent = conditions.text_of("efforts_sent")
    if effort and sent and sent != effort:
        text = f"{arm} asked for effort {effort}, but its requests carried effort: {sent}."
        yield CodedWarning(WarningCode.EFFORT_MISMATCH, text)
