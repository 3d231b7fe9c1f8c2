"""The tasks that failed `fairtrial check`, and the warning about them."""

from collections.abc import Sequence

from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.task import Task
from fairtrial.store.failed_checks import FailedChecks


def ids_at_fault(checks: FailedChecks, tasks: Sequence[Task]) -> list[str]:
    """Return the ids of the tasks that failed their latest check, and are not retired."""
    return [task.id for task in tasks if not task.facts.retired and checks.failed_controls(task)]


def failed_check_warnings(checks: FailedChecks, tasks: Sequence[Task]) -> list[CodedWarning]:
    """Return a warning that names the tasks that failed their latest check, if any did."""
    ids = ids_at_fault(checks, tasks)
    if not ids:
        return []
    text = (
        f"{plural(len(ids), 'task')} failed `fairtrial check`, and may grade work wrongly: "
        f"{format_list(ids)}. `fairtrial check --tasks ID` says why. Correct the task, or keep it "
        "out of runs with `fairtrial tasks retire ID`."
    )
    return [CodedWarning(WarningCode.CHECK_FAILED, text)]
