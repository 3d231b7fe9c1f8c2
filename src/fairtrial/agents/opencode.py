"""OpenCode."""

import json

from fairtrial.agents import base
from fairtrial.agents.base import INSTALLED, PROGRAM_SETTINGS, Brief, Launch, Package
from fairtrial.agents.model_settings import needs_chat, output_limit
from fairtrial.files.json_access import Json
from fairtrial.records.arm import Arm

_DISABLED_FEATURES = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")

# Its own variants exist only for the models that it knows, and it ignores any other in silence.
_EFFORTS = {
    "anthropic": ("low", "medium", "high", "xhigh", "max"),
    "openai": ("none", "minimal", "low", "medium", "high", "xhigh"),
    "google": ("minimal", "low", "medium", "high"),
}


class OpenCode:
    """Runs OpenCode with its web tools and downloads turned off."""

    package = Package("npm", "opencode-ai", "1.19.5", "opencode", needs_ripgrep=True)
    apis = base.ALL_APIS
    settings = (*PROGRAM_SETTINGS, *base.INSTRUCTION_SETTINGS, "mcp")

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        return base.check_model_and_effort(arm, _EFFORTS[api or "openai"])

    def launch(self, brief: Brief) -> Launch:
        arm = brief.arm
        name = brief.api or "openai"
        model: Json = {"options": _effort_options(name, arm.effort)} if arm.effort else {}
        url = f"{brief.url}/{'v1beta' if name == 'google' else 'v1'}"
        options = {"baseURL": url, "apiKey": brief.key}
        provider: Json = {"options": options, "models": {arm.model: model}}
        if needs_chat(name, arm):
            name = "team"
            provider["npm"] = "@ai-sdk/openai-compatible"
        config = {
            "autoupdate": False,
            "share": "disabled",
            "provider": {name: provider},
            "permission": {"websearch": "deny", "codesearch": "deny"},
        }
        if brief.mcp:
            config["mcp"] = {key: _server(server) for key, server in brief.mcp.items()}
        variables = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED_FEATURES}
        variables |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
        variables |= {"npm_config_offline": "true"}
        if limit := output_limit(arm.model):
            variables["OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"] = str(limit)
        command = [f"{INSTALLED}/bin/opencode", "run", "--format", "json", "--pure", "--auto"]
        # A title of our own saves a request to another model.
        command += ["--title", "work", "-m", f"{name}/{arm.model}"]
        return Launch([*command, *arm.args], variables)


def _server(server: Json) -> Json:
    if "url" in server:
        return server | {"type": "remote", "oauth": False}
    command = [server["command"], *server["args"]]
    return {"type": "local", "command": command, "environment": server["env"]}


def _effort_options(api: str, effort: str) -> Json:
    if api == "google":
        return {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": effort}}
    return {"effort": effort} if api == "anthropic" else {"reasoningEffort": effort}
