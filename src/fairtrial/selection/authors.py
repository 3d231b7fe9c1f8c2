"""Notice when a model is tried on tasks that it helped to write."""

from collections.abc import Iterator

from fairtrial.gateway.prices import same_model
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.arm import Arm
from fairtrial.records.manifest import Manifest


def author_name(name: str, arm: Arm) -> str:
    """Return what a task records as its author: the arm's model, or else the arm's own name."""
    return arm.model or name


def author_warnings(manifest: Manifest) -> Iterator[CodedWarning]:
    """Warn of each arm whose model wrote the prompts or tests of some of a run's tasks."""
    for name, arm in manifest.arms.items():
        own_name = author_name(name, arm.settings)
        written = [
            (task, part)
            for task in manifest.task_names
            for part, author in manifest.suite.tasks[task].authors.items()
            if part != "set-up" and same_model(own_name, author)
        ]
        if written:
            parts = format_list(sorted({part for _, part in written}), conjunction="or")
            tasks = plural(len({task for task, _ in written}), "task")
            text = (
                f"{name} is a contender, and its model wrote the {parts} of {tasks}, which may "
                "suit it. `fairtrial report` shows those tasks apart."
            )
            yield CodedWarning(WarningCode.AUTHOR_IS_CONTENDER, text)
