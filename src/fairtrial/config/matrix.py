"""The `matrix:` setting, which makes an arm of each model, harness and effort."""

import itertools
import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import model_validator

from fairtrial.errors import InvalidValue
from fairtrial.files.text import canonical_key
from fairtrial.records.arm import Arm
from fairtrial.records.base import Lowercase, OneOrMany, Strings

STANDARD_HARNESS = "mini-swe-agent"
MAX_ARMS = 200
_AXES = {"model": "models", "harness": "harnesses", "effort": "efforts"}

LowercaseStrings = Annotated[tuple[Annotated[str, Lowercase], ...], OneOrMany]


class Matrix(Arm):
    """One arm for each combination of models, harnesses and efforts. Other keys apply to all."""

    models: Strings = ()
    harnesses: LowercaseStrings = ()
    efforts: LowercaseStrings = ()

    @model_validator(mode="before")
    @classmethod
    def _accept_singular_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        renamed = {_AXES.get(canonical_key(str(key)), key): value for key, value in data.items()}
        if len(renamed) < len(data):
            raise InvalidValue(
                "an axis is given twice", "Keep either its singular or its plural key."
            )
        return renamed

    @model_validator(mode="after")
    def _has_a_harness(self) -> Self:
        """Replaces `Arm`'s check of that name, since each arm of a matrix is checked later."""
        axes = (self.models, self.harnesses, self.efforts)
        if not any(axes):
            raise InvalidValue("the matrix is empty", "List its models, harnesses or efforts.")
        if math.prod(len(axis) or 1 for axis in axes) > MAX_ARMS:
            raise InvalidValue(f"the matrix makes more than {MAX_ARMS} arms", "Shorten its lists.")
        return self

    def arms(self) -> Iterator[tuple[str, Arm]]:
        """Yield each arm with its name, which joins its model with whatever else varies."""
        shared = {name: getattr(self, name) for name in self.model_fields_set - {*_AXES.values()}}
        harnesses = self.harnesses or ("command" if self.command else STANDARD_HARNESS,)
        combinations = itertools.product(self.models or [None], harnesses, self.efforts or [None])
        for model, harness, effort in combinations:
            parts = [model] if model else []
            if len(harnesses) > 1 or not model:
                parts.append(harness)
            if effort and len(self.efforts) > 1:
                parts.append(effort)
            name = "+".join(part.replace("/", "-") for part in parts)
            yield name, Arm(**shared, model=model, harness=harness, effort=effort)
