"""Failed requests: whose fault each is, and when an attempt should give up."""

import re
import time
from dataclasses import dataclass
from typing import Literal

from fairtrial.records.attempt import Ending

# With nothing done yet, an attempt is cheap to give up; with work at stake, it is worth a wait.
FAULTS_BEFORE_ANY_TURN = 5
OUTAGE_SECONDS = 300
_OVERFLOW = re.compile(
    r"context.?(length|window|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count|request_too_large",
    re.I,
)
_BAD_ACCOUNT_OR_MODEL = re.compile(
    r"api.?key|credit balance|insufficient_quota|billing|usage.limit|spend(ing)?.limit|budget"
    r"|model.{0,80}(not.found|not exist|invalid)|(invalid|unknown).model",
    re.I,
)


@dataclass(frozen=True)
class Fault:
    """A failed request. Its status is 0 when the connection failed or a stream broke off."""

    status: int
    message: str
    retry_after: float | None = None

    @property
    def kind(self) -> Literal["outage", "overflow", "misconfigured", "rejected"]:
        if self.status in (401, 402, 403) or "insufficient_quota" in self.message:
            return "misconfigured"
        if re.search(r"rate.?limit|tokens per min", self.message, re.I):
            return "outage"
        if self.status == 413 or (self.status in (0, 400, 422) and _OVERFLOW.search(self.message)):
            return "overflow"
        if self.status in (0, 408, 409, 424, 429) or self.status >= 500:
            return "outage"
        if self.status == 404 or _BAD_ACCOUNT_OR_MODEL.search(self.message):
            return "misconfigured"
        return "rejected"

    def ending(self) -> Ending:
        """Return the ending of an attempt that this fault stopped."""
        if self.kind == "overflow":
            return Ending(stop="token_limit", detail=f"its context overflowed ({self})")
        ending = Ending(stop="provider_error", detail=str(self), retry_after=self.retry_after)
        return ending.replace(halts="misconfigured" if self.kind == "misconfigured" else None)

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message


class FaultHistory:
    """The requests of one attempt that have failed since its last good reply."""

    def __init__(self, knows_model: bool) -> None:
        self.last: Fault | None = None
        self._knows_model = knows_model
        self._last_was_side = False
        self._in_a_row = 0
        self._failing_since = 0.0

    def add(self, fault: Fault, is_side: bool) -> None:
        """Count a fault. A side request is one to another model than the arm's."""
        if not self.last:
            self._failing_since = time.monotonic()
        self.last = fault
        self._last_was_side = is_side
        self._in_a_row += 1

    def clear(self) -> None:
        """Forget the faults, after a good reply."""
        self.last = None
        self._in_a_row = 0

    def should_give_up(self, turns: int) -> bool:
        """Return whether to end an agent that has had so many turns, and not let it retry."""
        fault = self.last
        assert fault
        is_arms_model = self._knows_model and not self._last_was_side
        if fault.status == 401 or (fault.kind == "misconfigured" and is_arms_model):
            return True
        if self._in_a_row < FAULTS_BEFORE_ANY_TURN or fault.kind == "overflow":
            return False
        if not turns:
            return True
        return fault.kind == "outage" and time.monotonic() - self._failing_since > OUTAGE_SECONDS

    def conclusion(self, turns: int, failed: bool) -> Ending | None:
        """Return the ending of an agent that has stopped, if a fault explains it."""
        fault = self.last
        if not fault:
            return None
        is_harmless = self._last_was_side and fault.kind != "overflow"
        if is_harmless and turns and not failed:
            return None
        if fault.kind == "rejected" and turns:
            # The request may be at fault, and a retry would be a second chance for this arm alone.
            return Ending(stop="crashed", detail=f"its last request was refused ({fault})")
        return fault.ending()
