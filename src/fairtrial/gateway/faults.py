"""Failed requests: whose fault each is, and when an attempt should give up."""

import re
import time
from dataclasses import dataclass
from typing import Literal

from fairtrial.gateway.dialects.base import Prompt
from fairtrial.records.attempt import Ending

Kind = Literal["outage", "overflow", "misconfigured", "rejected"]

# With nothing done yet, an attempt is cheap to give up; with work at stake, it is worth a wait.
FAULTS_BEFORE_ANY_TURN = 5
OUTAGE_SECONDS = 300
_MOST_SAME_FAULTS = 3

# Codes of our own, for faults that come with none.
MODERATION = "moderation"
BAD_CONNECTION_SETTING = "bad_connection_setting"

# Error codes that say more than any status. They are matched whole, in lower case.
_EVERY_MODEL_CODES = (
    r"insufficient_quota|credit_balance_exhausted|\w*spend_limit_(exceeded|reached)|billing_\w+"
    r"|budget_exceeded|exceeded_current_quota_error|invalid_api_key|api_key_invalid"
    rf"|{BAD_CONNECTION_SETTING}"
)
_KINDS_BY_CODE: dict[str, Kind] = {
    r"(model_)?context_(length|window)_exceeded|exceed_context_size_error": "overflow",
    r"request_too_large|model_max_prompt_tokens_exceeded": "overflow",
    _EVERY_MODEL_CODES: "misconfigured",
    r"model_(not_found|not_supported|decommissioned)|deploymentnotfound": "misconfigured",
    r"rate_limit_(error|exceeded)|throttlingexception|overloaded_error": "outage",
    r"server_is_overloaded|slow_down": "outage",
    r"(content|misalignment)_policy_violation|(bio|cyber)_policy|content_filter": "rejected",
    rf"{MODERATION}|previous_response_not_found|tool_use_failed": "rejected",
}
# An error in a stream has no status. These are the ones that its codes have outside a stream.
_STATUSES_BY_CODE = {
    r"authentication_error|unauthenticated": 401,
    r"permission_(error|denied)|accessdeniedexception": 403,
    r"not_found(_error)?|resourcenotfoundexception": 404,
    r"resource_exhausted|too_many_requests|servicequotaexceededexception": 429,
    r"(api|server|timeout)_error|internal|unavailable|deadline_exceeded": 500,
    r"(internalserver|serviceunavailable|modelstreamerror|modeltimeout)exception": 500,
    r"invalid_\w+|unsupported_\w+|(empty_)?image_\w+|failed_to_download_image": 400,
    r"badrequesterror|validationexception|failed_precondition": 400,
}
_REFUSED_SETTING_CODES = frozenset(
    {"unsupported_parameter", "unsupported_value", "unknown_parameter"}
)
# The last resort, for the many servers that give one status and code to every bad request.
_KINDS_BY_WORDING: dict[str, Kind] = {
    r"\brate[ -]limit|tokens per min|too many requests|too many tokens, please wait": "outage",
    r"context.?(length|window|limit|size)|(prompt|input) (is )?too long": "overflow",
    r"too many (input )?tokens|(input|prompt) token count|model token limit": "overflow",
    r"maximum (model|prompt) length|reduce the length of the messages": "overflow",
    r"(invalid|incorrect|missing).{0,12}api.?key": "misconfigured",
    r"api.?key.{0,20}(invalid|not valid|expired|missing|not found)": "misconfigured",
    r"credit balance|insufficient.quota|(usage|spend(ing)?) limit": "misconfigured",
    r"\bbilling (details|hard limit|account|is not)|enable billing": "misconfigured",
    r"\bbudget (has been |is )?exceeded|exceeded.?budget\b": "misconfigured",
    r"\bmodel\b.{0,80}(not.found|not exist|decommissioned|end of (its )?life)": "misconfigured",
    r"(invalid|unknown|not a valid) model\b|model identifier is invalid": "misconfigured",
}


@dataclass(frozen=True)
class Fault:
    """A failed request. Its status is 0 when the connection failed or the error was in a stream.

    `codes` are all the error's codes and types, and `stated_status` is a status among them.
    """

    status: int
    message: str
    retry_after: float | None = None
    codes: frozenset[str] = frozenset()
    stated_status: int = 0

    @property
    def kind(self) -> Kind:
        """What went wrong: by the error's codes, else by its status, else by its wording."""
        for pattern, kind in _KINDS_BY_CODE.items():
            if self._has_code(pattern):
                return kind
        status = self._effective_status
        if 300 <= status < 400 or status in (401, 402, 403, 404, 405, 407, 410):
            return "misconfigured"
        if status in (408, 409, 424, 425, 429, 498, 499) or status >= 500:
            return "outage"
        for pattern, kind in _KINDS_BY_WORDING.items():
            if re.search(pattern, self.message, re.I):
                return kind
        if status == 413:
            return "misconfigured"  # A proxy's limit on size, not the model's.
        return "rejected" if status else "outage"

    @property
    def affects_every_model(self) -> bool:
        """Whether the key, the account or the connection is at fault, whatever is asked."""
        return self._effective_status in (401, 402, 407) or self._has_code(_EVERY_MODEL_CODES)

    @property
    def _effective_status(self) -> int:
        """The status, or else the one that the same error has outside a stream."""
        implied = (code for pattern, code in _STATUSES_BY_CODE.items() if self._has_code(pattern))
        return self.status or self.stated_status or next(implied, 0)

    def _has_code(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, code) for code in self.codes)

    def ending(self) -> Ending:
        """Return the ending of an attempt that this fault stopped."""
        kind = self.kind
        if kind == "overflow":
            return Ending(stop="token_limit", detail=f"its context overflowed ({self})")
        ending = Ending(stop="provider_error", detail=str(self), retry_after=self.retry_after)
        if kind == "outage":
            return ending
        if kind == "rejected" and not self.codes & _REFUSED_SETTING_CODES:
            # Only this task's prompt may be at fault, so the other tasks are still worth a try.
            return ending.replace(is_final=True)
        if self._effective_status == 413:
            advice = "raise the limit on a request's size in the proxy before the model"
            ending = ending.replace(detail=f"{self} ({advice})")
        return ending.replace(halts="misconfigured")

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message


class FaultHistory:
    """The requests of one attempt that have failed since its last good reply."""

    def __init__(self, knows_model: bool) -> None:
        self.last: Fault | None = None
        self._knows_model = knows_model
        self._last_was_side = False
        self._in_a_row = 0
        self._same_in_a_row = 0
        self._failing_since = 0.0
        self._last_prompt: Prompt | None = None

    def add(self, fault: Fault, is_side: bool, prompt: Prompt | None = None) -> None:
        """Count a fault. A side request is one to another model than the arm's."""
        if not self.last:
            self._failing_since = time.monotonic()
        elif is_side and not self._last_was_side and not fault.affects_every_model:
            return  # The fault of the arm's own model says more about why the agent stops.
        # An agent that shortens its prompt after an overflow may yet get through.
        is_same = fault == self.last and (fault.kind != "overflow" or prompt == self._last_prompt)
        self._same_in_a_row = self._same_in_a_row + 1 if is_same else 1
        self.last = fault
        self._last_prompt = prompt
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
        if fault.affects_every_model or (fault.kind == "misconfigured" and is_arms_model):
            return True
        # An agent may drop what was refused and try again, so one rejection is not yet the end.
        is_repeated = self._same_in_a_row >= _MOST_SAME_FAULTS
        if fault.kind == "overflow":
            return is_repeated and not self._last_was_side
        if fault.kind == "rejected" and is_repeated and not turns:
            return True
        if self._in_a_row < FAULTS_BEFORE_ANY_TURN:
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
