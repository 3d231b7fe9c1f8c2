"""How well a suite's tasks still tell arms apart."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from fairtrial.agents.registry import CONTROLS
from fairtrial.errors import FairtrialError
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Trial
from fairtrial.output.blocks import Block, Paragraph, TableBlock, warnings
from fairtrial.output.format import percent, plural
from fairtrial.project import Project
from fairtrial.records.base import now
from fairtrial.selection.fairness import is_unfair

ENOUGH_TRIALS = 4


@dataclass(frozen=True)
class TaskHealth:
    id: str
    trials: int
    resolved: int
    findings: list[str]


@dataclass(frozen=True)
class CategoryShare:
    category: str
    tasks: int
    share: float
    weight: float | None


@dataclass(frozen=True)
class Health:
    tasks: list[TaskHealth]
    categories: list[CategoryShare]
    held_out_uses: list[str]


OLD = timedelta(days=365)


def health(project: Project) -> Health:
    """Only trials of a task as it now stands count, and none of `reference` or `noop`."""
    tasks = [task for task in project.suite.tasks() if not task.facts.retired]
    trials: dict[str | None, list[Trial]] = defaultdict(list)
    unsteady: set[str | None] = set()
    flipping: set[str | None] = set()
    cutoffs = {
        arm.model or name: arm.training_cutoff
        for name, arm in project.config.arms.items()
        if arm.training_cutoff
    }
    for run in project.runs.all():
        with contextlib.suppress(FairtrialError):
            source, outcomes = read_run(run), defaultdict(set)
            for trial in (trial for trial in source.trials if not trial.lost_to_infrastructure):
                content, harness = source.tasks[trial.task].hash, source.arms[trial.arm].harness
                outcomes[content, trial.arm].add(trial.resolved)
                if harness == "simulated" or harness not in CONTROLS:
                    trials[content].append(trial)
                elif trial.resolved != (harness == "reference"):
                    unsteady.add(content)
            unsteady |= {
                entry.hash
                for name, entry in run.manifest.suite.tasks.items()
                if name in run.manifest.suite.left_out
            }
            flipping |= {content for (content, _), seen in outcomes.items() if len(seen) > 1}
    rows = []
    for task in tasks:
        tried, facts = trials[task.hash], task.facts
        resolved = sum(trial.resolved for trial in tried)
        found = {
            "always_solved": len(tried) >= ENOUGH_TRIALS and resolved == len(tried),
            "never_solved": len(tried) >= ENOUGH_TRIALS and not resolved,
            "flaky": task.hash in unsteady or bool(facts.quarantined),
            "flips": task.hash in flipping,
            "old": facts.date.timestamp() < (now() - OLD).timestamp(),
            **{
                f"before_cutoff:{model}": facts.date.date() <= day for model, day in cutoffs.items()
            },
        }
        rows.append(
            TaskHealth(
                task.id, len(tried), resolved, [name for name, holds in found.items() if holds]
            )
        )
    counts = Counter(
        task.facts.category for task in tasks if not (is_unfair(task) or task.facts.held_out)
    )
    weights, total = project.settings.weights, sum(project.settings.weights.values())
    shares = [
        CategoryShare(
            name,
            counts[name],
            counts[name] / (counts.total() or 1),
            weights.get(name, 0) / total if total else None,
        )
        for name in sorted({*counts, *weights})
    ]
    return Health(rows, shares, project.suite.held_out_uses())


def health_view(found: Health) -> list[Block]:
    rows = [
        [task.id, f"{task.resolved}/{task.trials}", ", ".join(task.findings).replace("_", " ")]
        for task in found.tasks
        if task.findings
    ]
    untried = sum(task.trials < ENOUGH_TRIALS for task in found.tasks)
    said = (
        f"Of {plural(len(found.tasks), 'task')}: {len(rows)} with a finding, "
        f"{untried} with too few trials to judge."
    )
    if found.held_out_uses:
        said += f" The held-out tasks were used {plural(len(found.held_out_uses), 'time')}."
    findings = [TableBlock(["task", "resolved", "finding"], rows, "lrl")] if rows else []
    return [*findings, Paragraph(said), *_mix(found.categories)]


def _mix(categories: Sequence[CategoryShare]) -> list[Block]:
    rows = [
        [c.category, str(c.tasks), percent(c.share), "-" if c.weight is None else percent(c.weight)]
        for c in categories
    ]
    cautions = [
        f"{c.category} is {percent(c.weight)} of the work but {percent(c.share)} of the tasks, "
        "which widens every interval."
        for c in categories
        if c.weight and c.share < c.weight / 1.5
    ]
    return [TableBlock(["category", "tasks", "share", "weight"], rows, "lrrr"), *warnings(cautions)]
