"""Say in what a task that was mined again differs from its stored version."""

from dataclasses import dataclass

from fairtrial.records.task import Task


@dataclass(frozen=True)
class Correction:
    """A stored task that mining changed. `changed` names the parts, as `changed_parts` does."""

    earlier: Task
    task: Task
    changed: list[str]


def changed_parts(earlier: Task, task: Task) -> list[str]:
    """Return the parts that differ, named as in task.yaml and the task's folder."""
    before, after = _parts(earlier), _parts(task)
    return [name for name in before if before[name] != after[name]]


def _parts(task: Task) -> dict[str, object]:
    facts = task.facts
    return {
        "commit": facts.commit,
        "base": facts.base,
        "prompt": task.prompt,
        "tests": task.tests,
        "fix": task.fix,
        "targets": sorted(facts.targets),
        "prerequisites": sorted(facts.prerequisites),
        "quarantined": sorted(facts.quarantined),
        "test_files": sorted(facts.test_files),
        "environment": facts.environment,
        "needs": facts.needs,
        "flags": {flag.name for flag in facts.flags},
        "retired": facts.retired,
    }
