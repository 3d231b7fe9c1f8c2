"""What a provider's refusal means for the trial."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["outage", "overflow", "account", "model", "rejected"]

_OVERFLOW = re.compile(
    r"context.?(length|window|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count|request_too_large",
    re.I,
)
_ACCOUNT = re.compile(
    r"api.?key|credit balance|insufficient_quota|billing|usage.limit|spend(ing)?.limit|budget", re.I
)
_MODEL = re.compile(r"model.{0,80}(not.found|not exist|invalid)|(invalid|unknown).model", re.I)


@dataclass(frozen=True)
class Fault:
    """A failed request. Its status is 0 when the connection failed or a stream broke off."""

    status: int
    message: str
    retry_after: float | None = None

    @property
    def kind(self) -> Kind:
        if self.status in (401, 402, 403) or "insufficient_quota" in self.message:
            return "account"
        if re.search(r"rate.?limit|tokens per min", self.message, re.I):
            return "outage"
        if self.status == 413 or (self.status in (0, 400, 422) and _OVERFLOW.search(self.message)):
            return "overflow"
        if self.status in (0, 408, 409, 424, 429) or self.status >= 500:
            return "outage"
        if self.status == 404 or _MODEL.search(self.message):
            return "model"
        return "account" if _ACCOUNT.search(self.message) else "rejected"

    @property
    def is_misconfiguration(self) -> bool:
        return self.kind in ("account", "model")

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message
