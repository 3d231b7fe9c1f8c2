"""A JSON Schema for fairtrial.yaml, for editors."""

from pydantic.json_schema import GenerateJsonSchema

from fairtrial.agents.registry import harnesses
from fairtrial.config.settings import Settings
from fairtrial.files.json_access import Json, nested

_SCALAR = ["string", "number", "boolean"]
# The names under `$defs` were released, so they stay when a class is renamed.
_PUBLISHED_NAMES = {"GateCriteria": "Bar", "ProtectedTasks": "Protected"}


class _WithPublishedNames(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        return super().normalize_name(_PUBLISHED_NAMES.get(name, name))


def config_schema() -> Json:
    """The records' own schema, widened to the short forms that their validators accept."""
    schema = Settings.model_json_schema(schema_generator=_WithPublishedNames)
    kinds = schema["$defs"]
    named = [kind["properties"] for kind in (schema, *kinds.values())]
    for part in [part for part in nested(schema, 12) if not any(part is n for n in named)]:
        for key in ("title", "default"):
            part.pop(key, None)
        if part.get("type") == "string" and "enum" not in part and "const" not in part:
            part["type"] = _SCALAR
        elif part.get("type") == "number":
            part["type"] = ["number", "string"]  # As in $5, or 60%.
        elif part.get("type") == "array" and "$ref" not in part["items"]:
            part["type"] = ["array", "string"]
    for name in ("Cpus", "Memory"):
        kinds[name] |= {"type": ["object", "string", "number"], "required": []}
    for name in ("Arm", "Matrix"):
        kinds[name]["properties"]["harness"]["examples"] = list(harnesses())
    matrix, tests = kinds["Matrix"]["properties"], kinds["TestSettings"]["properties"]
    matrix |= {
        "model": matrix["models"],
        "harness": matrix["harnesses"],
        "effort": matrix["efforts"],
    }
    one = schema["properties"]["matrix"]
    schema["properties"]["matrix"] = {"anyOf": [one["items"], one]}
    tests["services"]["type"] = ["object", "array"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "fairtrial.yaml",
        **schema,
    }
