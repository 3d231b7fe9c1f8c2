"""Make an unfair task fair, on the record: say more in its prompt, or drop a target."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.regrade.regrade import regrade
from fairtrial.grading.core.test_ids import name_of, short_name_of
from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.output.format import format_list
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.base import now
from fairtrial.records.task import TEST_WRITING, Amendment, Task
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.running.proof import prove_tasks
from fairtrial.selection.choose import matching_tasks
from fairtrial.selection.fairness import split_prompt


@json_keys("task dropped_targets regraded not_regraded same_target_in")
@dataclass(frozen=True)
class Amended:
    """An amended task. `regraded` says, by run, how each arm's count of resolved trials moved."""

    task: str
    dropped_targets: Sequence[str]
    regraded: dict[str, dict[str, str]]
    not_regraded: dict[str, str]
    same_target_in: list[str]


def amend(
    project: Project,
    name: str,
    reason: str,
    addition: str,
    targets: Sequence[str],
    progress: Progress,
) -> Amended:
    """Amend one task. If a target is dropped, regrade its trials in every run that has ended."""
    if not (addition.strip() or targets):
        raise FairtrialError(
            "there is nothing to amend", "Pass `--add TEXT` or `--drop-target TEST`."
        )
    if not reason.strip():
        fix = 'Add `--reason "…"`.'
        raise FairtrialError("an amendment needs its reason, which is stored with the task", fix)
    old, *others = matching_tasks(project.suite.tasks(), [name])
    if others:
        raise FairtrialError(f"'{name}' matches {1 + len(others)} tasks", "Name one of them.")
    dropped = tuple(dict.fromkeys(_find_target(old, typed) for typed in targets))
    amendment = Amendment(
        date=now(), reason=reason.strip(), added_to_prompt=addition.strip(), dropped_targets=dropped
    )
    task = old
    # An earlier call may have stored the task, and been interrupted while it regraded.
    if amendment.added_to_prompt or not set(dropped) <= set(old.facts.dropped_targets):
        task = _amended(old, amendment)
        if dropped:
            _require_sound(project, task, progress)
        project.suite.keep_earlier_version(old)
        project.suite.add(task)

    regraded = {}
    not_regraded = {}
    for run in project.runs.all():
        manifest = run.manifest
        graded = run.task(task.id) if task.id in manifest.task_names else None
        if not graded or set(dropped).isdisjoint(graded.facts.targets):
            continue
        without = graded.facts.replace(amendments=task.facts.amendments).without_dropped_targets()
        if not manifest.totals.ended:
            not_regraded[manifest.id] = "it is unfinished"
        elif dataclasses.replace(graded, facts=without).graded_hash != task.graded_hash:
            not_regraded[manifest.id] = "its version of the task differs in other ways too"
        else:
            why = f"{format_list(dropped)} was dropped from {task.id}, as {amendment.reason}"
            regraded[manifest.id] = regrade(project, run, why, None, progress, only=task.id).changed
    sharing = [t.id for t in project.suite.tasks() if not set(dropped).isdisjoint(t.facts.targets)]
    return Amended(task.id, dropped, regraded, not_regraded, sharing)


def _find_target(task: Task, typed: str) -> str:
    """Return the target that a user means by its id, or by the end of it."""
    targets = (*task.facts.targets, *task.facts.dropped_targets)
    if not targets:
        raise FairtrialError(
            f"{task.id} is graded by its own verifier, and has no targets", "Use `--add TEXT`."
        )
    matches = [test for test in targets if typed in (test, name_of(test), short_name_of(test))]
    if len(matches) != 1:
        cause = f"{task.id} has {'several targets' if matches else 'no target'} called '{typed}'"
        raise FairtrialError(cause, did_you_mean(typed, matches or targets))
    return matches[0]


def _amended(task: Task, amendment: Amendment) -> Task:
    facts = task.facts
    dropped = amendment.dropped_targets
    targets = tuple(test for test in facts.targets if test not in dropped)
    if dropped and facts.kind == TEST_WRITING:
        raise FairtrialError(
            "a test-writing task is not graded by its targets", "Use `--add TEXT`."
        )
    if dropped and not targets:
        fix = f"Use `--add TEXT` to ask for it, or `fairtrial tasks retire {task.id}`."
        raise FairtrialError(f"{task.id} would be left with no target", fix)
    prompt = task.prompt
    if amendment.added_to_prompt:
        _, lists = split_prompt(prompt)
        parts = [prompt.removesuffix(lists).strip(), amendment.added_to_prompt, lists]
        prompt = "\n\n".join(filter(None, parts))
    facts = facts.replace(amendments=(*facts.amendments, amendment)).without_dropped_targets()
    return dataclasses.replace(task, facts=facts, prompt=prompt)


def _require_sound(project: Project, task: Task, progress: Progress) -> None:
    with open_context(project, None, progress) as context:
        problems = prove_tasks(context, [task], trial_settings(project, 0, [task]), 1, progress)
    for problem in problems.values():
        cause = f"nothing was changed, since without that target {problem.cause}"
        raise FairtrialError(cause, f"Use `--add TEXT`, or `fairtrial tasks retire {task.id}`.")


def amended_blocks(amended: Amended) -> list[Block]:
    """Say what was amended, and what became of earlier results."""
    text = f"Amended the prompt of {amended.task}. Earlier trials keep the prompt that they had."
    if amended.dropped_targets:
        text = f"Dropped {format_list(amended.dropped_targets)} from {amended.task}."
    blocks: list[Block] = [Paragraph(text, "strong")]
    rows = [[run, *moved] for run, arms in amended.regraded.items() for moved in arms.items()]
    if rows:
        blocks.append(TableBlock(["regraded run", "arm", "passes, before to after"], rows, "llr"))
    for run, reason in amended.not_regraded.items():
        text = (
            f"Run {run} was not regraded, as {reason}. `fairtrial regrade` takes all corrections."
        )
        blocks.append(Paragraph(text, "warning"))
    if others := format_list(amended.same_target_in):
        blocks.append(Paragraph(f"It is still a target of {others}.", "warning"))
    return [*blocks, next_step("fairtrial report" if rows else "fairtrial run")]
