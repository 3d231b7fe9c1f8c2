"""The JSON Schema of fairtrial.yaml, for editors."""

from pydantic.json_schema import GenerateJsonSchema

from fairtrial.agents.registry import harnesses
from fairtrial.config.settings import Settings
from fairtrial.files.json_access import Json, nested_dicts

_MAX_DEPTH = 12
# The names under `$defs` were released, so they stay when a class is renamed.
_PUBLISHED_NAMES = {"GateCriteria": "Bar", "ProtectedTasks": "Protected"}


class _WithPublishedNames(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        return super().normalize_name(_PUBLISHED_NAMES.get(name, name))


def config_schema() -> Json:
    """Return the schema of the settings, widened to the short forms that validators accept."""
    schema = Settings.model_json_schema(schema_generator=_WithPublishedNames)
    definitions = schema["$defs"]
    # These map setting names to schemas, so a key such as "type" or "title" means no keyword there.
    property_maps = {id(record["properties"]) for record in (schema, *definitions.values())}
    for part in list(nested_dicts(schema, _MAX_DEPTH)):
        if id(part) not in property_maps:
            _widen(part)
    for name in ("Cpus", "Memory"):
        definitions[name] |= {"type": ["object", "string", "number"], "required": []}
    for name in ("Arm", "Matrix"):
        definitions[name]["properties"]["harness"]["examples"] = list(harnesses())
    matrix = definitions["Matrix"]["properties"]
    matrix.update(model=matrix["models"], harness=matrix["harnesses"], effort=matrix["efforts"])
    matrix_list = schema["properties"]["matrix"]
    schema["properties"]["matrix"] = {"anyOf": [matrix_list["items"], matrix_list]}
    definitions["TestSettings"]["properties"]["services"]["type"] = ["object", "array", "string"]
    definitions["Service"]["type"] = ["object", "string", "number", "null"]  # As in `postgres: 16`.
    server = definitions["McpServer"]
    server["type"] = ["object", "string"]  # As in `docs: python serve.py`.
    server["properties"]["type"] = {"enum": ["stdio", "http"]}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "fairtrial.yaml", **schema}


def _widen(part: Json) -> None:
    part.pop("title", None)
    part.pop("default", None)
    if part.get("type") == "string" and "enum" not in part and "const" not in part:
        part["type"] = ["string", "number", "boolean"]
    elif part.get("type") == "number":
        part["type"] = ["number", "string"]  # As in $5, or 60%.
    elif part.get("type") == "array" and "$ref" not in part["items"]:
        part["type"] = ["array", "string"]
