"""What changed in an arm between two runs: its settings, its program, and what was served."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairtrial.features.results.conditions import SENT_SETTINGS
from fairtrial.features.results.source import Source, Trial
from fairtrial.output.format import dollars, format_list, plural, shortened
from fairtrial.output.json import json_keys
from fairtrial.records.transcript import Transcript, tool_name

_TASKS_READ = 3
_LONGEST_VALUE = 60
# The mix of input, cached and output tokens moves their average cost a little in every run.
_NOTABLE_COST_RATIO = 1.25
_TITLES = {"models_served": "served model", "harness_version": "program version", **SENT_SETTINGS}
# The first follows from the others, and the rest are compared by their text.
_NOT_BY_VALUE = ("config_hash", "system_prompt", "tools")
_MONTH_OR_DAY = (
    r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*"
)
# Dates, times, ids and ports differ from one run to the next by themselves.
_VARIES = re.compile(
    rf"\b({_MONTH_OR_DAY}\b( \d\d?\b)?|20\d\d(-\d\d-\d\d)?(T|\b)|\d+:\d\d[\d:.]*"
    r"|(?=[a-f-]*\d)[0-9a-f-]{8,}\b)"
)


@json_keys("what detail")
@dataclass(frozen=True)
class Change:
    """One thing that differs from the run before."""

    what: str
    detail: str


def changes_between(old: Source, new: Source, arm: str) -> list[Change]:
    """Return how an arm differs between two runs that have the same tasks."""
    changes = []
    for change in old.arms[arm].conditions.diff(new.arms[arm].conditions):
        is_unrecorded = change.kind == "observed" and None in change.texts
        is_of_the_machine = change.name.startswith("machine.")
        if not (change.name in _NOT_BY_VALUE or is_unrecorded or is_of_the_machine):
            before, after = (shortened(text or "unset", _LONGEST_VALUE) for text in change.texts)
            changes.append(Change(_TITLES.get(change.name, change.name), f"{before} → {after}"))
    changes += _token_cost_changes(old.trials, new.trials)
    before_and_after = [_transcripts(source) for source in (old, new)]
    if all(before_and_after):
        changes += _prompt_changes(*before_and_after)
        changes += _tool_changes(*before_and_after)
    return changes


def _token_cost_changes(old: Sequence[Trial], new: Sequence[Trial]) -> Iterator[Change]:
    """Yield a change in what a token costs, which no setting shows when a provider sets it."""
    before, after = _cost_of_a_million_tokens(old), _cost_of_a_million_tokens(new)
    if before and after and max(before / after, after / before) >= _NOTABLE_COST_RATIO:
        causes = "a new price, or another share of cached or output tokens"
        yield Change("cost of a million tokens", f"{dollars(before)} → {dollars(after)}: {causes}")


def _cost_of_a_million_tokens(trials: Sequence[Trial]) -> float | None:
    known = [(t.whole_cost, t.tokens) for t in trials if t.whole_cost is not None and t.tokens]
    if not known:
        return None
    return 1e6 * sum(cost for cost, _ in known) / sum(tokens for _, tokens in known)


def _transcripts(source: Source) -> list[Transcript]:
    """Return the transcript of one trial of each of the first few tasks, if a model was asked."""
    metered = [t for t in source.trials if t.metering and t.metering.observed]
    by_task = {source.tasks[trial.task].hash or "": trial for trial in metered}
    readers = [by_task[task].read_artifacts for task in sorted(by_task)[:_TASKS_READ]]
    return [transcript for read in readers if read and (transcript := read().transcript)]


def _prompt_changes(old: list[Transcript], new: list[Transcript]) -> Iterator[Change]:
    (old_always, old_ever), (new_always, new_ever) = map(_system_lines, (old, new))
    added = [line for line in new_always if line not in old_ever]
    removed = [line for line in old_always if line not in new_ever]
    if added or removed:
        counts = f"{plural(len(added), 'line')} added and {len(removed)} removed"
        example = shortened((added or removed)[0], _LONGEST_VALUE)
        yield Change("system prompt", f'{counts}, such as "{example}"')


def _system_lines(transcripts: list[Transcript]) -> tuple[list[str], set[str]]:
    """Return the lines that open every one of some conversations, and those that open any."""
    openings = []
    for transcript in transcripts:
        sources = [*(step.source for step in transcript.steps), "agent"]
        steps = transcript.steps[: sources.index("agent")]
        text = "\n".join(step.message for step in steps if step.source == "system")
        openings.append([line.strip() for line in _VARIES.sub("…", text).splitlines()])
    always = [line for line in openings[0] if line and all(line in each for each in openings)]
    return always, {line for each in openings for line in each}


def _tool_changes(old: list[Transcript], new: list[Transcript]) -> Iterator[Change]:
    before, after = _tools(old), _tools(new)
    kinds = {
        "added": after.keys() - before.keys(),
        "removed": before.keys() - after.keys(),
        "changed": {
            name for name in before.keys() & after.keys() if not before[name] & after[name]
        },
    }
    if parts := [
        f"{kind} {format_list(sorted(names), 4)}" for kind, names in kinds.items() if names
    ]:
        yield Change("tools", "; ".join(parts))


def _tools(transcripts: list[Transcript]) -> dict[str, set[str]]:
    """Return every definition that was seen of each tool."""
    tools: dict[str, set[str]] = {}
    for tool in (tool for transcript in transcripts for tool in transcript.tools):
        text = _VARIES.sub("", json.dumps(tool, sort_keys=True).replace("\\n", " "))
        tools.setdefault(tool_name(tool), set()).add(text)
    return tools
