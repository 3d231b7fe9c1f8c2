"""OpenCode."""

import json

from fairtrial.agents.base import (
    INSTALLED,
    PROGRAM_SETTINGS,
    Brief,
    Launch,
    Package,
    needs_model,
    one_of,
)
from fairtrial.files.json_access import Json
from fairtrial.records.arm import Arm

_QUIET = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")

# Its own variants exist only for the models that it knows, and it ignores any other in silence.
_EFFORTS = {
    "anthropic": ("low", "medium", "high", "xhigh", "max"),
    "openai": ("none", "minimal", "low", "medium", "high", "xhigh"),
    "google": ("minimal", "low", "medium", "high"),
}


class OpenCode:
    package = Package("npm", "opencode-ai", "1.19.5", "opencode")
    apis = ("anthropic", "openai", "google")
    settings = PROGRAM_SETTINGS

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return needs_model(arm) or one_of("effort", arm.effort, _EFFORTS[api or "openai"])

    def launch(self, brief: Brief) -> Launch:
        arm, name = brief.arm, brief.api or "openai"
        model: Json = {"options": _effort_options(name, arm.effort)} if arm.effort else {}
        url = f"{brief.url}/{'v1beta' if name == 'google' else 'v1'}"
        provider: Json = {
            "options": {"baseURL": url, "apiKey": brief.key},
            "models": {arm.model: model},
        }
        if name == "openai" and arm.provider not in (None, "openai"):
            # Servers that imitate OpenAI seldom speak Responses.
            name, provider["npm"] = "team", "@ai-sdk/openai-compatible"
        config = {
            "autoupdate": False,
            "share": "disabled",
            "provider": {name: provider},
            "permission": {"websearch": "deny", "codesearch": "deny"},
        }
        variables = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _QUIET}
        variables |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
        # A title of our own saves a request to another model.
        command = [
            f"{INSTALLED}/bin/opencode",
            "run",
            "--format",
            "json",
            "--pure",
            "--auto",
            "--title",
            "work",
        ]
        return Launch(
            [*command, "-m", f"{name}/{arm.model}", *arm.args],
            variables | {"npm_config_offline": "true"},
        )


def _effort_options(api: str, effort: str) -> Json:
    if api == "google":
        return {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": effort}}
    return {"effort": effort} if api == "anthropic" else {"reasoningEffort": effort}
