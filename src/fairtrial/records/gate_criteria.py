"""What a candidate must show before it replaces the baseline."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from fairtrial.files.text import canonical_key
from fairtrial.records.base import Lowercase, OneOrMany, Strings, UserConfig
from fairtrial.units import Dollars, Duration

_SHARE = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(%|pp|pts?|points?|percent)?")


def parse_share(value: object, *, is_gap: bool = False) -> object:
    """5%, 5 points, 0.05 and 5 are all the same. What could be either is refused."""
    if not isinstance(value, str):
        return value
    if not (found := _SHARE.fullmatch(value.strip().lower())):
        raise ValueError(f"'{value}' is not a share. Write it like 5% or 2.5%.")
    number = float(found[1])
    if not found[2] and (0.2 if is_gap else 1) <= number <= 1:
        cause = f"'{value}' could mean {number:g}% or {100 * number:g}%"
        raise ValueError(f"{cause}. Write the one that you mean, with its % sign.")
    if number > 100:
        raise ValueError(f"'{value}' is more than 100%. Write it like 5%.")
    return round(number / 100, 12) if found[2] or number > 1 else number


def parse_gap(value: object) -> object:
    return parse_share(value, is_gap=True)


def _requirement(value: object) -> object:
    word = canonical_key(value) if isinstance(value, str) else value
    return "no_worse" if word in ("not_worse", "non_inferior", "noninferior") else word


_Percent = Annotated[
    float,
    Field(ge=0, le=1),
    PlainSerializer(
        lambda share: f"{100 * share:.10f}".rstrip("0").rstrip(".") + "%", when_used="json"
    ),
    WithJsonSchema({"type": ["string", "number"]}),
]
Share = Annotated[_Percent, BeforeValidator(parse_share)]
Gap = Annotated[_Percent, BeforeValidator(parse_gap)]
"""A share that is usually small, so that 0.5 could well mean half a point."""


class Reliability(UserConfig):
    """The share of tasks on which k trials in a row all pass."""

    k: Annotated[int, Field(ge=1, le=1000)]
    rate: Share


class ProtectedTasks(UserConfig):
    tasks: Strings = ()
    categories: Annotated[tuple[Annotated[str, Lowercase], ...], OneOrMany] = ()


class GateCriteria(UserConfig):
    baseline: str | None = None
    candidate: str | None = None
    require: Annotated[Literal["better", "no_worse", "nothing"], BeforeValidator(_requirement)] = (
        "better"
    )
    margin: Gap | None = None
    min_rate: Share | None = None
    min_pass_hat_k: Reliability | None = None
    max_regression_rate: Gap | None = None
    max_cost_per_solve_usd: Dollars | None = None
    max_tail_time: Duration | None = None
    max_infrastructure_rate: Gap | None = None
    min_acceptance_rate: Share | None = None
    max_review_time: Duration | None = None
    must_not_regress: ProtectedTasks = ProtectedTasks()

    @model_serializer(mode="wrap")
    def _without_blanks(self, handler: Any) -> Any:
        return {
            key: value
            for key, value in handler(self).items()
            if value not in (None, {"tasks": [], "categories": []})
        }

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any) -> Any:
        """A margin implies `no_worse`. An empty criterion would otherwise be dropped in silence."""
        if not isinstance(data, dict):
            return data
        for key, value in data.items():
            if value is None and canonical_key(str(key)).startswith(("m", "require")):
                raise ValueError(f"`{key}` has no value. Give it one, or remove the line.")
        given = {canonical_key(str(key)) for key, value in data.items() if value}
        if "margin" in given and "require" not in given:
            return {**data, "require": "no_worse"}
        return data

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.require == "no_worse" and not self.margin:
            raise ValueError("`no_worse` needs a margin above zero. Add one, such as `margin: 5%`.")
        if self.require != "no_worse" and self.margin is not None:
            raise ValueError(
                f"`require: {self.require}` takes no margin. "
                "Remove it, or write `require: no_worse`."
            )
        if (
            "must_not_regress" in self.model_fields_set
            and self.must_not_regress == ProtectedTasks()
        ):
            raise ValueError(
                "must_not_regress names nothing. List its tasks or categories, or remove it."
            )
        if self.baseline and self.baseline == self.candidate:
            raise ValueError("the baseline and the candidate are the same arm. Name two arms.")
        return self


def with_default_arms(bar: GateCriteria, arms: Sequence[str]) -> GateCriteria:
    """Of exactly two arms, the first is the baseline unless the bar says otherwise."""
    if len(arms) != 2:
        return bar
    free = [name for name in arms if name not in (bar.baseline, bar.candidate)]
    return bar.replace(baseline=bar.baseline or free[0], candidate=bar.candidate or free[-1])
