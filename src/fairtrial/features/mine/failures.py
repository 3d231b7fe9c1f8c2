"""Say why tests fail even with their fix, and which line of the config would help."""

import re
from collections.abc import Sequence

from fairtrial.environments.connections import names_port
from fairtrial.environments.logs import first_error, keep_log
from fairtrial.environments.servers import SERVERS
from fairtrial.features.mine.candidates import Rejected
from fairtrial.files.cache import Cache
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.registry import language_named
from fairtrial.records.task import Environment

_MOST_MESSAGES = 30
_LOG_TAIL = 20_000
_MISSING_PACKAGE = re.compile(
    r"""(?:No module named|Cannot find (?:module|package)) ['"](@[\w.-]+/[\w.-]+|\w[\w-]*)"""
)
_NAME = r"""["'`]?([A-Z][A-Z\d]*(?:_[A-Z\d]+)+)["'`]?"""
_MISSING_VARIABLE = re.compile(
    rf"(?:KeyError:|(?i:set the|missing|variable)[\w ]{{0,30}}:?) {_NAME}"
    rf"|{_NAME}\W+(?i:is required|(?:is |was )?not (?:set|found|defined)|must |field required)"
)


def errors_in(report: TestReport) -> str:
    """Return all that a run said about its failures, or nothing if it had none."""
    failed = [test for test, status in report.statuses.items() if status != "passed"]
    messages = [report.messages.get(test, "") for test in failed[:_MOST_MESSAGES]]
    if not (failed or report.broken or not report.complete):
        return ""
    parts = [*report.broken.values(), *messages, report.prepare_error, report.log[-_LOG_TAIL:]]
    return "\n".join(filter(None, parts))


def why_none_passed(
    report: TestReport, test_runner: TaskTestRunner, cache: Cache, tests: Sequence[str] = ()
) -> Rejected:
    """Return the rejection for a run in which no test passed, or none of `tests`."""
    if report.fault:
        return Rejected("environment", f"imports do not reach the workspace: {report.fault}")
    errors = errors_in(report)
    failed = tests or [test for test, status in report.statuses.items() if status != "skipped"]
    messages = [report.messages[test] for test in failed if test in report.messages]
    if report.broken or not (report.complete or report.statuses):
        error = first_error(next(iter(report.broken.values()), report.log))
        rejected = Rejected("environment", f"its tests cannot be loaded: {error}")
    else:
        error = first_error(messages[0] if messages else report.log)
        rejected = Rejected("tests_fail", f"its tests fail: {error}")
    if report.prepare_error:
        rejected.reason += f" (a step to prepare them failed: {first_error(report.prepare_error)})"
    advice = advice_for(f"{error}\n{errors}", test_runner.environment)
    if report.passed and error.startswith(("AssertionError", "assert ")):
        advice = f"Other tests pass, so this one may simply have been wrong then. If not: {advice}"
    rejected.fix = f"{advice} The whole log is {keep_log(cache, errors)}"
    rejected.errors = errors
    return rejected


def advice_for(errors: str, environment: Environment) -> str:
    """Return the line of fairtrial.yaml that is likeliest to put an end to some errors."""
    started = {service.server for service in environment.services.values()}
    for name, server in SERVERS.items():
        if name not in started and names_port(errors, server.port):
            return _write(f"Start {server.title}", f"services: [{name}]")
    if match := _MISSING_VARIABLE.search(errors):
        return _write("Set that variable", f"env: {{{match[1] or match[2]}: VALUE}}")
    if match := _MISSING_PACKAGE.search(errors):
        advice = _write("Name the package that provides it", f'packages: ["{match[1]}"]')
        if skipped := environment.skipped_packages:
            advice += f" These were left out, after an install failed: {', '.join(skipped)}."
        return advice
    key = language_named(environment.toolchain).installer.version_key
    version = f", or another `{key}` than {environment.runtime}" if key else ""
    return (
        "Name what is missing under `tests:` in fairtrial.yaml: `packages: [NAME]`, "
        f"`env: {{NAME: VALUE}}`, `services: [postgres]`, `prepare: COMMAND`{version}."
    )


def _write(purpose: str, setting: str) -> str:
    return f"{purpose} in fairtrial.yaml: `tests: {{{setting}}}`."
