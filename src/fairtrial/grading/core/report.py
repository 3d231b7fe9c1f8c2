"""The results of one run of a test command, and how they are read from what it wrote."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from fairtrial.grading.core.test_ids import is_family, pattern_of, short_name_of

Status = Literal["passed", "failed", "error", "skipped", "missing"]
MAX_MESSAGE = 2000
MAX_REPORT_MIB = 64
MAX_REPORT_BYTES = MAX_REPORT_MIB * 2**20
_SEVERITY: dict[Status, int] = {"missing": 0, "passed": 1, "skipped": 2, "error": 3, "failed": 4}


def abridged(text: str, most: int = MAX_MESSAGE) -> str:
    """Return a long text without its middle, and say so. An error may be at either end."""
    if len(text) <= most:
        return text
    head, tail = most // 3, most - most // 3
    return f"{text[:head]}\n[{len(text) - most:,} characters left out]\n{text[-tail:]}"


@dataclass
class TestReport:
    """What one run of a test command showed."""

    __test__ = False

    statuses: dict[str, Status] = field(default_factory=dict)
    passed_once: set[str] = field(default_factory=set)  # Whatever their other results were.
    messages: dict[str, str] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)  # Files that did not load, and why.
    skipped_files: set[str] = field(default_factory=set)
    # Planted tests that must fail, each with the targets that it vouches for.
    canaries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    complete: bool = False  # Whether the runner got to its end.
    slowest: float = 0.0
    seconds: float = 0.0
    limit: str | None = None  # The limit of the sandbox that ended the run.
    fault: str | None = None  # What is wrong with the environment, whatever the patch.
    reinstall_error: str | None = None  # The output of a failed install of the patched project.
    prepare_error: str | None = None  # The output of the `prepare` steps that failed.
    log: str = ""
    compiled: bytes | None = None

    def add(self, test: str, status: Status, message: str = "") -> None:
        """Record a test's result. Cases that share an id get the worst of their results."""
        if status == "passed":
            self.passed_once.add(test)
        if _SEVERITY[status] > _SEVERITY[self.status(test)]:
            self.statuses[test] = status
            if message:
                self.messages[test] = abridged(message)

    def status(self, test: str) -> Status:
        """Return a test's result, which is `missing` if it was not seen."""
        return self.statuses.get(test, "missing")

    @property
    def passed(self) -> set[str]:
        """The tests that were seen passing."""
        return {test for test, status in self.statuses.items() if status == "passed"}

    @property
    def failed(self) -> list[str]:
        """The tests that failed, or ended in an error."""
        return [test for test, status in self.statuses.items() if status in ("failed", "error")]

    def cases_of(self, family: str) -> list[str]:
        """Return the tests that were seen and that a family stands for."""
        seen = filter(pattern_of(family).fullmatch, self.statuses)
        return [test for test in seen if test not in self.canaries and not is_family(test)]

    def status_of_family(self, family: str) -> Status:
        """Return a family's result.

        It passes if the run got to its end, at least one case passed, and none failed.
        """
        statuses = set(map(self.status, self.cases_of(family)))
        if statuses & {"failed", "error"}:
            return "failed"
        if not (statuses and self.complete):
            return "missing"
        return "passed" if "passed" in statuses else "skipped"

    def add_families(self, tests: Collection[str]) -> None:
        """Record the result of each family among `tests`, with the message of a failing case."""
        for family in filter(is_family, tests):
            failed = [c for c in self.cases_of(family) if self.status(c) in ("failed", "error")]
            message = f"{failed[0]}: {self.messages.get(failed[0], 'failed')}" if failed else ""
            self.add(family, self.status_of_family(family), message)

    def match_canaries_by_title(self, canaries: Collection[str]) -> None:
        """Give each canary its own id, in place of the one that the runner made from its title."""
        # Longest first, since one title may begin another.
        for canary in sorted(canaries, key=len, reverse=True):
            for test in list(self.statuses):
                if short_name_of(canary) in test and test not in canaries:
                    self.add(canary, self.statuses.pop(test))


class CommandOutput(Protocol):
    """What a test command left behind. Paths are relative to the home folder."""

    @property
    def log(self) -> str:
        """All that it printed."""

    @property
    def exit_code(self) -> int | None:
        """Its exit code, or None if it was ended by a limit."""

    def read(self, path: str) -> bytes:
        """Return the content of a file, which is empty if the file is absent."""

    def written(self) -> Sequence[str]:
        """Return the files that the command wrote, leaving out any that came with the patch."""


class ReportReader(Protocol):
    """Reads a runner's report. It is a dataclass of plain values, so that exports can store it."""

    def read(self, output: CommandOutput) -> TestReport:
        """Return the results that a test command left. Bad output raises no error."""
