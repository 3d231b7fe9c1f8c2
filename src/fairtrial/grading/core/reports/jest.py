"""The JSON report of Jest, which Vitest writes too."""

import re

from fairtrial.files.json_access import get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.files.trees import printable
from fairtrial.grading.core.report import TestReport
from fairtrial.records.grade import Status
from fairtrial.sandbox.base import PROJECT

_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}


def read_jest(data: bytes) -> TestReport:
    document = get_dict(parse_json(data))
    report = TestReport(complete="testResults" in document)
    for result in get_dicts(document.get("testResults")):
        file = printable(re.sub(rf"^.*?/(dev|home)/{PROJECT}/", "", get_str(result, "name")))
        cases = get_dicts(result.get("assertionResults"))
        if not cases and result.get("status") == "failed":
            report.broken[file] = _plain(get_str(result, "message"))
        for case in cases:
            titles = [*_texts(case.get("ancestorTitles")), get_str(case, "title")]
            name = printable(" > ".join(filter(None, titles)))
            message = _plain("\n".join(_texts(case.get("failureMessages"))))
            report.add(
                f"{file}::{name}", _STATUSES.get(get_str(case, "status"), "skipped"), message
            )
            report.slowest = max(report.slowest, get_int(case, "duration") / 1000)
    return report


def _texts(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _plain(text: str) -> str:
    return printable(re.sub(r"\x1b\[[\d;]*m", "", text[:2000]))
