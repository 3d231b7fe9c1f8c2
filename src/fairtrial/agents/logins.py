"""Subscription logins: reading the token, and what a program reports of a run that used one."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json, nested_dicts, parse_json
from fairtrial.files.text import read_text_file
from fairtrial.gateway.faults import Fault
from fairtrial.records.arm import Login
from fairtrial.records.attempt import Ending, Usage
from fairtrial.records.transcript import Step
from fairtrial.units import MIB

_MIN_TOKEN_LENGTH = 8
# A login file's shorter fields are settings, not secrets.
_MIN_FIELD_LENGTH = 24
_QUOTA = re.compile(
    r"usage.limit|hit your .{0,20}limit|limit reached|quota|out of .{0,12}(usage|credits)", re.I
)
_LOGIN = re.compile(
    r"log ?in|sign ?in|unauthori[sz]ed|authenticat|token .{0,30}(expired|revoked)", re.I
)


@dataclass
class SelfReport:
    """What a program says of its own run, for when its traffic bypasses the gateway."""

    steps: list[Step] = field(default_factory=list)
    usage: Usage | None = None
    cost_usd: float | None = None
    ending: Ending | None = None


@runtime_checkable
class Subscribable(Protocol):
    """A harness that can use a subscription's login."""

    # The hosts that the program must reach when it uses a login.
    login_hosts: Sequence[str]

    def self_report(self, output: str) -> SelfReport:
        """Read the steps, usage and ending from the program's output."""


def read_login(login: Login) -> str:
    """Return a login's token, or the text of its file."""
    if login.file:
        return read_text_file(Path(login.file), MIB)
    if token := os.environ.get(login.token_env or "", "").strip():
        return token
    raise FairtrialError(f"{login.token_env} is not set", f"Run `export {login.token_env}=…`.")


def secrets_in(login: str) -> list[str]:
    """Return the strings to keep out of stored files: the token, or those in a login file."""
    values = [value for entry in nested_dicts(parse_json(login)) for value in entry.values()]
    if not values:
        return [login] if len(login) >= _MIN_TOKEN_LENGTH else []
    return [value for value in values if isinstance(value, str) and len(value) >= _MIN_FIELD_LENGTH]


def json_lines(output: str) -> Iterator[Json]:
    """Yield each line of a program's output that is a JSON object."""
    for line in output.split("\n"):
        if line.startswith("{") and isinstance(parsed := parse_json(line), dict):
            yield parsed


def ending_of_refusal(message: str, status: int = 0) -> Ending:
    """Return the ending for an error that a program got from its provider."""
    match = re.search(r"status:? (\d{3})\b", message)
    if match and not status:
        status = int(match[1])
    fault = Fault(status, " ".join(message.split())[:500])
    if _QUOTA.search(message.replace("not your usage limit", "")):
        return Ending(stop="provider_error", detail=str(fault), halts="quota")
    if fault.kind != "overflow" and _LOGIN.search(message):
        return fault.ending().replace(halts="misconfigured")
    return fault.ending()
