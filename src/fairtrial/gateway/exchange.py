"""One request to a model, with what came back."""

from dataclasses import dataclass

from fairtrial.gateway.dialects.base import Prompt, Reply
from fairtrial.gateway.faults import Fault


@dataclass(frozen=True)
class Exchange:
    """A request, and its reply or fault. A reply that was cut off has both.

    The seller is the provider's name in the table of prices. The alias is the provider's own name
    for the model, if the config gives one.
    """

    model: str
    prompt: Prompt
    reply: Reply | None = None
    fault: Fault | None = None
    seller: str | None = None
    alias: str | None = None
