"""The conditions under which an arm ran: its model, harness, limits, machine and grader."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fairtrial.records.base import flatten

ConditionKind = Literal["model", "harness", "limits", "machine", "grader", "observed"]
# What the requests carried, whatever the arm's settings say, with the words for each.
SENT_SETTINGS = {
    "output_limits_sent": "output limit",
    "thinking_sent": "thinking",
    "temperatures_sent": "temperature",
    "tiers_served": "tier",
}


class Traits(NamedTuple):
    """How a condition is treated.

    One that is not shareable may hold a prompt, a command or an address, so a redacted page
    withholds it. One that is incidental varies between identical runs, or changes no result.
    """

    kind: ConditionKind
    in_memo: bool = False
    is_shareable: bool = False
    is_incidental: bool = False


# A setting that is not listed takes its group's traits, or else is a setting of the harness.
_TRAITS = {
    "model": Traits("model", in_memo=True, is_shareable=True),
    "effort": Traits("model", in_memo=True, is_shareable=True),
    "provider": Traits("model", is_shareable=True),
    "simulated_cost_usd": Traits("model", is_shareable=True),
    "solve_rate": Traits("model", is_shareable=True),
    "provider_model": Traits("model"),
    "training_cutoff": Traits("model"),
    "endpoint": Traits("model"),
    "harness": Traits("harness", in_memo=True, is_shareable=True),
    "harness_version": Traits("harness", in_memo=True, is_shareable=True),
    "config_hash": Traits("harness", is_shareable=True),
    "edit_format": Traits("harness", is_shareable=True),
    "instructions": Traits("harness", in_memo=True),
    "added_latency": Traits("limits"),
    "budget": Traits("limits", in_memo=True, is_shareable=True),
    "envelope": Traits("limits"),
    "envelope.cpus": Traits("limits", in_memo=True, is_shareable=True),
    "envelope.memory": Traits("limits", in_memo=True, is_shareable=True),
    "envelope.timeout": Traits("limits", in_memo=True, is_shareable=True),
    "envelope.timeout_multiplier": Traits("limits", in_memo=True),
    "envelope.headroom": Traits("limits", in_memo=True, is_shareable=True),
    "envelope.network": Traits("limits", in_memo=True),
    "envelope.disk": Traits("limits", is_shareable=True),
    "envelope.processes": Traits("limits", is_shareable=True),
    "workers": Traits("machine"),
    "sandbox": Traits("machine"),
    "sandbox.kind": Traits("machine", in_memo=True, is_shareable=True),
    "sandbox.enforced": Traits("machine", is_shareable=True),
    "machine": Traits("machine", is_shareable=True),
    "machine.packages.genai-prices": Traits("machine", is_shareable=True, is_incidental=True),
    "grader": Traits("grader"),
    "grader.version": Traits("grader", in_memo=True, is_shareable=True),
    "grader.user_model": Traits("grader", is_shareable=True),
    "models_served": Traits("observed", in_memo=True, is_incidental=True),
    "efforts_sent": Traits("observed", in_memo=True, is_shareable=True, is_incidental=True),
    **dict.fromkeys(SENT_SETTINGS, Traits("observed", is_shareable=True, is_incidental=True)),
    "system_prompt": Traits("observed", is_incidental=True),
    "tools": Traits("observed", is_incidental=True),
}


@dataclass(frozen=True)
class Condition:
    """One setting or observation. Its name is dotted, as in `envelope.cpus.floor`.

    Conditions are equal if they read the same, so that a file's "5" is a run's 5.
    """

    name: str
    text: str
    value: object = field(compare=False)
    traits: Traits = field(compare=False)


class ConditionChange(NamedTuple):
    """A condition in which two arms differ, with its old and new text: None where it is absent."""

    name: str
    kind: ConditionKind
    texts: tuple[str | None, str | None]


class Conditions:
    """An immutable, ordered set of conditions. An imported arm has only those its file states."""

    def __init__(self, conditions: Iterable[Condition] = ()) -> None:
        self._by_name = {condition.name: condition for condition in conditions}
        self.all = list(self._by_name.values())
        self._set = frozenset(self.all)

    @classmethod
    def from_values(cls, values: Mapping[str, object]) -> "Conditions":
        """Return the conditions in a mapping, whose groups are nested. None is left out."""
        return cls(_walk(values, "", Traits("harness")))

    def text_of(self, name: str) -> str | None:
        """Return a condition as it is shown, or None if it is not recorded."""
        condition = self._by_name.get(name)
        return condition.text if condition else None

    def observed(self, name: str) -> tuple[str, ...]:
        """Return the values that the gateway saw of something, such as `models_served`."""
        condition = self._by_name.get(name)
        return condition.value if condition and isinstance(condition.value, tuple) else ()

    def of_kind(self, *kinds: ConditionKind) -> "Conditions":
        return Conditions(condition for condition in self.all if condition.traits.kind in kinds)

    def diff(self, other: "Conditions") -> list[ConditionChange]:
        """Return the conditions that `other` changes, adds or lacks."""
        changes = []
        for name, condition in (self._by_name | other._by_name).items():
            old, new = self.text_of(name), other.text_of(name)
            if old != new:
                changes.append(ConditionChange(name, condition.traits.kind, (old, new)))
        return changes

    def __or__(self, other: "Conditions") -> "Conditions":
        """Return the conditions of both. Where they differ, `other` wins."""
        return Conditions([*self.all, *other.all])

    def __lt__(self, other: "Conditions") -> bool:
        """Return whether `other` has all of these conditions, and more."""
        return self._set < other._set

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conditions) and self._set == other._set

    def __hash__(self) -> int:
        return hash(self._set)

    def __repr__(self) -> str:
        return f"Conditions({self.all})"


def _walk(values: Mapping[str, Any], prefix: str, group_traits: Traits) -> Iterator[Condition]:
    for key, value in values.items():
        name = f"{prefix}{key}"
        traits = _TRAITS.get(name, group_traits)
        if isinstance(value, Mapping):
            yield from _walk(value, f"{name}.", traits)
        elif value is not None:
            if isinstance(value, Set):
                value = tuple(sorted(value))
            yield Condition(name, flatten({name: value})[name], value, traits)
