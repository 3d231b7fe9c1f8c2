"""The results of one run of a test command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["passed", "failed", "error", "skipped", "missing"]
_SEVERITY: dict[Status, int] = {"missing": 0, "passed": 1, "skipped": 2, "error": 3, "failed": 4}


@dataclass
class TestReport:
    """One run of a test command. `broken` names the files that could not be loaded."""

    __test__ = False

    statuses: dict[str, Status] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    skipped_files: set[str] = field(default_factory=set)
    canaries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    complete: bool = False
    slowest: float = 0.0
    seconds: float = 0.0
    limit: str | None = None
    fault: str | None = None
    log: str = ""
    warm: bytes | None = None

    def add(self, test: str, status: Status, message: str = "") -> None:
        """Record a case. Cases that share an id get the worst of their results."""
        if _SEVERITY[status] > _SEVERITY[self.status(test)]:
            self.statuses[test] = status
            if message:
                self.messages[test] = message[:2000]

    def status(self, test: str) -> Status:
        return self.statuses.get(test, "missing")

    @property
    def passed(self) -> set[str]:
        return {test for test, status in self.statuses.items() if status == "passed"}
