"""Work out how well a suite's tasks still tell arms apart."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from fairtrial.agents.registry import CONTROLS
from fairtrial.errors import FairtrialError
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.tasks.near_misses import (
    NearMiss,
    SuspectTarget,
    near_misses_in,
    suspect_targets,
)
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import format_list, percent, plural
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.project import Project
from fairtrial.records.base import now
from fairtrial.records.task import Task
from fairtrial.selection.fairness import is_unfair
from fairtrial.store.runs import Run

ENOUGH_TRIALS = 4
_MOST_TARGETS_SHOWN = 3
_OLD_AFTER = timedelta(days=365)
# A category draws a warning when its weight is this many times its share of the tasks.
_MAX_WEIGHT_PER_SHARE = 1.5


@json_keys("id trials resolved findings suspect_targets")
@dataclass(frozen=True)
class TaskHealth:
    """How often agents solved a task, and codes for what is wrong with it."""

    id: str
    trials: int
    resolved: int
    findings: list[str]
    suspect_targets: list[SuspectTarget]
    prompt: str


@json_keys("category tasks share weight")
@dataclass(frozen=True)
class CategoryShare:
    """A category's share of the tasks, beside its share of the config's weights."""

    category: str
    tasks: int
    share: float
    weight: float | None


@json_keys("tasks categories held_out_uses")
@dataclass(frozen=True)
class SuiteHealth:
    """The result of `tasks health`."""

    tasks: list[TaskHealth]
    categories: list[CategoryShare]
    held_out_uses: list[str]


@dataclass
class _TaskHistory:
    """What stored runs show of one version of a task."""

    trials: int = 0
    resolved: int = 0
    has_failed_control: bool = False
    has_mixed_outcomes: bool = False
    arms: set[str] = field(default_factory=set)
    near_misses: list[NearMiss] = field(default_factory=list)


def suite_health(project: Project) -> SuiteHealth:
    """Assess each task that is in use, from the trials of its present version."""
    tasks = [task for task in project.suite.tasks() if not task.facts.retired]
    histories: dict[str | None, _TaskHistory] = defaultdict(_TaskHistory)
    for run in project.runs.all():
        with contextlib.suppress(FairtrialError):
            _add_run(run, histories)
            _add_near_misses(run, histories)
    rows = [_task_health(project, task, histories[task.hash]) for task in tasks]
    return SuiteHealth(rows, _category_shares(project, tasks), project.suite.held_out_uses())


def _add_run(run: Run, histories: dict[str | None, _TaskHistory]) -> None:
    """Add a run to the histories, which are keyed by task hash. Controls count as no trials."""
    source = read_run(run)
    first_outcomes: dict[tuple[str, str], bool] = {}
    for trial in source.trials:
        if trial.lost_to_infrastructure:
            continue
        history = histories[source.tasks[trial.task].hash]
        if first_outcomes.setdefault((trial.task, trial.arm), trial.resolved) != trial.resolved:
            history.has_mixed_outcomes = True
        harness = source.arms[trial.arm].harness
        if harness == "simulated" or harness not in CONTROLS:
            history.arms.add(trial.arm)
            history.trials += 1
            history.resolved += 1 if trial.resolved else 0
        elif trial.resolved != (harness == "reference"):
            history.has_failed_control = True
    for name, entry in run.manifest.suite.tasks.items():
        if name in run.manifest.suite.left_out:
            histories[entry.hash].has_failed_control = True


def _add_near_misses(run: Run, histories: dict[str | None, _TaskHistory]) -> None:
    failures = defaultdict(list)
    for history in run.histories():
        if history.counted and history.counted.grade in ("incomplete", "incorrect"):
            failures[history.key.task].append(history.counted)
    for name, attempts in failures.items():
        task = run.task(name)
        histories[task.hash].near_misses += near_misses_in(run, task, attempts)


def _task_health(project: Project, task: Task, history: _TaskHistory) -> TaskHealth:
    has_enough_trials = history.trials >= ENOUGH_TRIALS
    suspects = suspect_targets(history.near_misses, history.resolved, len(history.arms))
    checks = {
        "suspect_target": bool(suspects),
        "always_solved": has_enough_trials and history.resolved == history.trials,
        "never_solved": has_enough_trials and not history.resolved,
        "flaky": history.has_failed_control or bool(task.facts.flaky_tests),
        "flips": history.has_mixed_outcomes,
        "old": task.facts.date.timestamp() < (now() - _OLD_AFTER).timestamp(),
    }
    for name, arm in project.config.arms.items():
        if cutoff := arm.training_cutoff:
            checks[f"before_cutoff:{arm.model or name}"] = task.facts.date.date() <= cutoff
    findings = [finding for finding, applies in checks.items() if applies]
    return TaskHealth(task.id, history.trials, history.resolved, findings, suspects, task.prompt)


def _category_shares(project: Project, tasks: Sequence[Task]) -> list[CategoryShare]:
    in_use = [task for task in tasks if not (is_unfair(task) or task.facts.held_out)]
    counts = Counter(task.facts.category for task in in_use)
    weights = project.settings.weights
    total_weight = sum(weights.values())
    shares = []
    for category in sorted({*counts, *weights}):
        share = counts[category] / len(in_use) if in_use else 0.0
        weight = weights.get(category, 0) / total_weight if total_weight else None
        shares.append(CategoryShare(category, counts[category], share, weight))
    return shares


def health_blocks(health: SuiteHealth) -> list[Block]:
    """Return the tasks that have findings, a summary, and the mix of categories."""
    rows = [
        [task.id, f"{task.resolved}/{task.trials}", ", ".join(task.findings).replace("_", " ")]
        for task in health.tasks
        if task.findings
    ]
    untried = [task for task in health.tasks if task.trials < ENOUGH_TRIALS]
    summary = (
        f"Of {plural(len(health.tasks), 'task')}: {len(rows)} with a finding, "
        f"{len(untried)} with too few trials to judge."
    )
    if health.held_out_uses:
        summary += f" The held-out tasks were used {plural(len(health.held_out_uses), 'time')}."
    table = [TableBlock(["task", "resolved", "finding"], rows, "lrl")] if rows else []
    suspects = [block for task in health.tasks for block in _suspect_blocks(task)]
    advice = "`fairtrial tasks retire ID`, and `fairtrial mine` for new ones"
    if suspects:
        advice = (
            "if a prompt does not ask for that, `fairtrial tasks amend ID --add TEXT` or "
            "`--drop-target TEST`, with a `--reason`"
        )
    categories = _category_blocks(health.categories)
    return [*table, Paragraph(summary), *categories, *suspects, next_step(advice)]


def _suspect_blocks(task: TaskHealth) -> list[Block]:
    """Show the assertions that every near miss failed, beside the prompt."""
    if not task.suspect_targets:
        return []
    first = task.suspect_targets[0]
    misses = f"All {first.near_misses} near misses, by {format_list(first.arms)}, fail"
    blocks: list[Block] = [Heading(f"Does the prompt of {task.id} ask for this?")]
    for suspect in task.suspect_targets[:_MOST_TARGETS_SHOWN]:
        blocks += [Paragraph(f"{misses} {suspect.target}:"), Verbatim(suspect.assertion)]
    if more := task.suspect_targets[_MOST_TARGETS_SHOWN:]:
        blocks.append(
            Paragraph(f"They fail {plural(len(more), 'more target')}, listed by `--json`.")
        )
    return [*blocks, Paragraph("The prompt:"), Verbatim(task.prompt)]


def _category_blocks(categories: Sequence[CategoryShare]) -> list[Block]:
    rows = []
    warnings = []
    for entry in categories:
        weight = "-" if entry.weight is None else percent(entry.weight)
        rows.append([entry.category, str(entry.tasks), percent(entry.share), weight])
        if entry.weight and entry.share < entry.weight / _MAX_WEIGHT_PER_SHARE:
            text = (
                f"{entry.category} is {weight} of the work but {percent(entry.share)} of the "
                "tasks, which widens every interval."
            )
            warnings.append(CodedWarning(WarningCode.CATEGORY_UNDERREPRESENTED, text))
    table = TableBlock(["category", "tasks", "share", "weight"], rows, "lrrr")
    return [table, *warning_blocks(warnings)]
