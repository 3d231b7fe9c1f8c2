"""What a candidate must show before it replaces the baseline."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_serializer, model_validator

from fairtrial.errors import InvalidValue
from fairtrial.files.text import canonical_key
from fairtrial.records.base import LowercaseStrings, Strings, UserConfig
from fairtrial.units import Dollars, Duration, Gap, Share

# The names of the arms that `run --against` makes.
OLD_INSTRUCTIONS, NEW_INSTRUCTIONS = "old-instructions", "new-instructions"


def _requirement(value: object) -> object:
    word = canonical_key(value) if isinstance(value, str) else value
    return "no_worse" if word in ("not_worse", "non_inferior", "noninferior") else word


Requirement = Annotated[Literal["better", "no_worse", "nothing"], BeforeValidator(_requirement)]


def _metric(value: object) -> str | None:
    text = "".join(str(value).lower().split())
    if value is None or text in ("pass@1", "pass^1"):
        return None
    if not re.fullmatch(r"pass\^[1-9]\d{0,2}", text):
        fix = "Write pass@1, or pass^3 for the share of tasks on which 3 trials all pass."
        raise InvalidValue(f"arms cannot be compared by '{value}'", fix)
    return text


def _ratio(value: object) -> object:
    if isinstance(value, str) and "%" in value:
        fix = "Write a multiple of the baseline's, such as 0.9 for a tenth less."
        raise InvalidValue(f"'{value}' could mean two things", fix)
    return value.strip().rstrip("x×") if isinstance(value, str) else value


Ratio = Annotated[float, Field(gt=0), BeforeValidator(_ratio)]


class Reliability(UserConfig):
    """The share of tasks on which k trials in a row all pass."""

    k: Annotated[int, Field(ge=1, le=1000)]
    rate: Share


class ProtectedTasks(UserConfig):
    """Tasks, and categories of tasks, that the candidate must not do worse on."""

    tasks: Strings = ()
    categories: LowercaseStrings = ()


class GateCriteria(UserConfig):
    """What a candidate must show before it replaces the baseline."""

    baseline: str | None = None
    candidate: str | None = None
    require: Requirement = "better"
    margin: Gap | None = None
    metric: Annotated[str | None, BeforeValidator(_metric)] = None
    min_rate: Share | None = None
    min_pass_hat_k: Reliability | None = None
    max_regression_rate: Gap | None = None
    max_cost_per_solve_usd: Dollars | None = None
    max_cost_ratio: Ratio | None = None
    max_time_ratio: Ratio | None = None
    max_tail_time: Duration | None = None
    max_infrastructure_rate: Gap | None = None
    min_acceptance_rate: Share | None = None
    max_review_time: Duration | None = None
    max_lint_rate: Gap | None = None
    min_own_tests_rate: Share | None = None
    max_oversized_rate: Gap | None = None
    max_stray_files_rate: Gap | None = None
    max_false_claim_rate: Gap | None = None
    must_not_regress: ProtectedTasks = ProtectedTasks()

    @property
    def compared_k(self) -> int:
        """How many trials of a task must all pass, in the metric by which the arms are compared."""
        return int(self.metric.removeprefix("pass^")) if self.metric else 1

    @model_serializer(mode="wrap")
    def _without_blanks(self, handler: Any) -> Any:
        blanks: tuple[object, ...] = (None, {"tasks": [], "categories": []})
        return {key: value for key, value in handler(self).items() if value not in blanks}

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, data: Any) -> Any:
        """Let a margin imply `no_worse`, and refuse an empty criterion rather than drop it."""
        if not isinstance(data, dict):
            return data
        criteria = cls.model_fields.keys() - {"baseline", "candidate"}
        for key, value in data.items():
            if value is None and canonical_key(str(key)) in criteria:
                raise InvalidValue(f"`{key}` has no value", "Give it one, or remove the line.")
        stated_keys = {canonical_key(str(key)) for key, value in data.items() if value}
        if "margin" in stated_keys and "require" not in stated_keys:
            return {**data, "require": "no_worse"}
        return data

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.require == "no_worse" and not self.margin:
            fix = "Add one, such as `margin: 10%`."
            raise InvalidValue("`no_worse` needs a margin above zero", fix)
        if self.require != "no_worse" and self.margin is not None:
            fix = "Remove it, or write `require: no_worse`."
            raise InvalidValue(f"`require: {self.require}` takes no margin", fix)
        protects_nothing = self.must_not_regress == ProtectedTasks()
        if protects_nothing and "must_not_regress" in self.model_fields_set:
            fix = "List its tasks or categories, or remove it."
            raise InvalidValue("must_not_regress names nothing", fix)
        if self.baseline and self.baseline == self.candidate:
            raise InvalidValue("the baseline and the candidate are the same arm", "Name two arms.")
        return self


def with_default_arms(criteria: GateCriteria, arms: Sequence[str]) -> GateCriteria:
    """Fill in the arms that the criteria leave out, if there are two: the first is the baseline."""
    if len(arms) != 2:
        return criteria
    unnamed = [name for name in arms if name not in (criteria.baseline, criteria.candidate)]
    baseline = criteria.baseline or unnamed[0]
    return criteria.replace(baseline=baseline, candidate=criteria.candidate or unnamed[-1])


def for_changed_instructions(criteria: GateCriteria | None) -> GateCriteria:
    """Return some criteria, or the default ones, for the two arms of `run --against`."""
    return (criteria or GateCriteria()).replace(
        baseline=OLD_INSTRUCTIONS, candidate=NEW_INSTRUCTIONS
    )
