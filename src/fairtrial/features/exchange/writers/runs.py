"""A run as its writers see it."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from fairtrial.files.json_access import Json, get_dict, parse_json
from fairtrial.output.format import format_list
from fairtrial.records.attempt import Attempt, Usage, total_cost
from fairtrial.records.base import digest
from fairtrial.records.manifest import Manifest
from fairtrial.records.task import Task
from fairtrial.store.runs import PATCH, TRANSCRIPT, Run


@dataclass(frozen=True)
class Ended:
    """A trial that ended, with the attempt that counts."""

    run: Run
    attempt: Attempt
    task: Task

    @property
    def reward(self) -> int:
        return int(self.attempt.grade == "resolved")

    @property
    def cost_usd(self) -> float | None:
        """No other format can say that a cost is only a floor."""
        return self.attempt.metering.cost_usd if self.attempt.metering.cost_complete else None

    @property
    def usage(self) -> Usage | None:
        """None if the agent may have reached its model without being metered."""
        usage = self.attempt.metering.usage
        return usage if usage.tokens or self.cost_usd is not None else None

    @property
    def finished(self) -> datetime:
        return self.attempt.started + timedelta(seconds=self.attempt.seconds or 0)

    @property
    def fault(self) -> str:
        """Why the agent stopped, or else why it has no grade."""
        ending, grading = self.attempt.ending, self.attempt.grading
        if ending and ending.stop != "finished":
            return f"{ending.stop}: {ending.detail}".removesuffix(": ")
        return f"{grading.grade}: {grading.detail}" if grading else ""

    @property
    def patch(self) -> bytes:
        return self.run.read(self.attempt, PATCH) or b""

    @property
    def trajectory(self) -> Json:
        return get_dict(parse_json(self.run.read(self.attempt, TRANSCRIPT) or b""))

    @property
    def ours(self) -> Json:
        """What a peer's own fields cannot hold exactly."""
        arm = self.run.manifest.arms[self.attempt.arm].settings
        facts = {
            "arm": self.attempt.arm,
            "harness": arm.harness,
            "model": arm.model,
            "effort": arm.effort,
            "stop": self.attempt.stop,
            "grade": self.attempt.grade,
            "trial": self.attempt.trial,
            "category": self.task.facts.category,
            "task_hash": self.task.hash,
            "cluster": self.task.facts.repository,
            "run": self.run.manifest.id,
        }
        if look := self.run.manifest.stop:
            return {"fairtrial": facts | {"early_stop": look.model_dump(mode="json")}}
        return {"fairtrial": facts}


Arms = Mapping[str, Sequence[Ended]]


def suite_name(manifest: Manifest) -> str:
    names = {entry.repository for entry in manifest.suite.tasks.values()}
    return _plain(names.pop()) if len(names) == 1 else "suite"


def planned(manifest: Manifest, trials: Sequence[Ended]) -> int:
    """An arm's trials, with those that an unfinished run has yet to start."""
    return len(trials) if manifest.totals.ended else manifest.planned // len(manifest.arms)


def identifier(manifest: Manifest, *parts: object) -> uuid.UUID:
    """The same in every export, so that a tool that is given two sees one."""
    return uuid.UUID(digest(manifest.id, manifest.suite.hash, parts)[:32], version=4)


def file_names(arms: Iterable[str]) -> dict[str, str]:
    """Safe and distinct, also where a file system ignores letter case."""
    plain = {arm: _plain(arm).lower() for arm in arms}
    return {
        arm: name if name == arm else f"{name}-{digest(arm)[:6]}".lstrip("-")
        for arm, name in plain.items()
    }


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-.")[:60]


def total(values: Iterable[float | None]) -> float | None:
    found = total_cost(values)
    return None if found is None else round(found, 8)


def as_json(document: object) -> bytes:
    """Times in ISO 8601. Half a surrogate pair, which peers refuse, becomes a question mark."""

    def plain(value: object) -> str:
        return value.isoformat() if isinstance(value, datetime) else str(value)

    text = json.dumps(document, default=plain, indent=1, ensure_ascii=False)
    return text.encode(errors="replace")


def about_patches(trials: Iterable[Ended]) -> list[str]:
    """For the formats that hold a patch as text."""
    lossy = [
        "/".join(map(str, trial.attempt.key))
        for trial in trials
        if (patch := trial.patch).decode(errors="replace").encode() != patch
    ]
    said = (
        f"These patches are not UTF-8, so their exported text may not apply: {format_list(lossy)}. "
        "A bundle keeps their bytes."
    )
    return [said] if lossy else []
