"""The conditions that an attempt's traffic shows, which may differ from those it was given."""

from fairtrial.gateway.dialects.base import Reply
from fairtrial.gateway.exchange import Exchange
from fairtrial.gateway.prices import special_terms
from fairtrial.records.base import digest

_MAX_VALUES = 20
_SIDE = "side "


class Observations:
    """The distinct values seen for each condition, such as the models that were served."""

    def __init__(self) -> None:
        self._values: dict[str, list[str]] = {}

    def add(self, exchange: Exchange, reply: Reply, is_side: bool) -> None:
        """Take note of one request and its reply."""
        self._observe("models_served", reply.model)
        prompt = exchange.prompt
        terms = special_terms(exchange, reply)
        sent = {
            "efforts_sent": prompt.effort or "none",
            "output_limits_sent": prompt.output_limit,
            "thinking_sent": prompt.thinking,
            "temperatures_sent": None if prompt.temperature is None else f"{prompt.temperature:g}",
            "tiers_served": " ".join(terms.values()) or "standard",
        }
        for name, value in sent.items():
            self._observe(f"{_SIDE}{name}" if is_side else name, str(value or "unset"))
        if "system_prompt" not in self._values:
            texts = [part.text for part in exchange.prompt.messages if part.role == "system"]
            self._observe("system_prompt", digest(texts)[:12])

    def by_name(self) -> dict[str, tuple[str, ...]]:
        """Return each condition's values, in the order in which they were seen."""
        observed = {name: tuple(values) for name, values in self._values.items()}
        # Side requests have settings of their own, which matter only if the arm's model was unused.
        for name in [name for name in observed if name.startswith(_SIDE)]:
            observed.setdefault(name.removeprefix(_SIDE), observed.pop(name))
        return observed

    def _observe(self, name: str, value: str | None) -> None:
        if value:
            values = self._values.setdefault(name, [])
            if value[:200] not in values and len(values) < _MAX_VALUES:
                values.append(value[:200])
