"""Convert other tools' values to ours. Whatever is absent or absurd becomes unknown."""

import contextlib
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from fairtrial.features.results.readers.arms import named_arm, options
from fairtrial.features.results.readers.base import ImportedTrial, InputFile
from fairtrial.features.results.source import TaskInfo
from fairtrial.files.json_access import Json, get_str
from fairtrial.output.format import plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.attempt import Grade, Stop, total_cost
from fairtrial.records.base import digest, parse_time
from fairtrial.records.manifest import InterimAnalysis

GIVE_A_TABLE = "Decide what passes, and give a table of arm, task and resolved."
_LARGEST_AMOUNT = 1e15
_REWARD_TOLERANCE = 1e-6
# The first pattern that an exception's name matches decides.
_STOP_PATTERNS: dict[Stop, str] = {
    "out_of_memory": r"OutOfMemory|MemoryLimit|OOM",
    "token_limit": r"Context(Window|Length)|Output(Token|Length)",
    "finished": r"Refusal|ContentPolicy",
    "sandbox_error": r"Sandbox|EnvironmentStart|AgentSetup|Healthcheck|AddTestsDir|DownloadVerifier"
    r"|SSHAccess|GKE|RuntimeRequest|[Dd]ocker",
    "provider_error": r"A(pi|PI)[A-Z]|RateLimit|Connection|Authentication|ModelNotFound|^NotFound"
    r"|BadRequest|InternalServer|ServiceUnavailable|Overloaded|PermissionDenied|UnprocessableEntity"
    r"|UnsupportedParams|BudgetExceeded|RetryError",
    "timeout": r"Time(out|Exceeded)",
}


def stop_for(exception: str) -> Stop:
    """Return why an agent stopped, from the name of the exception that stopped it."""
    for stop, pattern in _STOP_PATTERNS.items():
        if re.search(pattern, exception):
            return stop
    return "crashed"


def amount(value: object) -> float | None:
    """Return a value if it is a plausible cost, time or count."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < _LARGEST_AMOUNT else None


def total(rows: Iterable[Json], key: str) -> float | None:
    """Return the sum of the rows' amounts under a key, or None if any is unknown."""
    amounts = [amount(row.get(key)) for row in rows]
    return total_cost(amounts) if amounts else None


def total_tokens(rows: Iterable[Json], key: str) -> int | None:
    """Return `total` as a whole number."""
    tokens = amount(total(rows, key))
    return None if tokens is None else int(tokens)


def seconds_between(start: object, end: object) -> float | None:
    """Return the seconds between two ISO 8601 times. One with no zone is in UTC."""
    first, last = parse_time(start), parse_time(end)
    if first is None or last is None:
        return None
    return amount((last - first).total_seconds())


def task_id(file: InputFile, row: Json, key: str) -> str:
    """Return the task that a row names under a key, and refuse a row that names none."""
    task = row.get(key)
    if not isinstance(task, str | int) or task == "":
        raise file.error(f"a result has no {key}")
    return str(task)


def run_folder(path: Path, task: str) -> Path:
    """Return the folder of a trial's file, or the one above if the trial has a folder to itself."""
    return path.parent.parent if path.parent.name == task else path.parent


def parse_reward(file: InputFile, value: Any, task: str) -> float | None:
    """Return a reward from 0 to 1, or None for a trial with no score. Refuse any other value."""
    try:
        reward = math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        reward = math.inf
    if reward < 0 or reward > 1 + _REWARD_TOLERANCE:
        cause = f"task {task} has the score {str(value)[:40]}, which is not a pass or a failure"
        raise file.error(cause, GIVE_A_TABLE)
    return None if math.isnan(reward) else reward


def is_full(reward: float | None) -> bool:
    """Return whether a reward counts as resolved."""
    return reward is not None and reward >= 1 - _REWARD_TOLERANCE


def partial_credit(name: str, rewards: Iterable[float | None]) -> list[CodedWarning]:
    """Return a warning if any reward is between a failure and a pass."""
    count = sum(bool(reward) and not is_full(reward) for reward in rewards)
    text = f"{name}: partial credit counts as unresolved, in {plural(count, 'trial')}."
    return [CodedWarning(WarningCode.PARTIAL_CREDIT, text)] if count else []


def restore_exported(trial: ImportedTrial, metadata: Json) -> None:
    """Give a trial what our own export kept beside the other tool's fields, if it is one."""
    fields = {key: get_str(metadata, key) for key in metadata}
    if not fields.get("arm"):
        return
    effort = options("", {"effort": fields.get("effort")})
    trial.arm = named_arm(fields["arm"], fields.get("harness", ""), fields.get("model", ""), effort)
    trial.id = digest(*(metadata.get(key) for key in ("run", "arm", "task_hash", "trial")))
    trial.stop = metadata["stop"] if fields.get("stop") in get_args(Stop) else None
    trial.grade = metadata["grade"] if fields.get("grade") in get_args(Grade) else None
    labels = [fields.get(key) or None for key in ("task_hash", "category", "cluster")]
    trial.task_info = TaskInfo(*labels)._replace(family=fields.get("task_family") or None)
    with contextlib.suppress(ValueError):
        trial.early_stop = InterimAnalysis.model_validate(metadata.get("early_stop"))
