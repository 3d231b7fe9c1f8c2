"""Other tools' values in our terms. Whatever is absent or absurd is unknown."""

import contextlib
import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import get_args

from fairtrial.features.results.readers.base import ImportedArm, ImportedTrial, InputFile
from fairtrial.features.results.source import ArmInfo, TaskInfo
from fairtrial.files.json_access import Json, get_str
from fairtrial.output.format import percent, plural
from fairtrial.records.attempt import Stop, total_cost
from fairtrial.records.base import digest
from fairtrial.records.grade import Grade
from fairtrial.records.manifest import InterimAnalysis

# The first pattern that an error's name matches decides.
_STOPS: Sequence[tuple[str, Stop]] = (
    (r"OutOfMemory|MemoryLimit|OOM", "out_of_memory"),
    (r"Context(Window|Length)|Output(Token|Length)", "token_limit"),
    (r"Refusal|ContentPolicy", "finished"),
    (
        r"Sandbox|EnvironmentStart|AgentSetup|Healthcheck|AddTestsDir|DownloadVerifier|SSHAccess"
        r"|GKE|RuntimeRequest|[Dd]ocker",
        "sandbox_error",
    ),
    (
        r"A(pi|PI)[A-Z]|RateLimit|Connection|Authentication|ModelNotFound|^NotFound|BadRequest"
        r"|InternalServer|ServiceUnavailable|Overloaded|PermissionDenied|UnprocessableEntity"
        r"|UnsupportedParams|BudgetExceeded|RetryError",
        "provider_error",
    ),
    (r"Time(out|Exceeded)", "timeout"),
)


def stop_for(error: str) -> Stop:
    """From the name of an exception."""
    return next((stop for pattern, stop in _STOPS if re.search(pattern, error)), "crashed")


def amount(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < 1e15 else None


def whole(value: object) -> int | None:
    return None if (found := amount(value)) is None else int(found)


def total(values: Iterable[object]) -> float | None:
    """Unknown if any part is."""
    found = [amount(value) for value in values]
    return total_cost(found) if found else None


def between(start: object, end: object) -> float | None:
    try:
        first, last = (datetime.fromisoformat(str(time)) for time in (start, end))
    except ValueError:
        return None
    first, last = (time.replace(tzinfo=time.tzinfo or UTC) for time in (first, last))
    return amount((last - first).total_seconds())


def task_in(file: InputFile, row: Json, key: str) -> str:
    if not isinstance(task := row.get(key), str | int) or task == "":
        raise file.error(f"a result has no {key}")
    return str(task)


def ids_in(file: InputFile, *keys: str) -> list[str]:
    found = [file.object.get(key) or [] for key in keys]
    for key, ids in zip(keys, found, strict=True):
        if not isinstance(ids, list) or not all(isinstance(id, str) for id in ids):
            raise file.error(f"{key} is not a list of task ids")
    return list(dict.fromkeys(id for ids in found for id in ids))


def reward_of(file: InputFile, value: object, task: str) -> float | None:
    """From 0 to 1, or None for a trial with no score."""
    try:
        reward = math.nan if value is None else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        reward = math.inf
    if reward < 0 or reward > 1 + 1e-6:
        cause = f"task {task} has the score {str(value)[:40]}, which is not a pass or a failure"
        raise file.error(cause, "Decide what passes, and give a table of arm, task and resolved.")
    return None if math.isnan(reward) else reward


def is_full(reward: float | None) -> bool:
    return reward is not None and reward >= 1 - 1e-6


def partial_credit(name: str, rewards: Iterable[float | None]) -> list[str]:
    some = sum(bool(reward) and not is_full(reward) for reward in rewards)
    said = f"{name}: partial credit counts as unresolved, in {plural(some, 'trial')}."
    return [said] if some else []


def disagreement(name: str, published: float | None, results: Sequence[ImportedTrial]) -> list[str]:
    """Publishers round to a tenth of a point."""
    graded = [result.resolved for result in results if result.resolved is not None]
    if published is None or not graded or abs(sum(graded) / len(graded) - published) < 0.00051:
        return []
    return [
        f"{name} gives {percent(published)} as its total, but its trials give {sum(graded):,} of "
        f"{len(graded):,} ({percent(sum(graded) / len(graded))}). We use the trials."
    ]


def restore(result: ImportedTrial, ours: Json) -> ImportedTrial:
    """What our own exports keep beside the other tool's fields."""
    if arm := get_str(ours, "arm"):
        said = (get_str(ours, key) for key in ("model", "harness"))
        result.system = ImportedArm(ArmInfo.stated(arm, *said, effort=get_str(ours, "effort")))
        result.id = digest(*(ours.get(key) for key in ("run", "arm", "task_hash", "trial")))
        with contextlib.suppress(ValueError):
            result.early_stop = InterimAnalysis.model_validate(ours.get("early_stop"))
        result.stop = next((stop for stop in get_args(Stop) if stop == ours.get("stop")), None)
        result.grade = next(
            (grade for grade in get_args(Grade) if grade == ours.get("grade")), None
        )
        result.about = TaskInfo(
            get_str(ours, "task_hash") or None,
            get_str(ours, "category") or None,
            get_str(ours, "cluster") or None,
        )
    return result
