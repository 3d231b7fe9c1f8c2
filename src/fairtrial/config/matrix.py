"""`matrix:` crosses models, harnesses and efforts into arms."""

import itertools
import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import model_validator

from fairtrial.files.text import canonical_key
from fairtrial.records.arm import Arm
from fairtrial.records.base import Lowercase, OneOrMany, Strings

STANDARD_HARNESS = "mini-swe-agent"
MAX_ARMS = 200
_AXES = {"model": "models", "harness": "harnesses", "effort": "efforts"}

Words = Annotated[tuple[Annotated[str, Lowercase], ...], OneOrMany]


class Matrix(Arm):
    """Any other setting of an arm applies to all the arms that it makes."""

    models: Strings = ()
    harnesses: Words = ()
    efforts: Words = ()

    @model_validator(mode="before")
    @classmethod
    def _plural_axes(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        renamed = {_AXES.get(canonical_key(str(key)), key): value for key, value in data.items()}
        if len(renamed) < len(data):
            raise ValueError("an axis is given twice. Keep either its singular or its plural key.")
        return renamed

    @model_validator(mode="after")
    def _has_a_harness(self) -> Self:
        axes = (self.models, self.harnesses, self.efforts)
        if not any(axes):
            raise ValueError("the matrix is empty. List its models, harnesses or efforts.")
        if math.prod(len(axis) or 1 for axis in axes) > MAX_ARMS:
            raise ValueError(f"the matrix makes more than {MAX_ARMS} arms. Shorten its lists.")
        return self

    def arms(self) -> Iterator[tuple[str, Arm]]:
        """An arm's name joins its model with whatever else varies."""
        shared = {name: getattr(self, name) for name in self.model_fields_set - {*_AXES.values()}}
        harnesses = self.harnesses or ("command" if self.command else STANDARD_HARNESS,)
        for model, harness, effort in itertools.product(
            self.models or [None], harnesses, self.efforts or [None]
        ):
            parts = [model] if model else []
            if len(harnesses) > 1 or not model:
                parts.append(harness)
            if effort and len(self.efforts) > 1:
                parts.append(effort)
            name = "+".join(part.replace("/", "-") for part in parts)
            yield name, Arm(**shared, model=model, harness=harness, effort=effort)
