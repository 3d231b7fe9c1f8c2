"""Read the JSON events of Rust's test harness."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairtrial.files.json_access import get_dict, get_str
from fairtrial.files.sandbox_paths import RUN_FOLDER
from fairtrial.files.trees import printable, text_of
from fairtrial.grading.core.report import CommandOutput, Status, TestReport, abridged

_RESULTS: dict[str, Status] = {"ok": "passed", "failed": "failed", "ignored": "skipped"}
# What a test's child process prints can stand before an event, on the same line.
_EVENT_START = re.compile(r'\{ "type": "(?:test|suite)"')
_BACKTRACE_NOTE = re.compile(r"note: run with `RUST_BACKTRACE.*\n?", re.I)
_FIRST_ERROR = re.compile(r"(?m)^error\b")


@dataclass(frozen=True)
class TestProgram:
    """One program of tests: the file of each module, and the `files` that are asked for."""

    __test__ = False

    modules: Mapping[str, str]
    files: Sequence[str]

    def id_of(self, name: str) -> str | None:
        """Return the id of a test such as `walk::tests::empty`, if its file is asked for."""
        parts = name.split("::")
        for length in reversed(range(len(parts))):
            if file := self.modules.get("::".join(parts[:length])):
                is_asked_for = file in self.files
                return printable("::".join([file, *parts[length:]])) if is_asked_for else None
        return None


@dataclass(frozen=True)
class CargoReportReader:
    """Reads what each program wrote to the file of its number, and Cargo's log beside that."""

    programs: Sequence[TestProgram]

    def read(self, output: CommandOutput) -> TestReport:
        report = TestReport(complete=output.exit_code is not None)
        for number, program in enumerate(self.programs):
            events = text_of(output.read(f"{RUN_FOLDER}/{number}"))
            log = printable(text_of(output.read(f"{RUN_FOLDER}/{number}.log")))
            _read_program(program, list(_events(events)), log, report)
        # These ids are not made at run time, so a file whose tests have all gone was left out.
        seen = {test.partition("::")[0] for test in report.statuses}
        asked_for = {file for program in self.programs for file in program.files}
        report.skipped_files = asked_for - seen - report.broken.keys()
        return report


def _events(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    end = 0
    while match := _EVENT_START.search(text, end):
        try:
            event, end = decoder.raw_decode(text, match.start())
        except (ValueError, RecursionError):
            end = match.end()
        else:
            yield get_dict(event)


def _read_program(
    program: TestProgram, events: Sequence[dict[str, Any]], log: str, report: TestReport
) -> None:
    """Add one program's results to a report. A test that aborts ends its program early."""
    if not events:
        error = _FIRST_ERROR.search(log)
        cause = abridged(log[error.start() :] if error else log)
        report.broken |= dict.fromkeys(program.files, cause or "its tests did not start")
        return
    running: set[str] = set()
    has_ended = False
    for event in events:
        kind = get_str(event, "event")
        if event.get("type") == "suite":
            has_ended = kind != "started"
        elif test := program.id_of(get_str(event, "name")):
            if kind == "started":
                running.add(test)
            elif kind in _RESULTS:
                running.discard(test)
                message = get_str(event, "stdout") + get_str(event, "message")
                message = _BACKTRACE_NOTE.sub("", message)
                report.add(test, _RESULTS[kind], printable(message.strip()))
                if isinstance(seconds := event.get("exec_time"), int | float):
                    report.slowest = max(report.slowest, seconds)
    for test in running:
        report.add(test, "failed", log)
    if running or not has_ended:
        report.complete = False
