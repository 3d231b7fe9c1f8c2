"""Find the targets that every near miss fails, which may demand what the prompt never says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairtrial.agents.registry import CONTROLS
from fairtrial.files.diffs import changed_lines
from fairtrial.grading.core.test_ids import parameterised_family
from fairtrial.output.json import json_keys
from fairtrial.records.attempt import Attempt, Grading
from fairtrial.records.secrets import grading_without_secrets
from fairtrial.records.task import TEST_WRITING, Task
from fairtrial.store.runs import Run

FEWEST_NEAR_MISSES = 2


class NearMiss(NamedTuple):
    """A trial that came close to resolving its task."""

    arm: str
    grading: Grading


@json_keys("target assertion near_misses arms")
@dataclass(frozen=True)
class SuspectTarget:
    """A target that all near misses fail, and what its assertion said to the latest of them."""

    target: str
    assertion: str
    near_misses: int
    arms: list[str]


def near_misses_in(run: Run, task: Task, attempts: Sequence[Attempt]) -> Iterator[NearMiss]:
    """Yield the agents' attempts that pass some targets.

    Where the targets are all cases of one test, it is enough to have edited a file of the fix.
    """
    if task.facts.kind == TEST_WRITING or task.has_image:
        return
    is_one_test = len({parameterised_family(test) or test for test in task.facts.targets}) == 1
    fixed_files = changed_lines(task.fix or b"").keys()
    for attempt in attempts:
        grading = attempt.grading
        if not grading or run.manifest.arms[attempt.arm].settings.harness in CONTROLS:
            continue
        is_near = grading.grade == "incomplete"
        if grading.grade == "incorrect" and is_one_test and "failed" in grading.targets.values():
            is_near = not fixed_files.isdisjoint(changed_lines(run.patch(attempt)))
        if is_near:
            yield NearMiss(attempt.arm, grading_without_secrets(grading, run.redactor(task)))


def suspect_targets(
    misses: Sequence[NearMiss], resolved: int, arms_tried: int
) -> list[SuspectTarget]:
    """Return the targets that all the near misses fail, if those outnumber the passes.

    One arm's habit shows nothing about the task, unless no other arm has tried it.
    """
    arms = sorted({miss.arm for miss in misses})
    if len(misses) < max(FEWEST_NEAR_MISSES, resolved + 1) or len(arms) < min(2, arms_tried):
        return []
    latest = misses[-1].grading
    return [
        SuspectTarget(target, latest.messages.get(target, "it did not run"), len(misses), arms)
        for target in latest.targets
        if all(miss.grading.targets.get(target, "passed") != "passed" for miss in misses)
    ]
