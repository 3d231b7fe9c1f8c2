"""The lines of JSON that our own reporters write, as soon as each result is known."""

import json
from collections.abc import Collection
from typing import Any

from fairtrial.files.trees import printable
from fairtrial.grading.core.report import TestReport

# pytest's exit codes for all passed, some failed, and no tests. Our other reporters use them too.
_ORDERLY_EXITS = (0, 1, 5)


def parse_events(data: bytes, project: str, expected: Collection[str] | None) -> TestReport:
    """Return the results in a file of events, whose ids are relative to the folder `project`.

    A file that is skipped whole names no tests, so the `expected` ones in it are marked skipped.
    """
    report = TestReport()
    running = None
    prefix = f"{project}/" if project else ""
    for line in data.splitlines():
        try:
            event: dict[str, Any] = json.loads(line)
            match event:
                case {"test": str(test), "status": "passed" | "failed" | "error" | "skipped"}:
                    message = printable(str(event.get("message", "")))
                    report.add(printable(prefix + test), event["status"], message)
                    report.slowest = max(report.slowest, float(event.get("time", 0)))
                case {"started": str(test)}:
                    running = printable(prefix + test)
                case {"ended": str()}:
                    running = None
                case {"broken": str(path), "message": str(message)}:
                    report.broken[printable(prefix + path)] = printable(message)
                case {"skipped": str(path)}:
                    report.skipped_files.add(printable(prefix + path))
                    for test in expected or ():
                        if test.startswith((f"{prefix}{path}::", f"{prefix}{path}/")):
                            report.add(test, "skipped")
                case {"fault": str(fault)}:
                    report.fault = printable(fault)
                case {"exit": int(code)}:
                    report.complete = code in _ORDERLY_EXITS
        except (ValueError, TypeError, RecursionError):
            continue
    if running:
        report.add(running, "failed", "the test process ended or hung during this test")
    return report
