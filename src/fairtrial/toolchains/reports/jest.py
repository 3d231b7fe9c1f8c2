"""The JSON report of Jest, which Vitest writes too."""

from __future__ import annotations

import re

from fairtrial.records.base import printable
from fairtrial.records.grade import Status, TestReport
from fairtrial.records.loose import block, blocks, count, parse_json, word
from fairtrial.sandbox.base import PROJECT

_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}


def read_jest(data: bytes) -> TestReport:
    document = block(parse_json(data))
    report = TestReport(complete="testResults" in document)
    for result in blocks(document.get("testResults")):
        file = printable(re.sub(rf"^.*?/(dev|home)/{PROJECT}/", "", word(result, "name")))
        cases = blocks(result.get("assertionResults"))
        if not cases and result.get("status") == "failed":
            report.broken[file] = _plain(word(result, "message"))
        for case in cases:
            titles = [*_texts(case.get("ancestorTitles")), word(case, "title")]
            name = printable(" > ".join(filter(None, titles)))
            message = _plain("\n".join(_texts(case.get("failureMessages"))))
            report.add(f"{file}::{name}", _STATUSES.get(word(case, "status"), "skipped"), message)
            report.slowest = max(report.slowest, count(case, "duration") / 1000)
    return report


def _texts(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _plain(text: str) -> str:
    return printable(re.sub(r"\x1b\[[\d;]*m", "", text[:2000]))
